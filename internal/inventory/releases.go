package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
)

// This file lists the Helm releases of apply/ beside the objects. Their kind is one that no cluster serves, so an older step forgets them.

const releaseKind = "HelmRelease"

func releaseKey(h *steps.HelmRelease) key {
	return key{Group: steps.ActionGroup, Kind: releaseKind, Namespace: h.Namespace, Name: h.Release}
}

func (k key) isRelease() bool { return k.Group == steps.ActionGroup && k.Kind == releaseKind }

func (k key) release() types.NamespacedName {
	return types.NamespacedName{Namespace: k.Namespace, Name: k.Name}
}

// addReleases lists those that a release's apply/ installs.
func (s *survey) addReleases(in Input) {
	for _, step := range in.Release.Steps {
		if step.Kind != steps.Helm || step.ID.Stage() != steps.Apply || in.skips(step.ID) {
			continue
		}
		if h := in.Release.HelmRelease(step, in.facts()); h != nil && !h.Uninstall {
			s.add(releaseKey(h), step.ID).Step = step.ID
		}
	}
}

// seedReleases is for an inventory that was written before it listed any.
func (s *survey) seedReleases() {
	applied := s.input.Applied
	hadSome := applied != nil && slices.ContainsFunc(applied.Steps, func(step checkpoint.AppliedStep) bool { return step.Kind == steps.Helm })
	if !hadSome || slices.ContainsFunc(s.sorted(), (*entry).isRelease) {
		return
	}
	if folder := s.input.ReadApplied(); folder != nil {
		s.addReleases(Input{Release: folder, Applied: applied})
	}
}

// droppedReleases decides about those that no step of the target names. It forgets those that are gone, or that have left apply/.
func (s *survey) droppedReleases(ctx context.Context) ([]*Drop, error) {
	named := map[key]steps.Stage{}
	unknown := ""
	for _, step := range s.input.Release.Own() {
		if step.Kind != steps.Helm {
			continue
		}
		if h := s.input.Release.HelmRelease(step, s.input.facts()); h != nil {
			named[releaseKey(h)] = step.ID.Stage()
		} else {
			unknown = fmt.Sprintf("%s may have it, under a name that depends on an output", step.ID)
		}
	}
	var drops []*Drop
	for _, e := range s.sorted() {
		if !e.isRelease() || named[e.key] == steps.Apply {
			continue
		}
		exists, ours, err := s.Charts.Standing(ctx, e.release())
		if err != nil {
			return nil, fmt.Errorf("%s has left the manifests, and cannot be read: %w", e.ref(), err)
		}
		if !exists || named[e.key] != "" {
			delete(s.entries, e.key)
			continue
		}
		d := &Drop{Object: e.ref(), Step: e.Step, entry: e, forGood: !ours, Why: "its last revision is not this component's"}
		if ours && s.predates(e) {
			d.Why = wasThereBefore
			d.forGood = true
		} else if ours {
			d.Why = cmp.Or(s.whyNotNow(e, s.halted()), unknown)
			d.Delete = d.Why == ""
		}
		drops = append(drops, d)
	}
	return drops, nil
}

func (s *survey) uninstall(ctx context.Context, drops []*Drop) error {
	for _, d := range drops {
		if !d.Delete || !d.entry.isRelease() {
			continue
		}
		step := driver.Attempt{Upgrade: s.input.Upgrade, Release: s.input.Release, Step: steps.Step{ID: d.Step, Kind: steps.Helm}}
		if err := s.Charts.Uninstall(ctx, step, d.entry.release()); err != nil {
			return err
		}
	}
	return nil
}
