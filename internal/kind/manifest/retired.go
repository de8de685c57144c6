package manifest

import (
	"context"
	"errors"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
)

// This file mends an object that was last written in an API version which its CRD has dropped since.

var (
	errRetiredManagers = errors.New("its field managers name an API version that is gone, which the run mends first")
	retiredVersion     = regexp.MustCompile(`request to convert CR to an invalid group/version: ([\w./-]+)`)
)

// retiredIn is the version that keeps the server from applying an object, or "".
func retiredIn(err error) string {
	if err != nil {
		if m := retiredVersion.FindStringSubmatch(err.Error()); m != nil {
			return m[1]
		}
	}
	return ""
}

// moveManagers reports whether there were any to move.
func (p *pass) moveManagers(ctx context.Context, out *Outcome, retired string, dry bool) (bool, error) {
	for {
		live, err := kube.Get(ctx, out.api, out.Ref.Name)
		if err != nil || live == nil {
			return false, err
		}
		patch := kube.MoveManagers(live, live.GetAPIVersion(), func(apiVersion string) bool { return apiVersion == retired })
		switch {
		case patch == nil:
			return false, nil
		case dry:
			return false, errRetiredManagers
		}
		if _, err = kube.Patch(ctx, out.api, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: p.Manager}); !apierrors.IsConflict(err) {
			return err == nil, err
		}
	}
}
