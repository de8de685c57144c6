package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// repeats reports whether this run makes a done step pending again.
func (p *planner) repeats(s checkpoint.Step) bool {
	if step, _ := p.Release.Step(s.ID); s.State != checkpoint.Done || s.Once || step.Options.Once {
		return false
	}
	if s.ID.Stage() == steps.Prepare {
		return p.Mode.preparesFromTheStart() && !s.ByHand
	}
	return s.ID.Stage() == steps.Apply && p.Mode.movesTarget()
}

// merge joins the release's steps with the upgrade's checkpoints.
func (p *planner) merge() error {
	if err := p.checkSkips(); err != nil {
		return err
	}
	u := p.Upgrade
	// A step that would have been repeated is free to have gone.
	u.Forget(func(s checkpoint.Step) bool {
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
	changes, unsafe := p.settleVanished()

	seen := map[steps.ID]bool{}
	for _, s := range p.Record.SeenMigrations(u.To.Version) {
		seen[s.ID] = true
	}
	for _, step := range p.Release.Steps {
		recorded := u.Step(step.ID)
		isNew := recorded == nil || recorded.State == checkpoint.Skipped
		if recorded != nil && drifted(*recorded, step.Digest) {
			changes = append(changes, change{step.ID, edited})
		}
		s := u.Track(step)
		item := p.place(step, s, seen)
		if s.NeedsResolve() {
			unsafe = append(unsafe, s.ID)
		}
		repeatable := p.Mode.preparesFromTheStart() && s.ID.Stage() == steps.Prepare
		if item.Fate == Run && isNew && !repeatable && lastDone != "" && s.ID.Compare(lastDone) < 0 {
			changes = append(changes, change{s.ID, inserted})
		}
		p.Items = append(p.Items, item)
	}

	if len(changes) > 0 {
		return p.drift(changes)
	}
	if len(unsafe) > 0 {
		return &Refusal{
			Cause:    NeedsResolve,
			Headline: fmt.Sprintf("%s did not finish, and is marked as unsafe to repeat", unsafe[0]),
			Evidence: Standing(p.Record),
			Offers:   settleOnce(unsafe[0], p.then(Upgrade)),
		}
	}
	return nil
}

// settleVanished deals with the steps that the record has and the tree has lost.
func (p *planner) settleVanished() (changes []change, unsafe []steps.ID) {
	for i := range p.Upgrade.Steps {
		s := &p.Upgrade.Steps[i]
		switch _, present := p.Release.Step(s.ID); {
		case present:
		case drifted(*s, ""):
			changes = append(changes, change{s.ID, removed})
		case s.NeedsResolve():
			unsafe = append(unsafe, s.ID)
		default:
			was := s.State
			if s.Vanish(); !was.Settled() {
				p.warnf("%s was %s and is %s, so it is skipped", s.ID, was, s.Detail)
				p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventSkipped, Step: s.ID, Detail: s.Detail})
			}
		}
	}
	return changes, unsafe
}

func (p *planner) checkSkips() error {
	for _, id := range p.Request.Skip {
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

// place decides one step's fate, and brings its checkpoint in line. Earlier steps have been placed.
func (p *planner) place(step steps.Step, s *checkpoint.Step, seen map[steps.ID]bool) Item {
	optedOut := slices.Contains(p.Request.Skip, step.ID)
	switch {
	case s.State == checkpoint.Done:
		if optedOut {
			p.warnf("%s is already done, so --skip does not apply to it", s.ID)
		}
		return Item{Step: step, Fate: Keep}
	case s.State == checkpoint.Skipped && s.ByHand:
		return Item{Step: step, Fate: Skip, Why: s.Detail}
	case optedOut:
		s.Waive(checkpoint.Skipped, p.Request.Reason, nil)
		p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventSkipped, Step: s.ID, Reason: p.Request.Reason})
		return Item{Step: step, Fate: Skip, Why: s.Detail}
	case s.Asked:
		return Item{Step: step, Fate: Run, Why: "asked for with step resolve"}
	}

	applies, why := p.condition(step, seen)
	switch {
	case s.NeedsResolve():
	case !applies:
		s.Skip(why)
		return Item{Step: step, Fate: Skip, Why: why}
	case s.State == checkpoint.Skipped:
		s.Unskip()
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
