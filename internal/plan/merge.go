package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// repeats reports whether this run makes a done step pending again.
func (p *planner) repeats(s checkpoint.Step) bool {
	step, _ := p.Release.Step(s.ID)
	if s.State != checkpoint.Done || s.Once || step.Options.Once {
		return false
	}
	if s.ID.Stage() == steps.Prepare {
		return p.Mode.preparesFromTheStart() && !s.ByHand
	}
	verifies := step.Options.Verify || (s.Verify && step.ID == "")
	return s.ID.Stage() == steps.Apply && (p.Mode.movesTarget() || (verifies && !s.ByHand))
}

// repeatOverridden makes a done action pending again if a step before it is to apply its objects, which may take the action back.
// It reports whether there was one.
func (p *planner) repeatOverridden() bool {
	overridden := false
	for _, item := range p.Items {
		step := item.Step
		s := p.Upgrade.Step(step.ID)
		switch {
		case step.ID.Stage() != steps.Apply || step.Options.Verify || step.UndoneBy != "":
		case step.Kind.AppliesObjects():
			overridden = overridden || item.Fate == Run
		case !overridden || step.Kind != steps.Actions || s.Once || step.InPair():
		case s.SettledBy() == checkpoint.Ran:
			s.Reopen()
			return true
		default:
			s.NoteParts(nil) // One that has stopped starts from its first action.
		}
	}
	return false
}

// merge joins the release's steps with the upgrade's checkpoints.
func (p *planner) merge() error {
	if err := p.findSkips(); err != nil {
		return err
	}
	u := p.Upgrade
	if err := p.checkConditions(); err != nil {
		return err
	}
	seen := map[steps.ID]checkpoint.AppliedStep{}
	for _, s := range p.Record.SeenMigrations(u.To.Version) {
		seen[s.ID] = s
	}
	p.followRenames(seen)
	if err := p.followPairs(); err != nil {
		return err
	}
	lastDone := p.reopenRepeated()
	changes, missing := p.handleVanished()
	outdated := p.outdated()

	for _, step := range p.Release.Steps {
		recorded := u.Step(step.ID)
		if p.awaitsPrepare(step.ID) && recorded != nil && recorded.State == checkpoint.Done {
			p.Items = append(p.Items, Item{Step: step, Fate: Keep})
			continue
		}
		isNew := recorded == nil || recorded.State == checkpoint.Skipped
		if recorded != nil {
			changes = append(changes, p.driftOf(*recorded, step)...)
		}
		item := p.place(step, u.Track(step), seen)
		repeatable := (p.Mode.preparesFromTheStart() || p.Mode == Continue) && step.ID.Stage() == steps.Prepare
		outOfOrder := lastDone != "" && step.ID.Compare(lastDone) < 0 && !step.Options.Verify
		if item.Fate == Run && isNew && outOfOrder && !repeatable && !p.awaitsPrepare(step.ID) {
			changes = append(changes, change{id: step.ID, kind: inserted})
		}
		p.Items = append(p.Items, item)
	}
	warned := len(p.Warnings)
	for p.mendPairs() || p.repeatOverridden() {
		for i, item := range p.Items {
			if item.Fate != Keep || u.Step(item.Step.ID).State != checkpoint.Done {
				p.Items[i] = p.place(item.Step, u.Step(item.Step.ID), seen)
			}
		}
		p.Warnings = p.Warnings[:warned] // The first placing has given them all.
	}

	slices.SortStableFunc(p.Items, func(a, b Item) int { return p.Release.CompareTurns(a.Step.ID, b.Step.ID) })
	changes = append(changes, staleOutputs(u)...)

	switch waiting := u.AwaitingResolve(); {
	case len(missing) > 0:
		return p.otherCheckout(missing, changes)
	case len(changes) > 0:
		return p.drift(changes)
	case len(waiting) > 0:
		return p.needsResolve(waiting)
	}
	return cmp.Or(p.refuseOutdated(outdated), p.refuseShifted(seen))
}

// reopenRepeated makes pending the done steps that this run repeats. It returns the last step that stays done.
func (p *planner) reopenRepeated() (lastDone steps.ID) {
	u := p.Upgrade
	// A step that would have been repeated is free to have gone, unless its outputs have to stand.
	u.Forget(func(s checkpoint.Step) bool {
		_, present := p.Release.Step(s.ID)
		return !present && p.repeats(s) && !p.outputsStand(s) && !p.awaitsPrepare(s.ID)
	})
	for i := range u.Steps {
		s := &u.Steps[i]
		_, present := p.Release.Step(s.ID)
		switch {
		case p.repeats(*s) && !present && p.outputsStand(*s):
			s.Vanish()
		case p.repeats(*s):
			s.Reopen()
		case s.State == checkpoint.Done && !s.Verify:
			lastDone = s.ID
		}
	}
	return lastDone
}

func (p *planner) outputsStand(s checkpoint.Step) bool {
	return p.Upgrade.Started && s.ID.Stage() == steps.Prepare && len(s.Outputs) > 0
}

