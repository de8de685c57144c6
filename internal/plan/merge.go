package plan

import (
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
func changesSince(applied *checkpoint.Applied, release *steps.Release, matters func(steps.ID) bool) []change {
	var changes []change
	known := map[steps.ID]bool{}
	for _, k := range applied.Steps {
		known[k.ID] = true
		switch s, present := release.Step(k.ID); {
		case !matters(k.ID) || k.Skipped || k.Digest == "":
		case !present:
			changes = append(changes, change{k.ID, removed})
		case s.Digest != k.Digest:
			changes = append(changes, change{k.ID, edited})
		}
	}
	for _, s := range release.Steps {
		if !known[s.ID] && matters(s.ID) {
			changes = append(changes, change{s.ID, inserted})
		}
	}
	return changes
}

func prepareChanged(u *checkpoint.Upgrade, release *steps.Release) bool {
	for _, s := range release.Steps {
		if s.ID.Stage() == steps.Prepare && u.Step(s.ID) == nil {
			return true
		}
	}
	return slices.ContainsFunc(u.Steps, func(recorded checkpoint.Step) bool {
		s, _ := release.Step(recorded.ID)
		return recorded.ID.Stage() == steps.Prepare && drifted(recorded, s.Digest)
	})
}

func drifted(recorded checkpoint.Step, now steps.Digest) bool {
	return recorded.State == checkpoint.Done && recorded.Digest != "" && recorded.Digest != now
}

// repeats reports whether this run makes a done step pending again.
func (p *planner) repeats(s checkpoint.Step) bool {
	if step, _ := p.Release.Step(s.ID); s.State != checkpoint.Done || s.Once || step.Options.Once {
		return false
	}
	if s.ID.Stage() == steps.Prepare {
		return p.reprepare && !s.ByHand
	}
	return s.ID.Stage() == steps.Apply && p.moved
}

// merge joins the release's steps with the upgrade's checkpoints.
func (p *planner) merge() error {
	if err := p.checkSkips(); err != nil {
		return err
	}
	u := p.Upgrade
	// A step that would have been repeated is free to have gone.
	u.Steps = slices.DeleteFunc(u.Steps, func(s checkpoint.Step) bool {
		_, present := p.Release.Step(s.ID)
		return !present && p.repeats(s)
	})
	var lastDone steps.ID
	for i := range u.Steps {
		s := &u.Steps[i]
		if p.repeats(*s) {
			s.Reopen()
		}
		if s.State == checkpoint.Done {
			lastDone = s.ID
		}
	}
	before := u.Clone()
	changes, unsafe := p.keepVanished(before)

	seen := p.seen()
	for _, step := range p.Release.Steps {
		s := checkpoint.Step{ID: step.ID, State: checkpoint.Pending}
		recorded := before.Step(step.ID)
		if recorded != nil {
			s = *recorded
		}
		if drifted(s, step.Digest) {
			changes = append(changes, change{s.ID, edited})
		}
		// The attempt that stopped ran as "once", whatever the file says now.
		s.Digest, s.Once = step.Digest, step.Options.Once || (s.Once && s.State.Stopped())
		item := p.place(step, &s, seen)
		if s.Once && s.State.Stopped() {
			unsafe = append(unsafe, s.ID)
		}
		fresh := recorded == nil || recorded.State == checkpoint.Skipped
		repeatable := p.reprepare && s.ID.Stage() == steps.Prepare
		if item.Fate == Run && fresh && !repeatable && lastDone != "" && s.ID.Compare(lastDone) < 0 {
			changes = append(changes, change{s.ID, inserted})
		}
		u.Put(s)
		p.Items = append(p.Items, item)
	}

	if len(changes) > 0 {
		return p.drift(changes)
	}
	if len(unsafe) > 0 {
		return &Refusal{
			Cause:    NeedsResolve,
			Headline: fmt.Sprintf("%s did not finish, and is marked as unsafe to repeat", unsafe[0]),
			Evidence: Standing(p.record),
			Ways:     settleOnce(unsafe[0], toward(Upgrade, p.To)),
		}
	}
	return nil
}

// keepVanished starts the upgrade's new list of steps with those that the tree has lost but the record must keep.
func (p *planner) keepVanished(before *checkpoint.Upgrade) (changes []change, unsafe []steps.ID) {
	p.Upgrade.Steps = make([]checkpoint.Step, 0, len(p.Release.Steps))
	for _, s := range before.Steps {
		switch _, present := p.Release.Step(s.ID); {
		case present:
		case drifted(s, ""):
			changes = append(changes, change{s.ID, removed})
		case s.Once && s.State.Stopped():
			unsafe = append(unsafe, s.ID)
		case s.State == checkpoint.Done || s.ByHand:
			s.Digest = ""
			p.Upgrade.Put(s)
		default:
			const gone = "no longer in the tree"
			if s.State != checkpoint.Skipped {
				p.warnf("%s was %s and is %s, so it is skipped", s.ID, s.State, gone)
				p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventSkipped, Step: s.ID, Detail: gone})
			}
			p.Upgrade.Put(checkpoint.Step{ID: s.ID, State: checkpoint.Skipped, Detail: gone, Attempts: s.Attempts, Round: s.Round})
		}
	}
	return changes, unsafe
}

