package helm

import (
	"context"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/remove"
)

// This file removes a release. Its last revision notes how far that is, and goes last.

func (a *attempt) uninstall(ctx context.Context) error {
	last := a.last()
	if last == nil {
		a.Changed(change.Change{Object: a.name(), Verb: change.Absent})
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
	a.Changed(change.Change{Object: a.name(), Verb: change.Uninstalled})
	return nil
}

func (a *attempt) takeDown(ctx context.Context, last *release.Release) error {
	objects := a.objectsIn(a.inEffect())
	work := a.work("uninstall")
	sameWork := label(last, workLabel) == work
	if err := a.awaitEarlierHooks(ctx, last, sameWork); err != nil {
		return err
	}
	if !sameWork {
		a.markAsOurs(last, work, release.HookPreDelete)
		forgetRuns(last, release.HookPreDelete)
		last.SetStatus(status.StatusUninstalling, "Deletion in progress")
		last.Info.Deleted = a.cluster.Now()
	}
	if err := a.save(ctx, last); err != nil {
		return err
	}
	if err := a.throughPreHooks(ctx, last, release.HookPreDelete, release.HookPostDelete); err != nil {
		return err
	}
	if err := a.removeObjects(ctx, objects); err != nil {
		return err
	}
	if err := a.runHooks(ctx, last, release.HookPostDelete); err != nil {
		return err
	}
	last.SetStatus(status.StatusUninstalled, "Uninstallation complete")
	return a.save(ctx, last)
}

// removeObjects has custom resources go first, while their operator still runs.
func (a *attempt) removeObjects(ctx context.Context, objects []*object.Object) error {
	decisions, err := a.dropped(ctx, objects, nil)
	if err != nil {
		return err
	}
	if err := a.handOver(ctx, decisions); err != nil {
		return err
	}
	var custom, builtIn []remove.Decision
	for _, d := range decisions {
		if kube.BuiltInGroup(d.Resource.Group) {
			builtIn = append(builtIn, d)
		} else {
			custom = append(custom, d)
		}
	}
	removeAll := remove.AllAndWait
	if a.step.Step.Options.NoWait {
		removeAll = remove.All
	}
	if err := removeAll(ctx, a.cluster, custom); err != nil {
		return err
	}
	return removeAll(ctx, a.cluster, builtIn)
}
