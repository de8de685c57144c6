package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/steps"
)

// This file runs a chart's hooks. The revision is their checkpoint: a Job's old object is gone before the
// revision says that it runs, and its new one stays until the revision says that it has succeeded.

// hook is one of a revision's, with its objects.
type hook struct {
	*release.Hook
	objects []*object.Object
	// ttl is that of its Job, which gets it only once its outcome is on record.
	ttl *int64
}

// works reports a hook that is a Job or a Pod, or a list with one in it.
func (h hook) works() bool { return slices.ContainsFunc(h.objects, runsOnce) }

func (h hook) ref() kube.Ref { return kube.Ref{Kind: h.Kind, Name: h.Name} }

func (h hook) has(policy release.HookDeletePolicy) bool {
	return h.Kind != "CustomResourceDefinition" &&
		(slices.Contains(h.DeletePolicies, policy) || (len(h.DeletePolicies) == 0 && policy == release.HookBeforeHookCreation))
}

func (a *attempt) readHook(r *release.Release, h *release.Hook) (hook, error) {
	objects, err := a.parse([]steps.Source{rendered(h.Path, h.Manifest)}, r.Namespace, renderedFor(r))
	read := hook{Hook: h, objects: objects}
	for _, o := range objects {
		if ttl, expires := job.TTLOf(o.Unstructured); expires {
			read.ttl = &ttl
			unstructured.RemoveNestedField(o.Object, "spec", job.TTLField)
		}
	}
	return read, err
}

