package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file keeps a migration that a patch has run, or that a rollback has kept, from running again in a later release to which it was copied.

// checkBackports refuses such a migration, unless it is meant to run again. One that is left out keeps the outputs that it had in the patch.
func (p *planner) checkBackports() error {
	applied := p.Record.Applied
	if applied == nil {
		return nil
	}
	isPatch := applied.Version.Release() == p.Release.Version
	refusal := &Refusal{Cause: Repeated, Headline: fmt.Sprintf("%s has migrations that a patch has already run here", p.Release.Name)}
	reason := "a patch has run it"
	mend := []Offer{Advise(`To mend the tree, give each "# step: from" with only the versions from before that patch`)}
	var ids []steps.ID
	for i, item := range p.Items {
		step := item.Step
		s := p.Upgrade.Step(step.ID)
		if !runsOnce(step) || step.Common || s.Asked || s.Attempts > 0 || (isPatch && item.Fate != Run) {
			continue
		}
		switch earlier, found := p.sameInApplied(step); {
		case !found:
		case item.Fate == Skip && earlier.ahead:
			s.Inherit(earlier.AppliedStep)
		case item.Fate != Run:
		case earlier.ahead:
			ids = append(ids, step.ID)
			text := fmt.Sprintf("%s is the same as %s", step.ID, earlier.ID.In(earlier.release))
			if earlier.release != applied.Version.Release() {
				refusal.Headline = fmt.Sprintf("%s has migrations that have already run here, in an upgrade that was rolled back", p.Release.Name)
				reason = "a rollback has kept its work"
				mend = nil
			}
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "has run", Text: text})
		case item.Why == "":
			p.Items[i].Why = fmt.Sprintf("%s has the same migration", applied.Version.Release())
		}
	}
	if ids == nil {
		return nil
	}
	skip := Advise("Leave them out on this cluster", p.skipping(reason, ids...))
	repeat := Advise(`If one is meant to run again, give it "# step: every-upgrade"`)
	refusal.Offers = slices.Concat([]Offer{skip}, mend, []Offer{repeat})
	return refusal
}

// sameMigration is one that the record has seen, and that does the work of a step.
type sameMigration struct {
	checkpoint.AppliedStep
	release version.Release
	// ahead is set if it has run ahead of the step's release: in a patch, or in an upgrade that was rolled back.
	ahead bool
}

// sameInApplied finds such a migration. One that has run ahead goes first.
func (p *planner) sameInApplied(step steps.Step) (same sameMigration, found bool) {
	applied := p.Record.Applied
	releases := []version.Release{applied.Version.Release()}
	for _, kept := range applied.Kept {
		if kept.By.Release() != releases[0] {
			releases = append(releases, kept.By.Release())
		}
	}
	for _, release := range releases {
		if release == p.Release.Version {
			continue // Its own are known by their ids.
		}
		for _, s := range p.Record.SeenMigrations(release.First()) {
			if !p.doesWorkOf(release, s, step) {
				continue
			}
			if p.Record.CameInPatch(s) || release != releases[0] {
				return sameMigration{s, release, true}, true
			}
			if s.ID == step.ID {
				same = sameMigration{s, release, false}
				found = true
			}
		}
	}
	return same, found
}

func (p *planner) doesWorkOf(release version.Release, s checkpoint.AppliedStep, step steps.Step) bool {
	if folder := p.Tree.Known(release); folder != nil {
		if inFolder, present := folder.Step(s.ID); present {
			return !inFolder.Options.EveryUpgrade && sameWork(folder, inFolder, p.Release, step)
		}
	}
	// Without its file, only the record's digest tells. That covers inputs and values too.
	return s.Digest == step.Digest || (s.Own == step.Content() && step.Options.Inputs == nil)
}
