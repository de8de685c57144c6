package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file compares the tree with the release that was applied from it.

// alreadyApplied is for a run whose target is the applied version. It is no success if the tree has changed since.
func (p *planner) alreadyApplied() (*Plan, error) {
	applied := p.Record.Applied
	if asked := p.Request.To; asked.Build != "" && applied.Build == "" {
		p.warnf("the record has no build metadata, so %s counts as applied; if the cluster runs another build, add --revision %s", asked.Name(), asked.Build)
	}
	p.Mode = AlreadyApplied
	p.Request.To = applied.Target
	if p.Release == nil || applied.StepsUnknown {
		return &p.Plan, nil
	}
	if err := CheckValuesFor(p.Record, p.Release); err != nil {
		return nil, err
	}
	changes := slices.DeleteFunc(changesSince(p.Record, p.Release, everyStep), func(c change) bool { return c.kind == unprepared })
	changes = append(changes, changesInNamed(applied, p.Checkout.Named, everyStep)...)
	if len(changes) == 0 {
		return &p.Plan, nil
	}
	again := Request{Verb: Upgrade, To: applied.Target, NoValues: p.Request.NoValues}
	if err := checkGivenValues(p.Record, p.Tree.Settings, again); err != nil {
		return nil, err
	}
	refusal := notTheApplied(applied, p.Release, changes, again)
	refusal.Headline = fmt.Sprintf("%s is applied, but the tree has changed since", applied)
	return nil, refusal
}

func everyStep(steps.ID, steps.Kind) bool { return true }

// changesInNamed lists the applied scripts that name a file which has changed.
func changesInNamed(applied *checkpoint.Applied, now map[checkpoint.Watched]steps.Digest, matters func(steps.ID, steps.Kind) bool) (changes []change) {
	for _, s := range applied.Steps {
		if names := checkpoint.ChangedFiles(s.Reads, now, false); names != nil && matters(s.ID, s.Kind) {
			changes = append(changes, change{id: s.ID, kind: edited, what: strings.Join(names, ", ") + ", which it names"})
		}
	}
	return changes
}

const aValue = "a value or an input that it uses"

// changesSince compares a release's folder with the steps that were applied from it.
func changesSince(r *checkpoint.Record, release *steps.Release, matters func(steps.ID, steps.Kind) bool) []change {
	var changes []change
	known := map[steps.ID]bool{}
	for _, k := range r.Applied.Steps {
		known[k.ID] = true
		s, present := release.Step(k.ID)
		before := r.Unprepared(k.ID)
		switch {
		case !matters(k.ID, cmp.Or(k.Kind, s.Kind)) || k.Digest == "" || s.Digest == k.Digest:
		case slices.Contains(before, s.Digest) || (slices.Contains(before, "") && s.Content() == k.Content()):
			changes = append(changes, change{id: k.ID, kind: unprepared})
		case k.Skipped && present && mayBeTurnedOn(k, s):
			changes = append(changes, change{id: k.ID, kind: edited, what: aValue})
		case k.Skipped && (isMigration(k.ID) || !present || s.Content() == k.Content()): // Else its new content may have it run.
		case !present && isMigration(k.ID): // Its work stays done, with or without its file.
		case !present:
			changes = append(changes, change{id: k.ID, kind: removed})
		case s.Content() != k.Content():
			changes = append(changes, change{id: k.ID, kind: edited})
		case k.ID.Stage() == steps.Prepare: // It may edit its own inputs.
		case !isMigration(k.ID) || !s.UsesValues(): // A migration never runs with later values.
			changes = append(changes, change{id: k.ID, kind: edited, what: aValue})
		}
	}
	for _, s := range release.Steps {
		if !known[s.ID] && matters(s.ID, s.Kind) && !r.Applied.KeptOf(release.Version).Has(s.ID) {
			changes = append(changes, change{id: s.ID, kind: inserted})
		}
	}
	return changes
}

// mayBeTurnedOn reports a step of apply/ that was skipped, and whose option "if" has other values now.
func mayBeTurnedOn(applied checkpoint.AppliedStep, s steps.Step) bool {
	return inApply(s.ID, s.Kind) && s.Content() == applied.Content() && (applied.Kind == steps.Off || s.DependsOnUpgrade())
}

// notTheApplied refuses a tree that differs from the applied one, and offers to ship it.
func notTheApplied(applied *checkpoint.Applied, release *steps.Release, changes []change, ship Request) *Refusal {
	ship.To = newRevision(applied, release)
	refusal := &Refusal{
		Cause:    Drift,
		Headline: fmt.Sprintf("these are not the steps that %s applied", applied),
		Evidence: factsOfChanges(changes),
		Offers:   []Offer{Advise("Check out the applied version's tree, or ship the change as a new revision", ship)},
	}
	if slices.ContainsFunc(changes, func(c change) bool { return c.kind == edited && isMigration(c.id) }) {
		refusal.Offers[0].Advice = "A migration that has run does not run again, so put its change in a new one. " + refusal.Offers[0].Advice
	}
	return refusal
}

func factsOfChanges(changes []change) (facts []Fact) {
	for _, c := range changes {
		text := string(c.id)
		if c.what != "" {
			text += ", in " + c.what
		}
		facts = append(facts, Fact{Label: string(c.kind), Text: text})
	}
	return facts
}

// newRevision is the applied version, at a revision that it has not had.
func newRevision(applied *checkpoint.Applied, release *steps.Release) version.Target {
	name := "tree-" + string(release.Digest())
	to := version.Target{Version: applied.Version, Build: applied.Build, Revision: name}
	for n := 2; to.Is(applied.Target) || slices.ContainsFunc(applied.Superseded, to.Is); n++ {
		to.Revision = fmt.Sprintf("%s-%d", name, n)
	}
	return to
}

// checkAppliedTree is for the commands that work on the applied release. It refuses unless the steps that matter are as they were applied.
func checkAppliedTree(in Input, to version.Target, again Command, matters func(steps.ID, steps.Kind) bool) error {
	r := in.Record
	if err := CheckApplied(r, to); err != nil {
		return err
	}
	if in.Release == nil {
		return Usagef("%s has no folder for %s, the applied release", in.Tree.Dir, r.Applied.Version.Release())
	}
	if err := CheckValuesFor(r, in.Release); err != nil {
		return err
	}
	// Of what prepare has written, only the steps count whose content is needed now.
	changes := slices.DeleteFunc(changesSince(r, in.Release, matters), func(c change) bool {
		step, _ := in.Release.Step(c.id)
		kind := r.Applied.Step(c.id).Kind
		needless := c.id.Stage() != steps.Apply || (kind == steps.Script && !step.Options.Verify) || step.Kind == steps.Helm
		return c.kind == unprepared && needless
	})
	if len(changes) == 0 {
		return nil
	}
	if i := slices.IndexFunc(changes, func(c change) bool { return c.kind == unprepared }); i >= 0 {
		advice := "Run this where prepare ran, or commit its edits"
		if in.Tree.Settings.Packed() != nil {
			advice = "A package cannot have them. Give --dir, with the folder that the upgrade has left, in place of --package"
		}
		return &Refusal{
			Cause:    Unprepared,
			Headline: fmt.Sprintf("this checkout lacks the edits that prepare made for %s", r.Applied),
			Evidence: []Fact{{Label: "unedited", Text: string(changes[i].id)}},
			Offers:   []Offer{Advise(advice)},
		}
	}
	if refusal := lacksValues(r, in.Tree.Settings, again); refusal != nil {
		return refusal
	}
	return notTheApplied(r.Applied, in.Release, changes, Request{Verb: Upgrade})
}
