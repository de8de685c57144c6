package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
)

// This file installs or upgrades a release.

func (a *attempt) deploy(ctx context.Context) error {
	c, err := a.loadContent(ctx)
	if err != nil {
		return err
	}
	earlier := a.earlierAttempt(c)
	if earlier != nil && earlier.Info.Status == status.StatusDeployed {
		if whole, err := a.awaitDeployed(ctx, earlier); whole || err != nil {
			return err
		}
	}
	if err := a.settleLast(ctx, earlier != nil); err != nil {
		return err
	}
	if err := a.lay(ctx, c); err != nil {
		return err
	}
	next, err := a.nextRevision(ctx, c)
	if err == nil {
		err = a.checkOwnership(ctx, next.objects)
	}
	if err != nil {
		return err
	}
	next.SetStatus(status.StatusPendingUpgrade, "Preparing upgrade")
	if next.pre == release.HookPreInstall {
		next.SetStatus(status.StatusPendingInstall, "Initial install underway")
	}
	a.claim(next.Release, a.work(c.digest), cmp.Or(stageOf(earlier), next.pre))
	before := a.inEffect()
	if err := a.create(ctx, next.Release); err != nil {
		return err
	}
	a.say("revision %d, of the chart %s, is %s", next.Version, c.title, next.Info.Status)
	if err := a.rollOut(ctx, c, next, before); err != nil {
		a.markFailed(ctx, next.Release, err)
		return err
	}
	return a.tidy(ctx)
}

func (a *attempt) say(format string, args ...any) {
	a.Emit(progress.ObjectChanged{Object: a.name(), Change: fmt.Sprintf(format, args...)})
}

// awaitDeployed finishes the step for a revision that has succeeded, unless some of its objects are gone.
func (a *attempt) awaitDeployed(ctx context.Context, r *release.Release) (whole bool, err error) {
	objects, _ := a.objectsOf(r) // They were checked before it was stored.
	objects = slices.DeleteFunc(objects, func(o *manifest.Object) bool { return runsOnce(o.GetKind()) })
	found, err := a.Applier.Find(ctx, objects)
	if err != nil || len(found) < len(objects) {
		return false, err
	}
	a.noteRevision(r)
	if err := a.awaitReady(ctx, found); err != nil {
		return true, err
	}
	return true, a.tidy(ctx)
}

// settleLast ends a revision that was left unfinished, once its hooks have stopped running.
func (a *attempt) settleLast(ctx context.Context, sameWork bool) error {
	last := a.last()
	if last == nil || (!unfinished(last) && last.Info.Status != status.StatusFailed) {
		return nil
	}
	if stageOf(last) == "" && last.Info.Status == status.StatusPendingInstall {
		a.claim(last, "", release.HookPreInstall) // So that it counts as an installation that is owed.
	}
	err := a.awaitEarlierHooks(ctx, last, sameWork)
	switch {
	case !unfinished(last) && !sameWork:
		return err
	case err != nil:
		a.markFailed(ctx, last, err)
		return err
	case unfinished(last):
		a.say("revision %d was left %s, and is marked as failed", last.Version, last.Info.Status)
		last.SetStatus(status.StatusFailed, "Interrupted; "+string(a.Step.ID)+" went on from here")
	}
	return a.save(ctx, last)
}

// lay makes what has to be there before the release: its namespace and its CRDs.
func (a *attempt) lay(ctx context.Context, c *content) error {
	if a.CreateNamespace && a.last() == nil {
		if err := a.createNamespace(ctx); err != nil {
			return fmt.Errorf("its namespace cannot be created: %w", err)
		}
	}
	_, err := a.Applier.Apply(ctx, a.forCRDs(c))
	return err
}

func (a *attempt) namespaceObject() *unstructured.Unstructured {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	namespace.SetName(a.Namespace)
	namespace.SetLabels(map[string]string{"name": a.Namespace})
	return namespace
}

