package helm

import (
	"context"
	"slices"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/kube"
)

// This file removes a release. Its last revision notes how far that is, and goes last.

func (a *attempt) uninstall(ctx context.Context) error {
	last := a.last()
	if last == nil {
		a.say("already absent")
		return nil
	}
	if last.Info.Status != status.StatusUninstalled {
		if err := a.takeDown(ctx, last); err != nil {
			return err
		}
	}
	if err := a.forget(ctx, a.history); err != nil {
		return err
	}
	a.say("uninstalled")
	return nil
}

func (a *attempt) takeDown(ctx context.Context, last *release.Release) error {
	objects, work := a.objectsIn(a.inEffect()), a.work("uninstall")
	sameWork := mark(last, workLabel) == work
	if err := a.awaitEarlierHooks(ctx, last, sameWork); err != nil {
		return err
	}
	if !sameWork {
		a.claim(last, work, release.HookPreDelete)
		forgetRuns(last, release.HookPreDelete)
		last.SetStatus(status.StatusUninstalling, "Deletion in progress")
		last.Info.Deleted = a.Applier.Now()
	}
	if err := a.save(ctx, last); err != nil {
		return err
	}
	if err := a.throughPreHooks(ctx, last, release.HookPreDelete, release.HookPostDelete); err != nil {
		return err
	}
	doomed, err := a.dropped(ctx, objects, nil, a.sayKept)
	if err != nil {
		return err
	}
	// Custom resources go while their operator still runs.
	custom := func(o kube.Live) bool { return !kube.BuiltInGroup(o.Resource.Group) }
	for _, batch := range [][]kube.Live{
		slices.DeleteFunc(slices.Clone(doomed), func(o kube.Live) bool { return !custom(o) }), slices.DeleteFunc(doomed, custom),
	} {
		if err = a.remove(ctx, batch); err == nil && !a.Step.Options.NoWait {
			err = a.Applier.AwaitGone(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	if err := a.runHooks(ctx, last, release.HookPostDelete); err != nil {
		return err
	}
	last.SetStatus(status.StatusUninstalled, "Uninstallation complete")
	return a.save(ctx, last)
}
