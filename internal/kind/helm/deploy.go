package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// This file installs or upgrades a release.

func (a *attempt) deploy(ctx context.Context) error {
	c, err := a.loadContent(ctx)
	if err != nil {
		return err
	}
	earlier := a.attemptAt(a.work(c.digest))
	// An upgrade that is rolled back may not have got as far as the release.
	if done := cmp.Or(earlier, a.earlierRevision()); done != nil && done == a.last() && done.Info.Status == status.StatusDeployed {
		if whole, err := a.awaitDeployed(ctx, done); whole || err != nil {
			return err
		}
	}
	if err := a.checkKeepsValues(c); err != nil {
		return err
	}
	if err := a.endLastRevision(ctx, earlier != nil); err != nil {
		return err
	}
	if err := a.applyCRDs(ctx, c); err != nil {
		return err
	}
	next, err := a.nextRevision(ctx, c)
	if err != nil {
		return err
	}
	if err := a.checkOwnership(ctx, next.objects); err != nil {
		return err
	}
	if a.spec.CreateNamespace && a.last() == nil {
		if err := a.createNamespace(ctx, next); err != nil {
			return fmt.Errorf("its namespace cannot be created: %w", err)
		}
	}

	next.SetStatus(next.pending, next.underway)
	a.markAsOurs(next.Release, a.work(c.digest), cmp.Or(stageOf(earlier), next.pre))
	before := a.inEffect()
	if err := a.create(ctx, next.Release); err != nil {
		return err
	}
	a.say(change.NewRevision, "revision %d, of the chart %s, is %s", next.Version, c.title, next.Info.Status)
	a.trim(ctx)
	if err := a.rollOut(ctx, c, next, before); err != nil {
		a.markFailed(ctx, next.Release, err)
		return err
	}
	return a.supersede(ctx)
}

// awaitDeployed finishes the step for a revision that has succeeded, unless someone has since deleted or changed any of its objects.
func (a *attempt) awaitDeployed(ctx context.Context, r *release.Release) (whole bool, err error) {
	objects, _ := a.objectsOf(r) // They were checked before it was stored.
	byHook := func(c apply.FieldChange) bool { return a.madeByHook(r, c) }
	var targets []wait.Target
	for _, s := range a.objectPass(apply.Comparing, r, nil).Comparisons(ctx, slices.DeleteFunc(objects, runsOnce)) {
		if s.Err != nil {
			return false, fmt.Errorf("%s: %w", s.Ref, s.Err)
		}
		if s.Gone() || len(slices.DeleteFunc(s.Changes, byHook)) > 0 {
			return false, nil
		}
		targets = append(targets, wait.Target{Key: s.Key, Want: s.Object.Unstructured})
	}

	a.noteRevision(r)
	if err := a.awaitReady(ctx, targets); err != nil {
		return true, err
	}
	return true, a.supersede(ctx)
}

// madeByHook reports whether a hook that has run after the revision's objects has made a change.
func (a *attempt) madeByHook(r *release.Release, c apply.FieldChange) bool {
	hooks, _ := a.hooksOf(r, stageOf(r)) // They have run, so they have no fault.
	return slices.ContainsFunc(hooks, func(h hook) bool {
		span := checkpoint.NewSpan(h.LastRun.StartedAt, h.LastRun.CompletedAt.Sub(h.LastRun.StartedAt))
		span.Tools = job.UseOf(h.objects) == job.WithTools
		return h.works() && driver.MadeByJob(span, c)
	})
}

// endLastRevision ends one that was left unfinished, once its hooks have stopped running.
func (a *attempt) endLastRevision(ctx context.Context, sameWork bool) error {
	now := a.state(a.runner)
	unfinished := now == interrupted || now == busy
	if !unfinished && now != failed {
		return nil
	}
	last := a.last()
	if stageOf(last) == "" && last.Info.Status == status.StatusPendingInstall {
		a.markAsOurs(last, "", release.HookPreInstall) // So that it counts as an installation that is owed.
	}
	err := a.awaitEarlierHooks(ctx, last, sameWork)
	switch {
	case !unfinished && !sameWork:
		return err
	case err != nil:
		a.markFailed(ctx, last, err)
		return err
	case unfinished:
		a.say(change.NewRevision, "revision %d was left %s, and is marked as failed", last.Version, last.Info.Status)
		last.SetStatus(status.StatusFailed, interruptedMark+string(a.step.Step.ID)+" went on from here")
	}
	return a.save(ctx, last)
}