func (a *attempt) createNamespace(ctx context.Context) error {
	api := a.Applier.Core("namespaces", "")
	if live, _ := kube.Get(ctx, api, a.Namespace); live != nil {
		return nil
	}
	_, err := kube.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return api.Create(ctx, a.namespaceObject(), metav1.CreateOptions{FieldManager: "helm"})
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// forCRDs takes them over from their installers, as Helm leaves it to people to update them with kubectl.
func (a *attempt) forCRDs(c *content) manifest.Request {
	request := a.forObjects(&manifest.Chart{Objects: c.crds})
	request.Adopt = true
	return request
}

func (a *attempt) forObjects(chart *manifest.Chart) manifest.Request {
	request := a.Request.Request
	if request.Chart = chart; a.Adopt {
		request.Step.Options.AdoptFrom = append(slices.Clone(request.Step.Options.AdoptFrom), a.Applier.Manager)
	}
	return request
}

func clientSide(r *release.Release) bool {
	return r.ApplyMethod != string(release.ApplyMethodServerSideApply)
}

// rollOut takes a stored revision through its hooks and objects, and deploys it.
func (a *attempt) rollOut(ctx context.Context, c *content, next *revision, before history) error {
	if err := a.throughPreHooks(ctx, next.Release, next.pre, next.post); err != nil {
		return err
	}
	if err := a.clearJobs(ctx, before.last(), next.objects); err != nil {
		return err
	}
	old := a.objectsIn(before)
	outcomes, err := a.Applier.Apply(ctx, a.forObjects(&manifest.Chart{Objects: next.objects, ClientSide: clientSide(next.Release), Earlier: old}))
	if err != nil {
		return err
	}
	doomed, err := a.dropped(ctx, old, c.wanted(next.objects), a.sayKept)
	if err == nil {
		err = a.remove(ctx, doomed)
	}
	if err == nil {
		err = a.awaitReady(ctx, outcomes)
	}
	if err == nil {
		err = a.runHooks(ctx, next.Release, next.post)
	}
	if err == nil {
		err = a.checkStillLast(ctx, next.Release)
	}
	if err != nil {
		return err
	}
	if next.SetStatus(status.StatusDeployed, "Upgrade complete"); next.pre == release.HookPreInstall {
		next.Info.Description = "Install complete"
	}
	return a.save(ctx, next.Release)
}

func (a *attempt) awaitReady(ctx context.Context, outcomes []*manifest.Outcome) error {
	if a.Step.Options.NoWait {
		return nil
	}
	return a.await(ctx, outcomes)
}

// await also takes the last lines of what fails, before a hook's policy deletes it.
func (a *attempt) await(ctx context.Context, outcomes []*manifest.Outcome) error {
	err := a.Applier.Await(ctx, outcomes)
	if err != nil {
		limited, cancel := a.Afterwards(ctx)
		defer cancel()
		a.Last = a.Applier.LastLines(limited, outcomes)
	}
	return err
}

// checkStillLast notices a helm rollback or uninstall, neither of which a pending revision keeps out.
func (a *attempt) checkStillLast(ctx context.Context, r *release.Release) error {
	now, err := a.stored(ctx)
	if err == nil && (now.last() == nil || now.last().Version != r.Version || !now.last().Info.Status.IsPending()) {
		return errors.New("someone else has changed the release while the step ran")
	}
	return err
}

// tidy follows the deployed revision, so that a release never is without one. It supersedes the earlier, and trims the history as helm does.
func (a *attempt) tidy(ctx context.Context) error {
	older := a.history[:len(a.history)-1]
	for _, r := range older {
		if r.Info.Status != status.StatusDeployed {
			continue
		}
		r.Info.Status = status.StatusSuperseded
		if err := a.save(ctx, r); err != nil {
			return err
		}
	}
	if keep := a.helmSettings().MaxHistory; keep > 0 && len(a.history) > keep {
		if err := a.forget(ctx, older[:len(a.history)-keep]); err != nil {
			a.Warnf("%s keeps more than %d revisions: %v", a.name(), keep, err)
		}
	}
	a.say("revision %d is deployed", a.last().Version)
	return nil
}
