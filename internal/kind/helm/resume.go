package helm

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/remove"
)

// This file picks up the Jobs that an earlier attempt, or someone's helm, has left behind.

// runsOnce goes by the kind's name alone, as Helm does, so that a Job of a batch scheduler counts too.
func runsOnce(o *object.Object) bool { return o.GetKind() == "Job" || o.GetKind() == "Pod" }

// readJobs reads those of some objects that are Jobs or Pods. One that does not exist is nil.
func (a *attempt) readJobs(ctx context.Context, objects []*object.Object) ([]*unstructured.Unstructured, error) {
	var jobs []*unstructured.Unstructured
	for _, o := range objects {
		if !runsOnce(o) {
			continue
		}
		key, err := a.keyOf(ctx, o)
		if err != nil {
			return nil, err
		}
		live, err := a.cluster.Get(ctx, key)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key.Ref(), err)
		}
		jobs = append(jobs, live)
	}
	return jobs, nil
}

func (a *attempt) keyOf(ctx context.Context, o *object.Object) (kube.Key, error) {
	r, err := a.cluster.Resource(ctx, o.GroupVersionKind())
	if err != nil {
		return kube.Key{}, fmt.Errorf("%s: %w", o.Ref(), err)
	}
	return r.Key(o.GetNamespace(), o.GetName()), nil
}

func hasFailed(live *unstructured.Unstructured) bool {
	return live != nil && job.State(live) == readiness.Failed
}

// awaitEarlierHooks waits for the hooks that a revision has started. If they did the same work as this attempt, their outcome counts.
func (a *attempt) awaitEarlierHooks(ctx context.Context, r *release.Release, sameWork bool) error {
	for _, written := range r.Hooks {
		h, _ := a.readHook(r, written) // A hook with a fault was never created.
		phase := h.LastRun.Phase
		if !h.works() || phase == "" || phase == release.HookPhaseSucceeded {
			continue
		}
		if err := a.awaitEarlierHook(ctx, h, sameWork); err != nil {
			return fmt.Errorf("a hook of revision %d did not succeed: %w", r.Version, err)
		}
	}
	return nil
}

func (a *attempt) awaitEarlierHook(ctx context.Context, h hook, sameWork bool) error {
	jobs, err := a.readJobs(ctx, h.objects)
	if err != nil {
		return err
	}
	lost := func(live *unstructured.Unstructured) bool {
		return live == nil || job.FactsOf(live, job.Same).Fate() != job.Follow
	}
	if sameWork && !slices.ContainsFunc(jobs, lost) {
		targets, err := a.existing(ctx, h.objects)
		if err != nil {
			return err
		}
		if len(targets) == len(h.objects) {
			return a.awaitHook(ctx, h, targets)
		}
	}
	return a.endJobs(ctx, h.objects, false)
}

// endJobs waits while those of some objects that are Jobs or Pods are at work, and stops one that is stuck.
// With makeRoom, it also deletes those that have ended.
func (a *attempt) endJobs(ctx context.Context, objects []*object.Object, makeRoom bool) error {
	for _, o := range objects {
		if !runsOnce(o) {
			continue
		}
		key, err := a.keyOf(ctx, o)
		if err != nil {
			return err
		}
		fate, live, err := job.AwaitFate(ctx, a.cluster, key, func(*unstructured.Unstructured) job.Origin { return job.Abandoned })
		if err != nil {
			return err
		}
		if live == nil || (fate != job.Stop && !makeRoom) {
			continue
		}
		old := remove.Candidate{Live: kube.LiveOf(key.Resource, live), Cause: remove.Rerun, Propagation: fate.Propagation()}
		if err := remove.AllAndWait(ctx, a.cluster, []remove.Decision{remove.NewGuard(a.cluster).Decide(ctx, old)}); err != nil {
			return err
		}
	}
	return nil
}

// clearJobs deletes the Jobs that are no hooks, and that a failed revision has left failed or in another form. Neither could be applied over.
func (a *attempt) clearJobs(ctx context.Context, previous *release.Release, wanted []*object.Object) error {
	if previous == nil || previous.Info.Status != status.StatusFailed {
		return nil
	}
	for _, old := range a.objectsIn(history{previous}) {
		i := slices.IndexFunc(wanted, func(o *object.Object) bool { return o.Kind() == object.Job && o.ID() == old.ID() })
		if i < 0 {
			continue
		}
		live, err := a.readJobs(ctx, wanted[i:i+1])
		if err != nil {
			return err
		}
		if hasFailed(live[0]) || !reflect.DeepEqual(old.Object["spec"], wanted[i].Object["spec"]) {
			if err := a.endJobs(ctx, wanted[i:i+1], true); err != nil {
				return err
			}
		}
	}
	return nil
}

// Jobs implements [driver.Inspector].
func (d *Driver) Jobs(step driver.Attempt) []checkpoint.JobSource {
	spec := step.Release.HelmRelease(step.Step, step.Facts())
	if spec == nil {
		return nil
	}
	return []checkpoint.JobSource{{Step: step.Step.ID, Kind: checkpoint.ChartJobs, Namespace: spec.Namespace, Name: spec.Release}}
}

// LeftJobs finds the Jobs and Pods that the upgrade's revisions of a release have started.
func (d *Driver) LeftJobs(ctx context.Context, u *checkpoint.Upgrade, source checkpoint.JobSource) ([]job.Left, error) {
	a, err := d.byName(ctx, driver.Attempt{}, types.NamespacedName{Namespace: source.Namespace, Name: source.Name})
	if err != nil {
		return nil, err
	}
	var objects []*object.Object
	for _, r := range a.history {
		if label(r, upgradeLabel) != labelValue(string(u.ID)) {
			continue
		}
		objects = append(objects, slices.DeleteFunc(a.objectsIn(history{r}.applied()), func(o *object.Object) bool { return o.Kind() != object.Job })...)
		for _, written := range r.Hooks {
			h, _ := a.readHook(r, written) // A hook with a fault was never created.
			if h.LastRun.Phase == release.HookPhaseRunning || h.LastRun.Phase == release.HookPhaseFailed {
				objects = append(objects, h.objects...)
			}
		}
	}
	var jobs []job.Left
	for _, o := range objects {
		if !job.RunsOnce(o.ID().Kind) {
			continue
		}
		key, err := a.keyOf(ctx, o)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(jobs, func(known job.Left) bool { return known.Key == key }) {
			jobs = append(jobs, job.Left{Key: key, Owns: func(*unstructured.Unstructured) bool { return true }})
		}
	}
	return jobs, nil
}
