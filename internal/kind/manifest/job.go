package manifest

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

// applyJob runs a Job once for each upgrade. Its stamp lets a resume wait for the Job that
// a killed runner started, and keeps an earlier release's Job from counting.
func (p *pass) applyJob(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (err error) {
	wanted := hash(want)
	annotate(want, kube.HashStamp, wanted)
	annotate(want, kube.RunStamp, p.Run)
	live := out.before
	if live == nil {
		out.after, err = p.serverSideApply(ctx, out, want, p.dry())
		return err
	}

	ours := live.GetAnnotations()[kube.RunStamp] == p.Run
	propagation := metav1.DeletePropagationBackground
	switch state := readiness.Job(live).State; {
	case ours && (state == readiness.Ready || (state == readiness.Waiting && live.GetDeletionTimestamp() == nil && live.GetAnnotations()[kube.HashStamp] == wanted)):
		out.Change, out.after = Awaited, live
		return nil
	case state != readiness.Waiting || p.dry():
	case ours:
		// Its manifest was fixed, as for an image that cannot be pulled. Its pods must be gone before new ones start.
		propagation = metav1.DeletePropagationForeground
	default:
		err := p.until(ctx, out, "to finish its earlier run", func(live *unstructured.Unstructured) bool {
			out.before = live
			return live == nil || jobFinished(live)
		})
		if err != nil {
			return err
		}
	}
	return p.replace(ctx, out, want, propagation)
}

func jobFinished(job *unstructured.Unstructured) bool {
	return readiness.Job(job).State != readiness.Waiting
}