// applyCRDs comes before rendering, as the chart may look their objects up.
func (a *attempt) applyCRDs(ctx context.Context, c *content) error {
	_, err := applyAll(ctx, a.crdPass(apply.Applying), c.crds)
	return err
}

func (a *attempt) namespaceObject() *unstructured.Unstructured {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	namespace.SetName(a.spec.Namespace)
	namespace.SetLabels(map[string]string{"name": a.spec.Namespace})
	return namespace
}

func (a *attempt) createNamespace(ctx context.Context, next *revision) error {
	// A runner that may not read namespaces may still be allowed to create one.
	if live, _ := a.cluster.Get(ctx, kube.Namespaces().Key("", a.spec.Namespace)); live != nil {
		return nil
	}
	namespace := a.namespaceObject()
	// If the chart has it too, it is the release's from the start, so that the next attempt does not take it for someone else's.
	if own := a.ownNamespace(next.objects); own != nil {
		namespace = own.DeepCopy()
		namespace.SetNamespace("")
	}
	_, err := a.cluster.Create(ctx, kube.Namespaces(), namespace, metav1.CreateOptions{FieldManager: kube.HelmManager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// rollOut takes a stored revision through its hooks and objects, and deploys it.
func (a *attempt) rollOut(ctx context.Context, c *content, next *revision, before history) error {
	if err := a.throughPreHooks(ctx, next.Release, next.pre, next.post); err != nil {
		return err
	}
	if err := a.replaceObjects(ctx, c, next, before); err != nil {
		return err
	}
	if err := a.runHooks(ctx, next.Release, next.post); err != nil {
		return err
	}
	a.ranJobs = job.UseOf(a.hookObjects(next.Release, next.post))
	if err := a.checkStillLast(ctx, next.Release); err != nil {
		return err
	}
	next.SetStatus(status.StatusDeployed, next.complete)
	return a.save(ctx, next.Release)
}

// replaceObjects applies a revision's objects, deletes those that it no longer has, and waits until it is ready.
func (a *attempt) replaceObjects(ctx context.Context, c *content, next *revision, before history) error {
	if err := a.clearJobs(ctx, before.last(), next.objects); err != nil {
		return err
	}
	if err := a.takeBack(ctx, next.objects); err != nil {
		return err
	}
	old := a.objectsIn(before.applied())
	targets, err := applyAll(ctx, a.objectPass(apply.Applying, next.Release, old), next.objects)
	if err != nil {
		return err
	}
	dropped, err := a.dropped(ctx, old, a.wanted(c, next))
	if err != nil {
		return err
	}
	if err := a.handOver(ctx, dropped); err != nil {
		return err
	}
	if err := remove.All(ctx, a.cluster, dropped); err != nil {
		return err
	}
	return a.awaitReady(ctx, targets)
}

// wanted adds the CRDs and the hooks to a revision's objects, as one may have moved there from among those.
func (a *attempt) wanted(c *content, next *revision) []*object.Object {
	return slices.Concat(next.objects, c.crds, c.spared, a.hookObjects(next.Release, next.pre, next.post, release.HookPreInstall, release.HookPostInstall))
}

func (a *attempt) awaitReady(ctx context.Context, targets []wait.Target) error {
	if a.step.Step.Options.NoWait {
		return nil
	}
	return wait.Ready(ctx, a.cluster, targets)
}

// checkStillLast notices a helm rollback or uninstall, neither of which a pending revision keeps out.
func (a *attempt) checkStillLast(ctx context.Context, r *release.Release) error {
	stored, err := a.cluster.ListMetadata(ctx, kube.Secrets(), a.spec.Namespace, a.ofRelease())
	if err != nil {
		return fmt.Errorf("its history cannot be read: %w", err)
	}
	pending := false
	later := false
	for _, secret := range stored {
		version, _ := strconv.Atoi(secret.Labels["version"]) // Without one, Helm has not written it.
		pending = pending || (version == r.Version && status.Status(secret.Labels["status"]).IsPending())
		later = later || version > r.Version
	}
	if later || !pending {
		return errors.New("someone else has changed the release while the step ran")
	}
	return nil
}
