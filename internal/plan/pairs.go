package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps the promise of a pair: no step between its two runs unless the first is wholly in effect.

// followPairs has the recorded effects undone by the steps that the tree names now.
func (p *planner) followPairs() error {
	u := p.Upgrade
	for _, id := range u.InEffect() {
		first, _ := p.Release.Step(id)
		u.PairEffect(id, first.UndoneBy)
		undo := u.Effect(id).Undo
		if _, present := p.Release.Step(undo); !present && !p.awaitsPrepare(undo) {
			return lacksUndo(p.Record, *u.Effect(id))
		}
	}
	return nil
}

func lacksUndo(r *checkpoint.Record, e checkpoint.Effect) *Refusal {
	return &Refusal{
		Cause:    InEffect,
		Headline: fmt.Sprintf("%s is in effect, and this tree lacks %s, which undoes it", e.Step, e.Undo),
		Evidence: Standing(r),
		Offers: []Offer{
			Advise("Run this again from a tree that has it"),
			Advise("Or, once you have undone it by hand", resolving(e.Undo, MarkDone, "undone by hand")),
		},
	}
}

// mendPairs makes one change that the pairs ask for, given the steps' fates.
// It reports whether there was any, as the fates then have to be found again.
func (p *planner) mendPairs() bool {
	u := p.Upgrade
	for _, e := range slices.Backward(u.Effects) {
		switch undo := u.Step(e.Undo); {
		case undo == nil:
		case undo.State == checkpoint.Skipped && undo.ByHand:
			u.Leave(e.Undo)
			return true
		case undo.State == checkpoint.Done:
			undo.Reopen()
			return true
		case p.finishesUndoFirst(e) && u.RollsBack(): // It may never succeed with the abandoned version's objects.
			u.EnterAgain(e)
			return true
		case p.finishesUndoFirst(e):
			step, _ := p.Release.Step(e.Undo)
			recorded := p.Record.Upgrade.Effects[len(u.Effects)-1] // The record may have it under an older name.
			p.undos = append(p.undos, undoing(step, recorded.Step))
			u.ForeseeUndo(e)
			return true
		}
	}
	for _, step := range p.Release.Steps {
		first := u.Step(step.ID)
		second := u.Step(step.UndoneBy)
		needsPair := func(id steps.ID) bool { return isMigration(id) || first.Attempts > 0 }
		switch {
		case second == nil || (second.State == checkpoint.Skipped && second.ByHand) || u.Effect(step.ID) != nil:
		case first.State == checkpoint.Done && p.runsBetween(step.ID, step.UndoneBy, nil):
			first.Reopen()
			return true
		case first.State == checkpoint.Skipped && !first.ByHand && p.onlySeen(step) && p.runsBetween(step.ID, step.UndoneBy, needsPair):
			first.Redo() // A patch has put a new migration between them, and needs the pair from then on.
			return true
		case second.State == checkpoint.Done && p.runs(step.ID):
			second.Reopen()
			return true
		}
	}
	return false
}

// finishesUndoFirst reports whether the newest effect is half undone, while this run is about to work inside its pair.
func (p *planner) finishesUndoFirst(e checkpoint.Effect) bool {
	newest := p.Upgrade.Effects[len(p.Upgrade.Effects)-1]
	if !e.Begun || e.Step != newest.Step || p.awaitsPrepare(e.Undo) || p.Request.Verb == Prepare {
		return false
	}
	return p.runsBetween(e.Step, e.Undo, nil) || p.runs(e.Step)
}

// warnOfLoneSteps names the first steps of pairs that will stay as they are.
func (p *planner) warnOfLoneSteps() {
	for _, step := range p.Steps(Run, Later) {
		if undo := p.Upgrade.Step(step.UndoneBy); undo != nil && undo.State == checkpoint.Skipped {
			p.warnf("nothing will undo %s, as %s is skipped", step.ID, undo.ID)
		}
	}
}

func (p *planner) runs(id steps.ID) bool {
	return slices.ContainsFunc(p.Items, func(item Item) bool { return item.Step.ID == id && item.Fate == Run })
}

// runsBetween reports whether a step between two others is to run. With counts, only some steps count.
func (p *planner) runsBetween(first, second steps.ID, counts func(steps.ID) bool) bool {
	return slices.ContainsFunc(p.Items, func(item Item) bool {
		id := item.Step.ID
		return item.Fate == Run && !item.Step.Options.Verify && id.Compare(first) > 0 && id.Compare(second) < 0 && (counts == nil || counts(id))
	})
}

