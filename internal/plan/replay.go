package plan

import (
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file judges what a repeated prepare has left.

// LacksEdits reports whether the next run here would see that this checkout lacks the edits of an upgrade's prepare.
func LacksEdits(here Checkout, w steps.Workspace, u *checkpoint.Upgrade) bool {
	return len(here.unedited(u, w))+len(here.Recommitted) > 0
}

// CheckReplay refuses a workspace that still lacks the earlier prepare's edits after a replay
// that left steps out, as it does those that are "once" or were done by hand.
func (p *Plan) CheckReplay(after Input, earlier *checkpoint.Upgrade) error {
	if p.Mode != Replay {
		return nil
	}
	var redo []Command
	for _, item := range p.Items {
		if item.Fate == Keep && item.Step.ID.Stage() == steps.Prepare {
			redo = append(redo, resolving(item.Step.ID, Redo, "make its edits in this checkout"))
		}
	}
	if names := after.Checkout.unedited(earlier, after.Workspace); len(names) > 0 && len(redo) > 0 {
		redo = append(redo, p.Request.followUp(after.Record, Upgrade, p.Request.To))
		return lacksEdits(earlier, names, Advise("Bring those edits here, or run the steps that are not repeated unasked", redo...))
	}
	return nil
}

// CheckRewritten refuses the unfinished steps that prepare first wrote before the cluster was changed, and has now
// written differently or not at all: they may describe the changed cluster. Only an apply step may differ, and only
// when the target or the commit does. The edits are those of this pass.
func (p *Plan) CheckRewritten(after Input, earlier *checkpoint.Upgrade, edits map[checkpoint.Watched]checkpoint.Edit) ([]steps.ID, error) {
	if earlier == nil || !earlier.Started {
		return nil, nil
	}
	fixed := p.Mode.movesTarget() || !after.Checkout.Source.SameContent(earlier.Source)
	refusal := &Refusal{Cause: Drift, Headline: "prepare ran again on a cluster that has changed, and no longer writes the steps that it wrote before"}
	var ids []steps.ID
	var resolve []Command
	for _, s := range p.Upgrade.Steps {
		name := checkpoint.AStep.Watch(string(s.ID))
		first := earlier.Edits[name]
		step, present := after.Release.Step(s.ID)
		_, rewritten := edits[name]
		switch {
		case s.State.Settled() || s.ID.Stage() == steps.Prepare || !slices.Contains(first.Before, "") || step.Digest == first.After:
		case fixed && !isMigration(s.ID):
		case !present:
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "missing", Text: string(s.ID)})
			ids = append(ids, s.ID)
			resolve = append(resolve, resolving(s.ID, MarkSkip, "leave it out"))
		case rewritten && !s.Asked:
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "changed", Text: string(s.ID)})
			ids = append(ids, s.ID)
			resolve = append(resolve, resolving(s.ID, Redo, "run it as prepare writes it now"))
		}
	}
	if ids == nil {
		return nil, nil
	}
	refusal.Offers = []Offer{
		Advise("Resume where prepare first ran, or put the right content in those files here. " +
			"To carry a value such as a replica count safely, make it an output"),
		Advise("Only if they are right as they are now", append(resolve, p.Request.followUp(after.Record, Upgrade, p.Request.To))...),
	}
	return ids, refusal
}
