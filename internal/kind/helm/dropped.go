package helm

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/steps"
)

// This file deals with what leaves a Helm step: an object that moves to another step, or the whole Helm release.

// handOver gives the objects that a chart has dropped to the steps that have them now, which would else take them for someone else's.
func (a *attempt) handOver(ctx context.Context, decisions []remove.Decision) error {
	for _, d := range decisions {
		heir, found := a.heirOf(d.Live)
		if d.Deletes() || !found || kube.HelmReleaseOf(d) != a.release() {
			continue
		}
		if err := a.giveTo(ctx, heir, d.Key()); err != nil {
			return fmt.Errorf("%s cannot be handed over to %s: %w", d.Ref(), heir.ID, err)
		}
	}
	return nil
}

// heirOf finds another step of the release that has an object.
func (a *attempt) heirOf(live kube.Live) (steps.Step, bool) {
	others := slices.DeleteFunc(a.step.Unskipped(), func(s steps.Step) bool { return s.ID == a.step.Step.ID })
	return a.Objects.StepWith(others, live)
}

// inherits reports an object whose chart comes earlier in the upgrade, has dropped it, and is yet to hand it over.
func (a *attempt) inherits(live *kube.Live) bool {
	for _, step := range a.step.Unskipped() {
		theirs := a.step.Release.HelmRelease(step, a.step.Facts())
		if theirs == nil || kube.HelmReleaseOf(live) != theirs.Name() {
			continue
		}
		_, stillHas := a.Objects.StepWith([]steps.Step{step}, *live)
		return !stillHas && step.ID.Compare(a.step.Step.ID) < 0 && !a.step.Upgrade.Step(step.ID).State.Settled()
	}
	return false
}

func (a *attempt) giveTo(ctx context.Context, heir steps.Step, key kube.Key) error {
	if heir.Kind != steps.Helm {
		return apply.MoveFields(ctx, a.cluster, key, kube.HelmManager, a.cluster.Manager)
	}
	theirs := a.step.Release.HelmRelease(heir, a.step.Facts())
	annotations := map[string]string{kube.HelmNameAnnotation: theirs.Release, kube.HelmNamespaceAnnotation: theirs.Namespace}
	_, err := a.cluster.MergePatch(ctx, key, kube.HelmManager, map[string]any{"metadata": map[string]any{"annotations": annotations}})
	return err
}

// Standing says whether a Helm release exists, and whether this component has made its last revision.
func (d *Driver) Standing(ctx context.Context, name types.NamespacedName) (exists, ours bool, err error) {
	a, err := d.byName(ctx, driver.Attempt{}, name)
	if err != nil {
		return false, false, err
	}
	ours = label(a.last(), runnerLabel) == d.runner
	// One of our own that is uninstalled still has its history to lose.
	return a.last() != nil && (ours || a.state(d.runner) != uninstalled), ours, nil
}

// Uninstall removes a Helm release whose step the target no longer has. step has only that step's id.
func (d *Driver) Uninstall(ctx context.Context, step driver.Attempt, name types.NamespacedName) error {
	a, err := d.byName(ctx, step, name)
	if err == nil {
		err = a.checkNotBusy()
	}
	if err == nil {
		err = a.uninstall(d.About(ctx, a.name(), false))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", a.name(), err)
	}
	return nil
}