func (p *planner) seen() map[steps.ID]bool {
	seen := map[steps.ID]bool{}
	if p.patches() {
		for _, known := range p.record.Applied.Steps {
			seen[known.ID] = isMigration(known.ID)
		}
	}
	return seen
}

func (p *planner) checkSkips() error {
	for _, id := range p.request.Skip {
		if _, found := p.Release.Step(id); !found {
			return unknownStep(id, p.Release.IDs())
		}
	}
	return nil
}

func unknownStep(id steps.ID, known []steps.ID) error {
	if len(known) == 0 {
		return Usagef("there is no step %q", id)
	}
	return Usagef("there is no step %q; did you mean %q?", id, steps.Nearest(id, known))
}

// place decides one step's fate, and brings its checkpoint in line. Earlier steps are already in p.Upgrade.
func (p *planner) place(step steps.Step, s *checkpoint.Step, seen map[steps.ID]bool) Item {
	optedOut := slices.Contains(p.request.Skip, step.ID)
	switch {
	case s.State == checkpoint.Done:
		if optedOut {
			p.warnf("%s is already done, so --skip does not apply to it", s.ID)
		}
		return Item{Step: step, Fate: Keep}
	case s.State == checkpoint.Skipped && s.ByHand:
		return Item{Step: step, Fate: Skip, Why: s.Detail}
	case optedOut:
		s.SetByHand(checkpoint.Skipped, p.request.Reason)
		p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventSkipped, Step: s.ID, Reason: p.request.Reason})
		return Item{Step: step, Fate: Skip, Why: s.Detail}
	case s.Asked:
		return Item{Step: step, Fate: Run, Why: "asked for with step resolve"}
	}

	applies, why := p.condition(step, seen)
	switch {
	case s.Once && s.State.Stopped():
	case !applies:
		s.State, s.Detail, s.Exit, s.Stamp = checkpoint.Skipped, checkpoint.Brief(why), 0, nil
		return Item{Step: step, Fate: Skip, Why: why}
	case s.State == checkpoint.Skipped:
		s.State, s.Detail = checkpoint.Pending, ""
	case s.State.Stopped():
		why = fmt.Sprintf("%s before: %s", s.State, s.Detail)
	}
	return Item{Step: step, Fate: Run, Why: why}
}

// condition says whether a step applies to this upgrade, and why.
func (p *planner) condition(step steps.Step, seen map[steps.ID]bool) (applies bool, why string) {
	from, o := p.Upgrade.From.Version, step.Options
	switch {
	case from.IsZero() && isMigration(step.ID):
		return false, "an installation runs no migrations"
	case seen[step.ID]:
		return false, fmt.Sprintf("already seen in %s", from)
	case o.From.IsZero():
	case from.IsZero():
		return false, fmt.Sprintf("only from %s, and this is an installation", o.From)
	case !o.From.Contains(from):
		return false, fmt.Sprintf("only from %s, and this leaves %s", o.From, from)
	default:
		why = fmt.Sprintf("%s is in %s", from, o.From)
	}
	switch {
	case o.IfRan == "":
		return true, why
	case p.Upgrade.Step(o.IfRan).State == checkpoint.Skipped:
		return false, fmt.Sprintf("only if %s ran, and that is skipped", o.IfRan)
	}
	return true, fmt.Sprintf("follows %s", o.IfRan)
}

func (p *planner) drift(changes []change) *Refusal {
	slices.SortFunc(changes, func(a, b change) int { return a.id.Compare(b.id) })
	refusal := &Refusal{Cause: Drift, Headline: fmt.Sprintf("the tree no longer matches what has run for %s", p.record.Upgrade.To)}
	var accept []Command
	for _, c := range changes {
		text, reason := "after it was done", "the change needs no rerun"
		if c.kind == inserted {
			text, reason = "but ordered before a step that is done", "safe to run out of order"
		}
		refusal.Evidence = append(refusal.Evidence, Fact{Label: string(c.kind), Text: fmt.Sprintf("%s, %s", c.id, text)})
		accept = append(accept, resolving(c.id, Accept, reason))
	}
	refusal.Ways = []Way{
		way("Restore the tree, or accept it as it is (done steps stay done, new ones run)", append(accept, toward(Upgrade, p.To))...),
		way("In place of --accept, --redo runs a step again, --done records it as done, and --skip leaves it out"),
	}
	return refusal
}
