package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// This file runs a chart's hooks. The revision is their checkpoint: a Job's old object is gone before the
// revision says that it runs, and its new one stays until the revision says that it has succeeded.

const ttlField = "ttlSecondsAfterFinished"

// hook is one of a revision's, with its objects.
type hook struct {
	*release.Hook
	objects []*manifest.Object
	// ttl is that of its Job, which gets it only once its outcome is on record.
	ttl *int64
}

// runsOnce reports a kind whose objects do work, which is not to be repeated.
func runsOnce(kind string) bool { return kind == "Job" || kind == "Pod" }

// works reports a hook that is a Job or a Pod, or a list with one in it.
func (h hook) works() bool {
	return slices.ContainsFunc(h.objects, func(o *manifest.Object) bool { return runsOnce(o.GetKind()) })
}

func (h hook) has(policy release.HookDeletePolicy) bool {
	return h.Kind != "CustomResourceDefinition" &&
		(slices.Contains(h.DeletePolicies, policy) || (len(h.DeletePolicies) == 0 && policy == release.HookBeforeHookCreation))
}

func (a *attempt) readHook(r *release.Release, h *release.Hook) (hook, error) {
	objects, err := a.Library.ParseChart([]steps.Source{{Path: h.Path, Text: []byte(h.Manifest + "\n"), Built: true}}, r.Namespace, renderedFor(r))
	read := hook{Hook: h, objects: objects}
	for _, o := range objects {
		if ttl, found, _ := unstructured.NestedInt64(o.Object, "spec", ttlField); found && o.GetKind() == "Job" {
			read.ttl = &ttl
			unstructured.RemoveNestedField(o.Object, "spec", ttlField)
		}
	}
	return read, err
}

// hooksOf lists the hooks of an event in the order in which they run.
func (a *attempt) hooksOf(r *release.Release, event release.HookEvent) (hooks []hook, err error) {
	for _, h := range r.Hooks {
		if slices.Contains(h.Events, event) {
			read, fault := a.readHook(r, h)
			hooks, err = append(hooks, read), errors.Join(err, fault)
		}
	}
	slices.SortStableFunc(hooks, func(a, b hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) })
	return hooks, err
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
	if forgetRuns(r, post); len(r.Hooks) == 0 {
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
			if h.LastRun.Phase == release.HookPhaseFailed && a.save(ctx, r) == nil {
				err = errors.Join(err, a.cleanUp(ctx, hooks[:i+1]))
			}
			return fmt.Errorf("a %s hook did not succeed: %w", event, err)
		}
	}
	return a.cleanUp(ctx, hooks)
}

func (a *attempt) runHook(ctx context.Context, r *release.Release, h hook) error {
	if h.LastRun.Phase == release.HookPhaseSucceeded && h.works() {
		a.Emit(progress.ObjectChanged{Object: kube.Ref{Kind: "hook " + h.Kind, Name: h.Name}, Change: "has completed in an earlier attempt"})
		return nil
	}
	found, err := a.Applier.Find(ctx, h.objects)
	if err != nil || (h.LastRun.Phase == release.HookPhaseSucceeded && len(found) == len(h.objects)) {
		return err
	}
	// Helm runs install hooks only once, so charts count on a claim or a namespace among them staying.
	holdsData := r.Version > 1 && stageOf(r) != release.HookPreUpgrade && stageOf(r) != release.HookPostUpgrade &&
		slices.ContainsFunc(h.objects, func(o *manifest.Object) bool { return kube.Protected(o.GroupVersionKind().GroupKind()) })
	if h.works() || (h.has(release.HookBeforeHookCreation) && !holdsData) {
		if err = a.outlast(ctx, h.objects); err == nil {
			err = a.deleteAll(ctx, h.objects, metav1.DeletePropagationBackground)
		}
	}
	if h.LastRun = (release.HookExecution{}); err != nil {
		return err
	}
	if h.LastRun = (release.HookExecution{StartedAt: time.Now(), Phase: release.HookPhaseRunning}); h.works() {
		if err := a.save(ctx, r); err != nil {
			return err
		}
	}
	outcomes, err := a.Applier.Apply(ctx, a.forObjects(&manifest.Chart{Objects: h.objects, ClientSide: clientSide(r)}))
	if err == nil && h.works() {
		err = a.awaitHook(ctx, h, outcomes)
	} else if err == nil {
		h.end(release.HookPhaseSucceeded)
	}
	if err != nil {
		return err
	}
	return a.save(ctx, r)
}

func (h hook) end(phase release.HookPhase) {
	h.LastRun.Phase, h.LastRun.CompletedAt = phase, time.Now()
}

// awaitHook notes how a Job or a Pod has ended. One whose end was not seen goes on counting as running.
func (a *attempt) awaitHook(ctx context.Context, h hook, outcomes []*manifest.Outcome) error {
	for _, o := range outcomes {
		a.Emit(progress.ObjectChanged{Object: o.Ref, Change: "awaited, as a hook"})
	}
	err := a.await(ctx, outcomes)
	if err == nil {
		h.end(release.HookPhaseSucceeded)
	} else if slices.ContainsFunc(outcomes, hasFailed) {
		h.end(release.HookPhaseFailed)
	}
	return err
}

// cleanUp does what the policies of hooks that have ended ask for, the last hook first.
func (a *attempt) cleanUp(ctx context.Context, hooks []hook) error {
	for _, h := range slices.Backward(hooks) {
		policy, ended := map[release.HookPhase]release.HookDeletePolicy{release.HookPhaseSucceeded: release.HookSucceeded, release.HookPhaseFailed: release.HookFailed}[h.LastRun.Phase]
		var err error
		if ended && h.has(policy) {
			err = a.deleteAll(ctx, h.objects, metav1.DeletePropagationBackground)
		} else if ended && h.ttl != nil {
			err = a.giveTTL(ctx, h)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) giveTTL(ctx context.Context, h hook) error {
	objects, err := a.existing(ctx, slices.DeleteFunc(slices.Clone(h.objects), func(o *manifest.Object) bool { return o.GetKind() != "Job" }))
	for i := 0; err == nil && i < len(objects); i++ {
		o, patch := objects[i], fmt.Appendf(nil, `{"spec":{%q:%d}}`, ttlField, *h.ttl)
		if _, err = kube.Patch(ctx, a.Applier.Client.Objects(o.Resource, o.Namespace), o.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "helm"}); kube.IsAbsent(err) {
			err = nil
		}
	}
	return err
}
