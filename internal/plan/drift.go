package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/steps"
)

// This file refuses to go on with an upgrade whose done steps no longer stand for the tree, and says how to resolve them.

// change is a step in which the tree and the record differ.
type change struct {
	id   steps.ID
	kind changeKind
	// what has changed, if that is not the step's own content.
	what string
}

type changeKind string

const (
	edited   changeKind = "changed"
	removed  changeKind = "removed"
	inserted changeKind = "new"
	// stale is a step that has used an output which has changed.
	stale changeKind = "outdated"
	// unprepared is a step as it was before prepare wrote or edited it.
	unprepared changeKind = "unprepared"
)

func summarize(changes []change) string {
	const shown = 5
	var parts []string
	for _, c := range changes {
		parts = append(parts, fmt.Sprintf("%s is %s", c.id, c.kind))
	}
	return prose.List(parts, shown)
}

func drifted(recorded checkpoint.Step, now steps.Digest) bool {
	return recorded.State == checkpoint.Done && recorded.Digest != "" && recorded.Digest != now
}

// driftOf says how a step that stays done has changed, if it has.
func (p *planner) driftOf(recorded checkpoint.Step, step steps.Step) []change {
	switch files := checkpoint.ChangedFiles(recorded.Reads, p.Checkout.Named, p.Checkout.hasAllFiles(p.Upgrade)); {
	case drifted(recorded, step.Digest) && step.Kind == steps.Off:
		return []change{{id: step.ID, kind: edited, what: `its option "if", which turns it off now`}}
	case drifted(recorded, step.Digest) && step.UsesValues() && step.OwnDigest() == recorded.Own:
		return []change{{id: step.ID, kind: edited, what: "the values or inputs that it uses"}}
	case drifted(recorded, step.Digest):
		return []change{{id: step.ID, kind: edited}}
	case files != nil && !p.Mode.preparesFromTheStart(): // Prepare may be about to write them again.
		return []change{{id: step.ID, kind: edited, what: strings.Join(files, ", ") + ", which it names"}}
	}
	return nil
}

func staleOutputs(u *checkpoint.Upgrade) (changes []change) {
	for _, output := range u.StaleOutputs() {
		changes = append(changes, change{id: output.Step, kind: stale, what: "the output " + output.Key})
	}
	return changes
}

func (p *planner) drift(changes []change) *Refusal {
	refusal := p.refuseDrift(p.Record, changes)
	if p.Checkout.Relation == checkpoint.Older {
		refusal.Evidence = append(p.sources(), refusal.Evidence...)
		refusal.Offers = append([]Offer{Advise("This checkout is older. Run this again from the one that listed the steps, or from a later one")}, refusal.Offers...)
	}
	return refusal
}

// CheckOutputs follows a step. It refuses to go on if that has changed an output which a done step has used.
func (p *Plan) CheckOutputs(r *checkpoint.Record) error {
	if changes := staleOutputs(r.Upgrade); changes != nil {
		return p.refuseDrift(r, changes)
	}
	return nil
}

func (p *Plan) refuseDrift(r *checkpoint.Record, changes []change) *Refusal {
	slices.SortStableFunc(changes, func(a, b change) int { return a.id.Compare(b.id) })
	refusal := &Refusal{Cause: Drift, Headline: fmt.Sprintf("the tree no longer matches what has run for %s", r.Upgrade.To)}
	if !slices.ContainsFunc(changes, func(c change) bool { return c.kind != stale }) {
		refusal.Headline = "steps that are done have used outputs that have changed since"
	}
	for _, c := range changes {
		text := "after it was done"
		switch {
		case c.kind == inserted:
			text = "but ordered before a step that is done"
		case c.kind == stale:
			text = "which has used an earlier value of " + c.what
		case c.what != "":
			text = fmt.Sprintf("in %s, after it was done", c.what)
		}
		refusal.Evidence = append(refusal.Evidence, Fact{Label: string(c.kind), Text: fmt.Sprintf("%s, %s", c.id, text)})
	}
	refusal.Offers = p.driftOffers(r, changes)
	return refusal
}

// driftOffers first offers to run again what may be: then the upgrade ends as a clean run would. A migration has had its effect, so it is only offered second.
func (p *Plan) driftOffers(r *checkpoint.Record, changes []change) []Offer {
	var repeatable, repeatableByHand, others []steps.ID
	for _, c := range changes {
		step, _ := p.Release.Step(c.id)
		switch {
		case slices.Contains(repeatable, c.id) || slices.Contains(repeatableByHand, c.id):
		case c.kind == removed || c.kind == inserted:
			others = append(others, c.id)
		case !step.Options.Once && (!isMigration(step.Origin()) || c.kind == stale):
			repeatable = append(repeatable, c.id)
		default:
			repeatableByHand = append(repeatableByHand, c.id)
		}
	}
	offer := func(advice string, redo, accept []steps.ID) Offer {
		slices.SortFunc(redo, steps.ID.Compare)
		slices.SortFunc(accept, steps.ID.Compare)
		var commands []Command
		if len(redo) > 0 {
			commands = append(commands, ResolveRequest{IDs: redo, Choice: Redo, Reason: "run it again as it is now"})
		}
		if len(accept) > 0 {
			commands = append(commands, ResolveRequest{IDs: accept, Choice: Accept, Reason: "accept the change"})
		}
		return Advise(advice, append(commands, p.Request.followUp(r, Upgrade, p.Request.To))...)
	}
	const accepted = "done steps stay done, and new ones run"
	var offers []Offer
	if len(repeatable) > 0 {
		advice := "Take the change back, or run those steps again"
		if slices.ContainsFunc(repeatable, isMigration) {
			advice += ", if it is safe to do a migration's work twice"
		}
		offers = append(offers, offer(advice, repeatable, slices.Concat(repeatableByHand, others)))
		offers = append(offers, offer("Only if the change makes no difference, accept it: "+accepted, nil, slices.Concat(repeatable, repeatableByHand, others)))
	} else {
		offers = append(offers, offer("Take the change back, or accept it: "+accepted, nil, slices.Concat(repeatableByHand, others)))
	}
	if len(repeatableByHand) > 0 {
		offers = append(offers, offer("Only if it is safe to do their work twice, run them again", slices.Concat(repeatable, repeatableByHand), others))
	}
	return offers
}

// CheckObjects refuses to go on if the objects of done steps are not as those steps left them.
func (p *Plan) CheckObjects(r *checkpoint.Record, found []steps.Difference) error {
	const shown = 20
	if len(found) == 0 {
		return nil
	}
	refusal := &Refusal{Cause: Drift, Headline: fmt.Sprintf("the cluster no longer has what the done steps of %s have made", p.Request.To)}
	var changes []change
	var lines []string
	for _, d := range found {
		changes = append(changes, change{id: d.Step, kind: edited})
		lines = append(lines, fmt.Sprintf("%s: %s", d.Step, d))
	}
	refusal.Evidence = firstFacts("changed", lines, shown)
	refusal.Offers = p.driftOffers(r, changes)
	return refusal
}
