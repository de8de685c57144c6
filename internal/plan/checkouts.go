package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file judges a run from another checkout than the one that last ran the upgrade.

// otherCheckout refuses a tree that lacks unfinished steps, and may simply be an older one.
func (p *planner) otherCheckout(missing []checkpoint.Step, changes []change) *Refusal {
	refusal := &Refusal{
		Cause:    OtherCheckout,
		Headline: fmt.Sprintf("this tree lacks steps that the upgrade to %s has yet to finish, and may be an older one", p.Record.Upgrade.To),
		Evidence: p.sources(),
	}
	if p.Checkout.Relation == checkpoint.Older {
		refusal.Headline = fmt.Sprintf("this checkout is older than the one that began the upgrade to %s, and lacks steps that it has yet to finish",
			p.Record.Upgrade.To)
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
		step, present := p.Release.Step(s.ID)
		differs := present && s.Digest != "" && s.Digest != step.Digest
		if differs && !s.State.Settled() && !s.Asked && !p.awaitsPrepare(s.ID) {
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
	u := p.Upgrade
	here := p.Checkout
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
	changes := slices.DeleteFunc(changedFiles(u.OtherFiles, here.OtherFiles), func(c change) bool { return here.isNamed(string(c.id)) })
	staysDone := slices.ContainsFunc(p.Items, func(item Item) bool {
		return item.Fate == Keep && (p.Mode != Continue || item.Step.ID.Stage() != steps.Prepare)
	})
	if len(changes) > 0 && u.OtherFiles != nil && staysDone {
		p.warnf(`since the last run, %s; no done step names such a file. `+
			`If one reads it all the same, use resolve --redo on it, and name the file in its "inputs"`, summarize(changes))
	}
	u.NoteOtherFiles(here.OtherFiles)
	return nil
}

// hasAllFiles is false for another folder with the same commit, or with none. What that lacks was never part of a checkout, as a step has made it.
func (c Checkout) hasAllFiles(u *checkpoint.Upgrade) bool {
	return c.Source.SameFolder(u.Source) || !c.Source.SameContent(u.Source)
}

// isNamed reports a file of the tree that a done script names, and that is judged with that script.
func (c Checkout) isNamed(file string) bool {
	for watched, digest := range c.Named {
		_, name := watched.Split()
		if (name == file && digest != "") || (watched.IsFolder() && strings.HasPrefix(file, name)) {
			return true
		}
	}
	return false
}

func changedFiles(before, now map[string]steps.Digest) []change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(now))
	slices.Sort(names)
	var changes []change
	for _, name := range slices.Compact(names) {
		switch {
		case before[name] == "":
			changes = append(changes, change{id: steps.ID(name), kind: inserted})
		case now[name] == "":
			changes = append(changes, change{id: steps.ID(name), kind: removed})
		case before[name] != now[name]:
			changes = append(changes, change{id: steps.ID(name), kind: edited})
		}
	}
	return changes
}
