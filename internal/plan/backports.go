package plan

import (
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps a migration that a patch has run from running again in the next release, to which it was copied.

// checkBackports refuses such a migration, unless it is meant to run again. One that is left out keeps the outputs that it had in the patch.
func (p *planner) checkBackports() error {
	applied := p.Record.Applied
	if applied == nil || applied.Version.Release() == p.Release.Version {
		return nil
	}
	refusal := &Refusal{Cause: Repeated, Headline: fmt.Sprintf("%s has migrations that a patch has already run here", p.Release.Name)}
	var ids []steps.ID
	for i, item := range p.Items {
		step := item.Step
		s := p.Upgrade.Step(step.ID)
		if !runsOnce(step) || step.Common || s.Asked || s.Attempts > 0 {
			continue
		}
		switch earlier, found := p.sameInApplied(step); {
		case !found:
		case item.Fate == Skip && p.Record.CameInPatch(earlier):
			s.Inherit(earlier)
		case item.Fate != Run:
		case p.Record.CameInPatch(earlier):
			ids = append(ids, step.ID)
			text := fmt.Sprintf("%s is the same as %s", step.ID, qualify(applied.Version.Release(), earlier.ID))
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "has run", Text: text})
		case item.Why == "":
			p.Items[i].Why = fmt.Sprintf("%s has the same migration", applied.Version.Release())
		}
	}
	if ids == nil {
		return nil
	}
	refusal.Offers = []Offer{
		Advise("Leave them out on this cluster", p.skipping("a patch has run it", ids...)),
		Advise(`To mend the tree, give each "# step: from" with only the versions from before that patch`),
		Advise(`If one is meant to run again, give it "# step: every-upgrade"`),
	}
	return refusal
}

// sameInApplied finds a migration of the applied release that does the work of a step. One that came in a patch goes first.
func (p *planner) sameInApplied(step steps.Step) (same checkpoint.AppliedStep, found bool) {
	applied := p.Record.Applied
	folder := p.Tree.Known(applied.Version.Release())
	for _, s := range p.Record.SeenMigrations(applied.Version) {
		var inFolder steps.Step
		if folder != nil {
			inFolder, _ = folder.Step(s.ID)
		}
		// Without its file, only the record's digest tells. That covers inputs and values too.
		alike := s.Digest == step.Digest || (s.Own == step.Content() && step.Options.Inputs == nil)
		if inFolder.ID != "" {
			alike = !inFolder.Options.EveryUpgrade && sameWork(folder, inFolder, p.Release, step)
		}
		if !alike {
			continue
		}
		if p.Record.CameInPatch(s) {
			return s, true
		}
		if s.ID == step.ID {
			same = s
			found = true
		}
	}
	return same, found
}