// onlySeen reports whether a skipped step would run, had an earlier upgrade not seen it.
func (p *planner) onlySeen(step steps.Step) bool {
	ran := func(s checkpoint.AppliedStep) bool { return s.ID == step.ID && s.Why == checkpoint.Ran }
	if slices.ContainsFunc(p.Record.SeenMigrations(p.Upgrade.To.Version), ran) {
		step.Options.IfRan = "" // That step ran too, when this one did.
	}
	applies, _ := p.condition(step, false)
	return applies
}

// undoCondition is [planner.condition] for the second step of a pair.
func (p *planner) undoCondition(step steps.Step) (applies bool, why string) {
	if e := p.Upgrade.Effect(step.ID); e != nil {
		return true, fmt.Sprintf("undoes %s, which is in effect", e.Step)
	}
	switch {
	case p.Upgrade.Step(step.Options.Undoes).State != checkpoint.Skipped:
		return true, "undoes " + string(step.Options.Undoes)
	case step.ID.Stage() == steps.Apply && step.Kind.AppliesObjects():
		return true, "" // Its objects are the release's, whether or not there is anything to undo.
	}
	return false, fmt.Sprintf("undoes %s, and that is skipped", step.Options.Undoes)
}

// UndoRequest asks for the steps that are in effect to be undone.
type UndoRequest struct {
	// Owed leaves alone what a planned stop has left in effect.
	Owed bool
}

// Args implements [Command].
func (r UndoRequest) Args() []string { return commandLine{"undo"}.when(r.Owed, "--owed") }

// Needed reports whether the request has anything to do.
func (r UndoRequest) Needed(record *checkpoint.Record, asker checkpoint.Actor) bool {
	return len(record.Upgrade.InEffect()) > 0 && (!r.Owed || record.Upgrade.Owes(asker))
}

// Undos lists the steps that undo what is in effect, the newest pair first. The release may be faulty, or nil.
func Undos(release *steps.Release, r *checkpoint.Record) (list []UndoStep, err error) {
	var readable []steps.Step
	if release != nil {
		readable = release.Readable()
	}
	for _, e := range slices.Backward(r.Upgrade.Effects) {
		is := func(id steps.ID, s steps.Step) bool {
			recorded := r.Upgrade.Step(id)
			return s.ID == id || (recorded != nil && s.Digest == recorded.KnownDigest() && r.Upgrade.Step(s.ID) == nil)
		}
		undo := e.Undo
		if first := slices.IndexFunc(readable, func(s steps.Step) bool { return is(e.Step, s) && s.UndoneBy != "" }); first >= 0 {
			undo = readable[first].UndoneBy
		}
		i := slices.IndexFunc(readable, func(s steps.Step) bool { return s.ID == undo })
		if i < 0 {
			i = slices.IndexFunc(readable, func(s steps.Step) bool { return is(undo, s) })
		}
		if i < 0 {
			return list, lacksUndo(r, e)
		}
		list = append(list, undoing(readable[i], e.Step))
	}
	return list, nil
}

// CheckUndoValues refuses an undo that would get other values than the run had, for want of a flag or a file.
func CheckUndoValues(r *checkpoint.Record, undos []UndoStep, given steps.GivenValues, readable bool) error {
	for _, undo := range undos {
		recorded := r.Upgrade.Step(r.Upgrade.Effect(undo.Task.Undoes).Undo)
		differs := recorded != nil && recorded.Own != "" && recorded.Digest != undo.Step.Digest
		lacksValues := !readable || given.Lacks(r.GivenValues())
		if differs && lacksValues {
			return Usagef("%s uses values, so give the --values that the upgrade had", undo.Step.ID)
		}
	}
	return nil
}

func undoing(step steps.Step, first steps.ID) UndoStep {
	return UndoStep{Step: step, Task: progress.Task{Step: step.ID, Undoes: first}}
}

// undoOffer is the way to take back what is in effect, if anything is.
func undoOffer(u *checkpoint.Upgrade) []Offer {
	if len(u.InEffect()) == 0 {
		return nil
	}
	return []Offer{Advise("To undo what is in effect, until then", UndoRequest{})}
}
