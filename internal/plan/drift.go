package plan

import (
	"cmp"
	"fmt"
	"maps"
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
		switch s, present := release.Step(k.ID); {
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
		text, reason := "after it was done", "accept the change"
		if step, _ := p.Release.Step(c.id); c.kind == edited && step.UsesValues() && step.OwnDigest() == p.recordedOwn(c.id) {
			text = "in the values or inputs that it uses, after it was done"
		} else if c.kind == inserted {
			text, reason = "but ordered before a step that is done", "run it out of order"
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

// otherCheckout refuses a tree that lacks unfinished steps, and may simply be an older one.
func (p *planner) otherCheckout(missing []checkpoint.Step, changes []change) *Refusal {
	refusal := &Refusal{
		Cause:    OtherCheckout,
		Headline: fmt.Sprintf("this tree lacks steps that the upgrade to %s has yet to finish, and may be an older one", p.Record.Upgrade.To),
		Evidence: p.sources(),
	}
	if p.Checkout.Relation == checkpoint.Older {
		refusal.Headline = fmt.Sprintf("this checkout is older than the one that began the upgrade to %s, and lacks steps that it has yet to finish", p.Record.Upgrade.To)
	}
	if p.Checkout.Relation == checkpoint.Incomplete {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "submodule", Text: "missing or behind; run git submodule update --init"})
	}
	var skip []Command
	for _, s := range missing {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "missing", Text: fmt.Sprintf("%s, %s", s.ID, s.State)})
		skip = append(skip, resolving(s.ID, MarkSkip, "leave it out"))
	}
	for _, c := range changes {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: string(c.kind), Text: string(c.id)})
	}
	refusal.Offers = []Offer{
		Advise("Run this again from the tree that listed them, or from a later one"),
		Advise("Only if they were removed on purpose", append(skip, p.then(Upgrade))...),
	}
	return refusal
}

// outdated lists the unfinished steps that an older checkout has in another form than the newer one that listed them.
func (p *planner) outdated() (ids []steps.ID) {
	if p.Checkout.Relation != checkpoint.Older || (p.Mode.movesTarget() && p.goesBack()) {
		return nil
	}
	for _, s := range p.Upgrade.Steps {
		if step, present := p.Release.Step(s.ID); present && !s.State.Settled() && !s.Asked && s.Digest != "" && s.Digest != step.Digest && !p.awaitsPrepare(s.ID) {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// refuseOutdated keeps an older checkout from finishing an upgrade without the fixes of the newer one.
func (p *planner) refuseOutdated(ids []steps.ID) error {
	refusal := &Refusal{
		Cause:    OtherCheckout,
		Headline: fmt.Sprintf("this checkout is older than the one that last ran the upgrade to %s, and its unfinished steps differ", p.Upgrade.To),
	}
	var redo []Command
	for _, id := range ids {
		if !p.Upgrade.Step(id).State.Settled() {
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "older", Text: string(id)})
			redo = append(redo, resolving(id, Redo, "run the older form"))
		}
	}
	if redo == nil {
		return nil
	}
	refusal.Evidence = append(p.sources(), refusal.Evidence...)
	refusal.Offers = []Offer{
		Advise("Run this again from the tree that listed them, or from a later one"),
		Advise("Only if you mean to take the change back", append(redo, p.then(Upgrade))...),
	}
	return refusal
}

func (p *planner) sources() []Fact {
	return []Fact{{Label: "listed", Text: "from " + p.Record.Upgrade.Source.String()}, {Label: "this is", Text: p.Checkout.Source.String()}}
}

// noteCheckout records where the steps were listed from, and warns of what differs from the last run and is not judged.
func (p *planner) noteCheckout() error {
	u, here := p.Upgrade, p.Checkout
	unlisted := func(s checkpoint.Step) bool {
		_, present := p.Release.Step(s.ID)
		return !present && !s.State.Settled()
	}
	if here.Relation == checkpoint.Older {
		p.warnf("this is %s, which is older than %s, from which the upgrade last ran", here.Source, u.Source)
	} else if !slices.ContainsFunc(u.Steps, unlisted) {
		u.NoteSource(here.Source)
	}
	// Prepare may be about to write those files again. The plan that follows it looks at them.
	if p.Mode.preparesFromTheStart() && u.OtherFiles != nil && u.Started {
		return nil
	}
	var changes []change
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(u.OtherFiles)), slices.Collect(maps.Keys(here.OtherFiles)))))) {
		switch was, now := u.OtherFiles[name], here.OtherFiles[name]; {
		case was == "":
			changes = append(changes, change{steps.ID(name), inserted})
		case now == "":
			changes = append(changes, change{steps.ID(name), removed})
		case was != now:
			changes = append(changes, change{steps.ID(name), edited})
		}
	}
	staysDone := slices.ContainsFunc(p.Items, func(item Item) bool {
		return item.Fate == Keep && (p.Mode != Continue || item.Step.ID.Stage() != steps.Prepare)
	})
	if len(changes) > 0 && u.OtherFiles != nil && staysDone {
		p.warnf(`since the last run, %s; done steps do not run again for that, so use resolve --redo on any that reads such a file, and name the file in its "inputs"`, summarize(changes))
	}
	u.NoteOtherFiles(here.OtherFiles)
	return nil
}
