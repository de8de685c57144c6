package helm

import (
	"context"
	"fmt"
	"slices"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/manifest"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/readiness"
)

// This file picks up the hooks that an earlier attempt, or someone's helm, has left behind.

// startAllowance is how long a hook may go without a running container before it is taken to be stuck.
const startAllowance = 30 * time.Second

func stateOf(live *unstructured.Unstructured) readiness.State {
	if live.GetKind() == "Job" {
		return readiness.Job(live).State
	}
	return map[string]readiness.State{"Succeeded": readiness.Ready, "Failed": readiness.Failed}[kube.Text(live.Object, "status", "phase")]
}

func hasFailed(o *manifest.Outcome) bool { return stateOf(o.Live()) == readiness.Failed }

// awaitEarlierHooks waits for the hooks that a revision has started. If they did the same work as this attempt, their outcome counts.
func (a *attempt) awaitEarlierHooks(ctx context.Context, r *release.Release, sameWork bool) error {
	for _, written := range r.Hooks {
		if phase := written.LastRun.Phase; !runsOnce(written.Kind) || phase == "" || phase == release.HookPhaseSucceeded {
			continue
		}
		h, _ := a.readHook(r, written) // A hook with a fault was never created.
		found, err := a.Applier.Find(ctx, h.objects)
		switch {
		case err != nil || len(found) == 0 || slices.ContainsFunc(found, hasFailed):
		case sameWork && found[0].Live().GetDeletionTimestamp() == nil:
			err = a.awaitHook(ctx, h, found)
		default:
			err = a.outlast(ctx, h)
		}
		if err != nil {
			return fmt.Errorf("a hook of revision %d did not succeed: %w", r.Version, err)
		}
	}
	return nil
}

// outlast waits while a hook's Job or Pod from another run is at work. One that is stuck, as on an image that cannot be pulled, is stopped.
func (a *attempt) outlast(ctx context.Context, h hook) error {
	for pace := kube.NewPace(); runsOnce(h.Kind); {
		found, err := a.Applier.Find(ctx, h.objects)
		if err != nil || len(found) == 0 || stateOf(found[0].Live()) != readiness.Waiting {
			return err
		}
		if a.stuck(ctx, found[0].Live()) {
			a.Warnf("%s is left from an earlier run, and has no container that runs, so it is stopped", found[0].Ref)
			objects, err := a.existing(ctx, h)
			if err == nil {
				err = a.Applier.Delete(ctx, objects, func(context.Context, kube.Live) metav1.DeletionPropagation { return metav1.DeletePropagationForeground })
			}
			if err != nil {
				return err
			}
			return a.Applier.AwaitGone(ctx, objects)
		}
		if pace.Due() {
			a.Emit(progress.ObjectInTheWay{Object: found[0].Ref, Until: "to finish its earlier run"})
		}
		if pace.Rest(ctx) != nil {
			return kube.Failure(ctx, []string{found[0].Ref.String() + ": has yet to finish its earlier run"})
		}
	}
	return nil
}

func (a *attempt) stuck(ctx context.Context, live *unstructured.Unstructured) bool {
	if a.Applier.Now().Sub(live.GetCreationTimestamp().Time) < startAllowance {
		return false
	}
	started, err := a.Applier.HasStarted(ctx, live)
	return err == nil && !started
}

// carryOver lets the next revision go on from the hooks that an earlier attempt at the same work has been through.
func carryOver(earlier *release.Release, next *revision) {
	stage := stageOf(earlier)
	if stage != next.pre && stage != next.post {
		return
	}
	next.Labels[stageLabel] = string(stage)
	for _, h := range next.Hooks {
		if old := counterpart(h, next.Release, earlier); old != nil && old.LastRun.Phase == release.HookPhaseSucceeded {
			h.LastRun = old.LastRun
		}
	}
}

// counterpart finds a hook in another revision by its name or, as names often have the revision in them, by its place in its template.
func counterpart(h *release.Hook, own, other *release.Release) *release.Hook {
	alike := func(r *release.Release) []*release.Hook {
		return slices.DeleteFunc(slices.Clone(r.Hooks), func(o *release.Hook) bool {
			return o.Path != h.Path || o.Kind != h.Kind || o.Weight != h.Weight || !slices.Equal(o.Events, h.Events)
		})
	}
	ours, theirs := alike(own), alike(other)
	if i := slices.IndexFunc(theirs, func(o *release.Hook) bool { return o.Name == h.Name && h.Name != "" }); i >= 0 {
		return theirs[i]
	} else if len(ours) == len(theirs) {
		return theirs[slices.Index(ours, h)]
	}
	return nil
}
