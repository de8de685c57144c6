package plan

import (
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps a migration that a patch has run from running again in the next release, to which it was copied.

// checkBackports refuses such a migration, unless an option says that it is meant to run.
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
		if item.Fate != Run || !runsOnce(step) || step.Common || !step.Options.From.IsZero() || s.Asked || s.Attempts > 0 {
			continue
		}
		switch earlier, found := p.sameInApplied(step); {
		case !found:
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
		Advise(fmt.Sprintf(`To mend the tree, give each "# step: from" with the versions that lack it, such as "<%s"`, applied.Version)),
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
		if inFolder.Options.EveryUpgrade || (s.Content() != step.Content() && !inFolder.SameWork(step)) {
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
