package inventory

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/steps"
)

// This file decides what becomes of the objects that the target no longer has.

// Drop is such an object, or one of its versions.
type Drop struct {
	Object kube.Ref
	// Step is the one that listed it.
	Step   steps.ID
	Delete bool
	// Why is the reason for keeping it, or a condition on deleting it.
	Why string

	entry    *entry
	decision remove.Decision
	// forGood is set if no later upgrade will delete it either, so that it leaves the inventory.
	forGood bool
}

const pruneIsOff = `step.yaml does not have "prune: true"`

// dropped finds them. It forgets the entries of those that are gone.
func (s *survey) dropped(ctx context.Context) ([]*Drop, error) {
	drops, err := s.droppedReleases(ctx)
	if err != nil {
		return nil, err
	}
	keys, wanted := s.unwanted()
	if keys == nil {
		return drops, nil
	}
	listedBy, err := s.peersObjects(ctx)
	if err != nil {
		return nil, err
	}
	guard := remove.NewGuard(s.Session)
	halted := s.halted()
	found := s.lookUp(ctx, keys)
	charts := slices.DeleteFunc(slices.Clone(s.input.Release.Steps), func(step steps.Step) bool { return step.Kind != steps.Helm })
	for _, k := range keys {
		if err := found[k].err; err != nil {
			return nil, fmt.Errorf("%s has left the manifests, and cannot be read: %w", k.ref(), err)
		}
		e := s.entries[k]
		// One object may be served in two groups, or be named as a version by the target.
		objects := slices.DeleteFunc(found[k].objects, func(o kube.Live) bool { return wanted[o.UID] })
		if len(objects) == 0 {
			delete(s.entries, k)
		}
		for _, o := range objects {
			chart, _ := s.Manifests.Objects.StepWith(charts, o)
			candidate := remove.Candidate{Live: o, Cause: remove.LeftManifests, AppliedUID: e.UID, Peer: listedBy[o.UID], WantedBy: chart.ID}
			drops = append(drops, s.decide(ctx, guard, e, candidate, halted))
		}
	}
	return drops, context.Cause(ctx)
}

// unwanted lists the entries that the target does not have, and gives the UIDs of those that it has.
func (s *survey) unwanted() (keys []key, wantedUIDs map[types.UID]bool) {
	stages := map[key]steps.Stage{}
	wantedUIDs = map[types.UID]bool{}
	for _, step := range s.target {
		for _, k := range step.keys {
			stages[s.scoped(k)] = step.ID.Stage()
			if e := s.entries[s.scoped(k)]; e != nil {
				wantedUIDs[e.UID] = true
			}
		}
	}
	for _, e := range s.sorted() {
		if e.isRelease() {
			continue
		}
		if stages[e.key] == "" {
			keys = append(keys, e.key)
		} else if stages[e.key] != steps.Apply {
			delete(s.entries, e.key) // It is now made once, and the next release will not have it either.
		}
	}
	return keys, wantedUIDs
}

// halted says why nothing may be deleted, or is empty. A generator that has failed leaves an empty file.
func (s *survey) halted() string {
	if i := slices.IndexFunc(s.target, func(step listedStep) bool { return len(step.keys)+len(step.unnamed) == 0 }); i >= 0 {
		return fmt.Sprintf("nothing is pruned while %s has no object", s.target[i].ID)
	}
	for _, step := range s.input.Release.Steps {
		if step.Kind == steps.Helm && step.ID.Stage() == steps.Apply && s.input.skips(step.ID) {
			return fmt.Sprintf("nothing is pruned while %s is skipped, as its chart may be meant to take them over", step.ID)
		}
	}
	if !s.input.Release.AppliesObjects() {
		return "nothing is pruned while apply/ has no manifest"
	}
	return ""
}

// peersObjects names, by UID, the other component that lists an object.
func (s *survey) peersObjects(ctx context.Context) (map[types.UID]steps.Component, error) {
	peers, err := s.Store.Peers(ctx)
	listedBy := map[types.UID]steps.Component{}
	for name, pages := range peers {
		theirs, err := decode(pages)
		if err != nil {
			return nil, fmt.Errorf("the inventory of %s may list the same objects, and %w", name, err)
		}
		for _, e := range theirs.entries {
			listedBy[e.UID] = name
		}
	}
	return listedBy, err
}

func (s *survey) decide(ctx context.Context, guard *remove.Guard, e *entry, o remove.Candidate, halted string) *Drop {
	d := &Drop{Object: o.Ref(), Step: e.Step, entry: e}
	keep := remove.WhyKeep(o, s.Component)
	if keep.Why == "" && s.predates(e) {
		keep = remove.Keep{Why: wasThereBefore}
	}
	if keep.Why == "" {
		keep = remove.Keep{Why: s.whyNotNow(e, halted), ForNow: true}
	}
	if keep.Why == "" {
		d.decision = guard.Decide(ctx, o)
		keep = d.decision.Keep
	}
	d.Delete = d.decision.Deletes()
	d.Why = keep.Why
	d.forGood = !d.Delete && !keep.ForNow
	if d.Delete && e.Versioned {
		d.Why = "if nothing uses it by then"
	}
	return d
}

// whyNotNow says why this upgrade does not count an object as dropped, whatever it is, or is empty.
func (s *survey) whyNotNow(e *entry, halted string) string {
	unnamed := slices.IndexFunc(s.target, func(step listedStep) bool { return slices.Contains(step.unnamed, e.groupKind()) })
	switch {
	case !s.Settings.Prune:
		return pruneIsOff
	case halted != "":
		return halted
	case s.input.skips(e.Step) && !s.input.turnsOff(e.Step):
		return fmt.Sprintf("%s is skipped", e.Step)
	case s.spared[e.Step] != "":
		return s.spared[e.Step]
	case unnamed >= 0:
		return fmt.Sprintf("%s may have it, under a name that depends on an output", s.target[unnamed].ID)
	}
	return ""
}
