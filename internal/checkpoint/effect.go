package checkpoint

import (
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/steps"
)

// This file has the transitions of the pairs in which one step undoes another.

// FeatureUndo is needed while a step is in effect. A runner that ignored that could close the upgrade, and leave the step so.
const FeatureUndo Feature = "undo"

// Effect is a step that has started, and that its counterpart has not undone yet.
type Effect struct {
	Step steps.ID `json:"step"`
	Undo steps.ID `json:"undo"`
	// Begun is set once the undo has started, so that the step may be half undone.
	Begun bool  `json:"begun,omitempty"`
	Extra Extra `json:",embed"`
}

// PauseKind is why a run ended as planned, with its upgrade open.
type PauseKind string

// The kinds of pause.
const (
	EndOfStage PauseKind = "stage"
	Asked      PauseKind = "asked" // by --stop-after or by resolve
	Held       PauseKind = "held"
)

// Pause is the planned end of the last run. Without one, the steps that are in effect are owed their undo,
// which is thus on record from the moment that they start, whatever becomes of the runner.
type Pause struct {
	Kind PauseKind `json:"kind"`
	By   Actor     `json:"by"`
	// Until is when the window opens that has held the upgrade.
	Until time.Time `json:"until,omitzero"`
	Extra Extra     `json:",embed"`
}

// Rest records a planned end. A step that starts takes it back.
func (u *Upgrade) Rest(pause Pause) { u.Pause = &pause }

// Owes reports whether an undo is due that nobody has to ask for. The end of a stage
// is a pause only while the PipelineRun that made it goes on, so it counts for that very run.
func (u *Upgrade) Owes(asker Actor) bool {
	if len(u.Effects) == 0 {
		return false
	}
	if u.Pause == nil || u.Effects[len(u.Effects)-1].Begun {
		return true
	}
	return u.Pause.Kind == EndOfStage && asker.PipelineRun != "" && u.Pause.By.PipelineRun == asker.PipelineRun
}

// Effect finds the effect of a step, or the one that it undoes, or nil.
func (u *Upgrade) Effect(id steps.ID) *Effect {
	if i := slices.IndexFunc(u.Effects, func(e Effect) bool { return e.Step == id || e.Undo == id }); i >= 0 {
		return &u.Effects[i]
	}
	return nil
}

// InEffect lists the steps that are, in their order. A nil upgrade has none.
func (u *Upgrade) InEffect() (ids []steps.ID) {
	if u == nil {
		return nil
	}
	for _, e := range u.Effects {
		ids = append(ids, e.Step)
	}
	return ids
}

// enter notes what the start of a step does to its pair.
func (u *Upgrade) enter(s *Step) {
	e := u.Effect(s.ID)
	undo := u.Step(s.UndoneBy)
	switch {
	case e != nil && e.Undo == s.ID:
		e.Begun = true
	case e == nil && undo != nil && (undo.State != Skipped || !undo.ByHand):
		u.Effects = append(u.Effects, Effect{Step: s.ID, Undo: s.UndoneBy})
		slices.SortFunc(u.Effects, func(a, b Effect) int { return a.Step.Compare(b.Step) })
	}
}

// DropEffect forgets the effect of a step, or the one that it undoes.
func (u *Upgrade) DropEffect(id steps.ID) {
	u.Effects = slices.DeleteFunc(u.Effects, func(e Effect) bool { return e.Step == id || e.Undo == id })
}

// Leave ends the effect that a step undoes, now that the step is settled. If that comes before its
// turn, the pair is to be entered again. An undo that is left out before it has begun changes nothing.
func (u *Upgrade) Leave(undo steps.ID) {
	found := u.Effect(undo)
	if found == nil || found.Undo != undo {
		return
	}
	e := *found
	second := u.Step(undo)
	u.DropEffect(undo)
	early := slices.ContainsFunc(u.Steps, func(s Step) bool {
		return !s.State.Settled() && !s.Verify && s.ID.Compare(e.Step) >= 0 && s.ID.Compare(undo) < 0
	})
	if !early || (second.State == Skipped && !e.Begun) {
		return
	}
	u.takeBack(e)
	second.Reopen()
}

// takeBack has the first step of an effect run again. Every step that has stopped starts from its first action, as the undo may have taken that back too.
func (u *Upgrade) takeBack(e Effect) {
	for i := range u.Steps {
		u.Steps[i].Parts = nil
	}
	if first := u.Step(e.Step); first != nil {
		first.takeBack()
	}
}

// takeBack has a step that has been undone run again from its start. One that had stopped goes on showing why.
func (s *Step) takeBack() {
	switch {
	case s.State.Stopped():
		s.Round++
		s.Once = false
		s.Doubt = ""
	case s.State == Done:
		s.Reopen()
	}
}

// ForeseeUndo is an upgrade as it will stand once an undo that has begun has succeeded, before its turn.
func (u *Upgrade) ForeseeUndo(e Effect) {
	u.DropEffect(e.Undo)
	u.takeBack(e)
	second := u.Step(e.Undo)
	second.State = Done
	second.Attempts++
	second.Reopen()
}

// PairEffect has an effect undone by the step that the tree now names for that.
func (u *Upgrade) PairEffect(first, undo steps.ID) {
	if e := u.Effect(first); e != nil && e.Step == first && undo != "" {
		e.Undo = undo
	}
}

func (u *Upgrade) renameEffect(old, now steps.ID) {
	if e := u.Effect(old); e != nil && e.Step == old {
		e.Step = now
	} else if e != nil {
		e.Undo = now
	}
}
