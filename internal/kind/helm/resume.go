package helm

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/progress"
)

// This file picks up the Jobs that an earlier attempt, or someone's helm, has left behind.

// startAllowance is how long a hook may go without a running container before it is taken to be stuck.
const startAllowance = 30 * time.Second

func stateOf(live *unstructured.Unstructured) readiness.State {
	if live.GetKind() == "Job" {
		return readiness.Job(live).State
	}
	return map[string]readiness.State{"Succeeded": readiness.Ready, "Failed": readiness.Failed}[kube.Text(live.Object, "status", "phase")]
}

func hasFailed(o *manifest.Outcome) bool { return stateOf(o.Live()) == readiness.Failed }

func isLost(o *manifest.Outcome) bool { return hasFailed(o) || o.Live().GetDeletionTimestamp() != nil }

// awaitEarlierHooks waits for the hooks that a revision has started. If they did the same work as this attempt, their outcome counts.
func (a *attempt) awaitEarlierHooks(ctx context.Context, r *release.Release, sameWork bool) error {
	for _, written := range r.Hooks {
		h, _ := a.readHook(r, written) // A hook with a fault was never created.
		if phase := h.LastRun.Phase; !h.works() || phase == "" || phase == release.HookPhaseSucceeded {
			continue
		}
		found, err := a.Applier.Find(ctx, h.objects)
		switch {
		case err != nil:
		case sameWork && len(found) == len(h.objects) && !slices.ContainsFunc(found, isLost):
			err = a.awaitHook(ctx, h, found)
		default:
			err = a.outlast(ctx, h.objects)
		}
		if err != nil {
			return fmt.Errorf("a hook of revision %d did not succeed: %w", r.Version, err)
		}
	}
	return nil
}

// outlast waits while Jobs or Pods from another run are at work. One that is stuck, as on an image that cannot be pulled, is stopped.
func (a *attempt) outlast(ctx context.Context, objects []*manifest.Object) error {
	for pace := kube.NewPace(); len(objects) > 0; {
		if !runsOnce(objects[0].GetKind()) {
			objects = objects[1:]
			continue
		}
		switch found, err := a.Applier.Find(ctx, objects[:1]); {
		case err != nil:
			return err
		case len(found) == 0 || stateOf(found[0].Live()) != readiness.Waiting:
			objects = objects[1:]
		case a.stuck(ctx, found[0].Live()):
			a.Warnf("%s is left from an earlier run, and has no container that runs, so it is stopped", found[0].Ref)
			if err := a.deleteAll(ctx, objects[:1], metav1.DeletePropagationForeground); err != nil {
				return err
			}
		default:
			if pace.Due() {
				a.Emit(progress.ObjectInTheWay{Object: found[0].Ref, Until: "to finish its earlier run"})
			}
			if pace.Rest(ctx) != nil {
				return kube.Failure(ctx, []string{found[0].Ref.String() + ": has yet to finish its earlier run"})
			}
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

// clearJobs deletes the Jobs that are no hooks, and that a failed revision has left failed or in another form. Neither could be applied over.
func (a *attempt) clearJobs(ctx context.Context, previous *release.Release, wanted []*manifest.Object) error {
	if previous == nil || previous.Info.Status != status.StatusFailed {
		return nil
	}
	for _, old := range a.objectsIn(history{previous}) {
		i := slices.IndexFunc(wanted, func(o *manifest.Object) bool {
			return old.GetKind() == "Job" && kube.RefOf(o.Unstructured) == kube.RefOf(old.Unstructured)
		})
		if i < 0 {
			continue
		}
		job := wanted[i : i+1]
		found, err := a.Applier.Find(ctx, job)
		if err == nil && len(found) > 0 && (hasFailed(found[0]) || !reflect.DeepEqual(old.Object["spec"], job[0].Object["spec"])) {
			if err = a.outlast(ctx, job); err == nil {
				err = a.deleteAll(ctx, job, metav1.DeletePropagationBackground)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