// hooksOf lists the hooks of an event in the order in which they run.
func (a *attempt) hooksOf(r *release.Release, event release.HookEvent) (hooks []hook, err error) {
	for _, h := range r.Hooks {
		if slices.Contains(h.Events, event) {
			read, fault := a.readHook(r, h)
			hooks = append(hooks, read)
			err = errors.Join(err, fault)
		}
	}
	slices.SortStableFunc(hooks, func(a, b hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks, err
}

// hookObjects lists the objects of some events' hooks, of a revision that has been rendered.
func (a *attempt) hookObjects(r *release.Release, events ...release.HookEvent) []*object.Object {
	var objects []*object.Object
	for _, event := range events {
		hooks, _ := a.hooksOf(r, event) // Rendering has checked those that are to run.
		for _, h := range hooks {
			objects = append(objects, h.objects...)
		}
	}
	return objects
}

func forgetRuns(r *release.Release, event release.HookEvent) {
	for _, h := range r.Hooks {
		if slices.Contains(h.Events, event) {
			h.LastRun = release.HookExecution{}
		}
	}
}

// throughPreHooks runs the hooks before a revision's objects, unless it is past them, and moves it on to those after.
func (a *attempt) throughPreHooks(ctx context.Context, r *release.Release, pre, post release.HookEvent) error {
	if stageOf(r) == post {
		return nil
	}
	if err := a.runHooks(ctx, r, pre); err != nil {
		return err
	}
	r.Labels[stageLabel] = string(post)
	forgetRuns(r, post)
	if len(r.Hooks) == 0 {
		return nil
	}
	return a.save(ctx, r)
}

// runHooks runs those of an event that have not succeeded yet.
func (a *attempt) runHooks(ctx context.Context, r *release.Release, event release.HookEvent) error {
	hooks, err := a.hooksOf(r, event)
	if err != nil {
		return err
	}
	for i, h := range hooks {
		if err := a.runHook(ctx, r, h); err != nil {
			// A Job that may still run needs the hooks before it.
			if h.LastRun.Phase == release.HookPhaseFailed {
				err = errors.Join(err, a.cleanUpAfterFailure(ctx, r, hooks[:i+1]))
			}
			return fmt.Errorf("a %s hook did not succeed: %w", event, err)
		}
	}
	return a.cleanUp(ctx, hooks)
}

// cleanUpAfterFailure deletes nothing until the failure is on record.
func (a *attempt) cleanUpAfterFailure(ctx context.Context, r *release.Release, hooks []hook) error {
	if err := a.save(ctx, r); err != nil {
		return err
	}
	return a.cleanUp(ctx, hooks)
}

func (a *attempt) runHook(ctx context.Context, r *release.Release, h hook) error {
	if done, err := a.hasRun(ctx, h); done || err != nil {
		return err
	}
	err := a.makeRoom(ctx, h)
	h.LastRun = release.HookExecution{}
	if err != nil {
		return err
	}
	h.LastRun = release.HookExecution{StartedAt: time.Now(), Phase: release.HookPhaseRunning}
	if h.works() {
		if err := a.save(ctx, r); err != nil {
			return err
		}
	}
	targets, err := applyAll(ctx, a.objectPass(apply.Applying, r, nil), h.objects)
	if err != nil {
		return err
	}
	if !h.works() {
		h.end(release.HookPhaseSucceeded)
	} else if err := a.awaitHook(ctx, h, targets); err != nil {
		return err
	}
	return a.save(ctx, r)
}

// hasRun reports a hook that an earlier attempt has finished. One that does no work has to be there still, as later ones may need it.
func (a *attempt) hasRun(ctx context.Context, h hook) (bool, error) {
	if h.LastRun.Phase != release.HookPhaseSucceeded {
		return false, nil
	}
	if h.works() {
		a.Changed(change.Change{Object: h.ref(), Verb: change.Hook, Reason: "a hook that has completed in an earlier attempt"})
		return true, nil
	}
	found, err := a.existing(ctx, h.objects)
	return len(found) == len(h.objects), err
}

// makeRoom deletes what an earlier run of a hook has left.
func (a *attempt) makeRoom(ctx context.Context, h hook) error {
	if !h.works() && !h.has(release.HookBeforeHookCreation) {
		return nil
	}
	if err := a.endJobs(ctx, h.objects, true); err != nil {
		return err
	}
	return a.removeHook(ctx, slices.DeleteFunc(slices.Clone(h.objects), runsOnce))
}

func (h hook) end(phase release.HookPhase) {
	h.LastRun.Phase = phase
	h.LastRun.CompletedAt = time.Now()
}

// awaitHook notes how a Job or a Pod has ended. One whose end was not seen goes on counting as running.
func (a *attempt) awaitHook(ctx context.Context, h hook, targets []wait.Target) error {
	for _, t := range targets {
		a.Changed(change.Change{Object: t.Key.Ref(), Verb: change.Awaited, Reason: "it is a hook"})
	}
	err := wait.Ready(ctx, a.cluster, targets)
	a.hookGuard = nil // It may have made claims.
	if err == nil {
		h.end(release.HookPhaseSucceeded)
	}
	if waited, ok := errors.AsType[*wait.Error](err); ok && slices.ContainsFunc(waited.Open, func(s wait.Status) bool { return hasFailed(s.Live) }) {
		h.end(release.HookPhaseFailed)
	}
	return err
}

// cleanUp does what the policies of hooks that have ended ask for, the last hook first.
func (a *attempt) cleanUp(ctx context.Context, hooks []hook) error {
	policies := map[release.HookPhase]release.HookDeletePolicy{
		release.HookPhaseSucceeded: release.HookSucceeded,
		release.HookPhaseFailed:    release.HookFailed,
	}
	for _, h := range slices.Backward(hooks) {
		policy, ended := policies[h.LastRun.Phase]
		if ended && h.has(policy) {
			if err := a.removeHook(ctx, h.objects); err != nil {
				return err
			}
		}
		// One with a policy to delete it may have been kept.
		if ended && h.ttl != nil {
			if err := a.giveTTL(ctx, h); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *attempt) giveTTL(ctx context.Context, h hook) error {
	for _, o := range h.objects {
		if o.GetKind() != "Job" {
			continue
		}
		key, err := a.keyOf(ctx, o)
		if err != nil {
			return err
		}
		if err := job.GiveTTL(ctx, a.cluster, key, kube.HelmManager, *h.ttl); err != nil {
			return err
		}
	}
	return nil
}
