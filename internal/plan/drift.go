package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// change is a step in which the tree and the record differ.
type change struct {
	id   steps.ID
	kind changeKind
}

type changeKind string

const (
	edited   changeKind = "changed"
	removed  changeKind = "removed"
	inserted changeKind = "new"
)

func summarize(changes []change) string {
	const shown = 5
	var parts []string
	for _, c := range changes[:min(len(changes), shown)] {
		parts = append(parts, fmt.Sprintf("%s is %s", c.id, c.kind))
	}
	if len(changes) > shown {
		parts = append(parts, fmt.Sprintf("and %d more", len(changes)-shown))
	}
	return strings.Join(parts, ", ")
}

// changesSince compares a release's folder with the steps that were applied from it.
func changesSince(applied *checkpoint.Applied, release *steps.Release, matters func(steps.ID, steps.Kind) bool) []change {
	var changes []change
	known := map[steps.ID]bool{}
	for _, k := range applied.Steps {
		known[k.ID] = true
		s, present := release.Step(k.ID)
		switch {
		case !matters(k.ID, cmp.Or(k.Kind, s.Kind)) || k.Skipped || k.Digest == "":
		case !present:
			changes = append(changes, change{k.ID, removed})
		case s.Digest != k.Digest:
			changes = append(changes, change{k.ID, edited})
		}
	}
	for _, s := range release.Steps {
		if !known[s.ID] && matters(s.ID, s.Kind) {
			changes = append(changes, change{s.ID, inserted})
		}
	}
	return changes
}

func drifted(recorded checkpoint.Step, now steps.Digest) bool {
	return recorded.State == checkpoint.Done && recorded.Digest != "" && recorded.Digest != now
}

func (p *planner) drift(changes []change) *Refusal {
	slices.SortFunc(changes, func(a, b change) int { return a.id.Compare(b.id) })
	refusal := &Refusal{Cause: Drift, Headline: fmt.Sprintf("the tree no longer matches what has run for %s", p.Record.Upgrade.To)}
	var accept []Command
	for _, c := range changes {
		text := "after it was done"
		reason := "accept the change"
		step, _ := p.Release.Step(c.id)
		if c.kind == edited && step.UsesValues() && step.OwnDigest() == p.recordedOwn(c.id) {
			text = "in the values or inputs that it uses, after it was done"
		} else if c.kind == inserted {
			text = "but ordered before a step that is done"
			reason = "run it out of order"
		}
		refusal.Evidence = append(refusal.Evidence, Fact{Label: string(c.kind), Text: fmt.Sprintf("%s, %s", c.id, text)})
		accept = append(accept, resolving(c.id, Accept, reason))
	}
	refusal.Offers = []Offer{
		Advise("Restore the tree, or accept it as it is (done steps stay done, new ones run)", append(accept, p.then(Upgrade))...),
		Advise("In place of --accept, --redo runs a step again, --done records it as done, and --skip leaves it out"),
	}
	return refusal
}

func (p *planner) recordedOwn(id steps.ID) steps.Digest {
	if recorded := p.Record.Upgrade.Step(id); recorded != nil {
		return recorded.Own
	}
	return ""
}
