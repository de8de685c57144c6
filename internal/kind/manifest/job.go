package manifest

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/remove"
)

// runJob runs a Job once for each upgrade. Its stamp lets a resume wait for the Job that
// a killed runner started, and keeps an earlier release's Job from counting.
func (r *rollout) runJob(ctx context.Context, out *apply.Outcome, want *unstructured.Unstructured) error {
	annotate(want, kube.HashStamp, object.Hash(want))
	annotate(want, kube.WrittenStamp, object.Hash(out.Object.Unstructured))
	annotate(want, kube.RunStamp, r.stamp)
	if err := r.pass.ReadBefore(ctx, out); err != nil {
		return err
	}
	if out.Before == nil {
		return r.pass.Update(ctx, out, want)
	}
	originOf := func(live *unstructured.Unstructured) job.Origin { return origin(live, want) }
	fate := job.FactsOf(out.Before, originOf(out.Before)).Fate()
	if !r.pass.Dry() && (fate == job.Wait || fate == job.Stop) {
		var err error
		fate, out.Before, err = job.Settle(ctx, r.Session, out.Key, originOf)
		if err != nil {
			return err
		}
	}
	if fate == job.Follow {
		out.Verb = change.Awaited
		out.After = out.Before
		return nil
	}
	return r.pass.Replace(ctx, out, want, remove.Rerun, fate.Propagation())
}

func origin(live, want *unstructured.Unstructured) job.Origin {
	same := func(stamp string) bool { return live.GetAnnotations()[stamp] == want.GetAnnotations()[stamp] }
	switch {
	case !same(kube.RunStamp):
		return job.Foreign
	case same(kube.HashStamp):
		return job.Same
	case job.State(live) == readiness.Ready && (same(kube.WrittenStamp) || live.GetAnnotations()[kube.WrittenStamp] == ""):
		return job.Same // What it refers to has a new version, as for its age. That is no reason to repeat its work.
	}
	return job.Edited
}