// awaitsPrepare reports whether prepare wrote or edited a step, and is about to do so again. Until it has, the step cannot be judged.
func (p *planner) awaitsPrepare(id steps.ID) bool {
	_, written := p.Upgrade.Edits[checkpoint.AStep.Watch(string(id))]
	return written && p.Mode.preparesFromTheStart() && id.Stage() != steps.Prepare
}

// handleVanished deals with the steps that the record has and the tree lacks. It skips an unfinished one
// only where its removal is plainly meant, and else returns it as missing.
func (p *planner) handleVanished() (changes []change, missing []checkpoint.Step) {
	relation := p.Checkout.Relation
	meant := relation == checkpoint.SameOrLater || (p.Mode.movesTarget() && relation == checkpoint.Unrelated && !p.goesBack())
	for i := range p.Upgrade.Steps {
		s := &p.Upgrade.Steps[i]
		switch _, present := p.Release.Step(s.ID); {
		case present || s.NeedsResolve() || p.awaitsPrepare(s.ID):
		case drifted(*s, ""):
			changes = append(changes, change{id: s.ID, kind: removed})
		case s.State.Settled():
			s.Vanish()
		case meant:
			was := s.State
			s.Vanish()
			p.warnf("%s was %s and is %s, so it is skipped", s.ID, was, s.Detail)
			p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventSkipped, Step: s.ID, Detail: s.Detail})
		default:
			missing = append(missing, *s)
		}
	}
	return changes, missing
}

// goesBack reports whether the target moves to one that the upgrade had left behind.
func (p *planner) goesBack() bool {
	return p.Record.Upgrade != nil && slices.ContainsFunc(p.Record.Upgrade.Superseded, p.Request.To.Is)
}

func (p *planner) needsResolve(waiting []checkpoint.Step) *Refusal {
	refusal := &Refusal{Cause: NeedsResolve, Evidence: Standing(p.Record), Offers: resolveOffers(waiting, p.then(Upgrade))}
	switch first := waiting[0]; first.Doubt {
	case checkpoint.BadOutputs:
		refusal.Headline = fmt.Sprintf("%s has run, but its outputs could not be kept", first.ID)
	case checkpoint.RecordReplaced:
		refusal.Headline = "the record was replaced during a run, so it cannot tell what that run's steps have left"
	default:
		refusal.Headline = fmt.Sprintf("%s did not finish, and is marked as unsafe to repeat", first.ID)
	}
	return refusal
}

// findSkips checks the ids of --skip, and spells them as the tree does.
func (p *planner) findSkips() error {
	p.Request.Skip = slices.Clone(p.Request.Skip)
	for i, typed := range p.Request.Skip {
		if _, _, earlier := p.ofEarlierRelease(typed); earlier {
			continue
		}
		id, err := p.findOwnStep(typed)
		if err != nil {
			return err
		}
		p.Request.Skip[i] = id
	}
	return nil
}

// findStep finds the step that a person named. Spaces around an id are easily lost or gained on the way here.
func findStep(typed steps.ID, known []steps.ID) (steps.ID, error) {
	if slices.Contains(known, typed) {
		return typed, nil
	}
	for _, id := range known {
		if strings.TrimSpace(string(id)) == strings.TrimSpace(string(typed)) {
			return id, nil
		}
	}
	candidates := slices.Compact(slices.SortedFunc(slices.Values(known), steps.ID.Compare))
	return "", Usagef("there is no step %q%s", typed, steps.Suggest(typed, candidates))
}

// place decides one step's fate, and brings its checkpoint in line. Earlier steps have been placed.
func (p *planner) place(step steps.Step, s *checkpoint.Step, seen map[steps.ID]checkpoint.AppliedStep) Item {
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
	case step.Kind == steps.Off: // It has nothing that a person could ask for.
	case s.Asked && step.UndoneBy != "":
		return Item{Step: step, Fate: Run, Why: "in effect until " + string(step.UndoneBy)}
	case s.Asked:
		return Item{Step: step, Fate: Run, Why: "asked for with step resolve"}
	}

	earlier, wasSeen := seen[s.OriginalID()]
	if !wasSeen {
		earlier, wasSeen = seen[s.ID]
	}
	wasSeen = wasSeen && !step.Options.EveryUpgrade && step.Options.Undoes == ""
	if wasSeen && earlier.Digest != "" && earlier.Digest != step.Digest && !onlyTurned(earlier, step) {
		p.warnf("%s has been edited since %s, but a migration runs only once for a release; to ship the change, add a new migration",
			s.ID, cmp.Or(p.keptBy(step.ID).String(), p.Upgrade.From.String()))
	}
	applies, why := p.condition(step, wasSeen)
	switch {
	case s.NeedsResolve():
	case !applies:
		s.Skip(why)
		if wasSeen {
			s.Inherit(earlier)
		}
		return Item{Step: step, Fate: Skip, Why: why}
	case s.State == checkpoint.Skipped:
		s.Unskip()
	case s.State.Stopped():
		why = fmt.Sprintf("%s before: %s", s.State, s.Detail)
	}
	return Item{Step: step, Fate: Run, Why: why}
}
