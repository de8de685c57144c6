package job

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
)

// TTLField has a Job deleted some time after its end. A Job gets it only once its outcome is on record.
const TTLField = "ttlSecondsAfterFinished"

// TTLOf is that of a Job, if it has one.
func TTLOf(u *unstructured.Unstructured) (seconds int64, expires bool) {
	seconds, found, _ := unstructured.NestedInt64(u.Object, "spec", TTLField)
	return seconds, found && u.GetKind() == "Job"
}

// GiveTTL sets it, unless the Job is gone.
func GiveTTL(ctx context.Context, s *kube.Session, key kube.Key, manager string, seconds int64) error {
	_, err := s.MergePatch(ctx, key, manager, map[string]any{"spec": map[string]int64{TTLField: seconds}})
	if s.MeansAbsent(ctx, key, err) {
		return nil
	}
	return err
}
