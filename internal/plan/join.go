package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file puts the steps of a rollback together: those that it borrows from the abandoned release, and the earlier release's apply/.

// borrowedPair is one of the abandoned release, as the rollback runs it.
type borrowedPair struct {
	first steps.Step
	// effect is set if the abandoned upgrade has left it in effect.
	effect *checkpoint.Effect
}

// Join returns the release that the rollback runs. The abandoned one may be nil.
func (w *WayBack) Join(abandoned, earlier *steps.Release) *steps.Release {
	w.abandoned = abandoned
	w.earlier = earlier
	w.judgeMigrations()
	list := w.earlierSteps()
	for _, v := range w.with(steps.TakenBack) {
		if v.step.Down != nil {
			down := abandoned.Borrowed(*v.step.Down, w.mirrored(v.ID, v.ID), v.ID)
			down.Options.Rollback = steps.TakenBack
			list = append(list, down)
		}
	}
	for _, s := range slices.Backward(w.Abandoned.Steps) {
		if first := w.inTree(s); first.UndoneBy != "" && w.needsPair(s, first) {
			list = w.addPair(list, s, first)
		}
	}
	return earlier.WithSteps(list)
}

// mirrored is the id of a borrowed step. Its number is the place of another, counted from the end of the abandoned upgrade.
// That is frozen, so the id is the same in every run.
func (w *WayBack) mirrored(id, place steps.ID) steps.ID {
	undos := map[steps.ID]bool{}
	number := 0
	for _, s := range w.Abandoned.Steps {
		undos[s.UndoneBy] = true
		counts := isMigration(s.ID) || s.Answer == steps.Paired || s.UndoneBy != "" || undos[s.ID]
		if counts && s.ID.Compare(place) >= 0 {
			number++
		}
	}
	return steps.ID(fmt.Sprintf("%s/%d:%s", steps.Rollback, number, id.Name()))
}

// earlierSteps is the earlier release's apply/. It notes which of those are left out.
func (w *WayBack) earlierSteps() (list []steps.Step) {
	w.skips = map[steps.ID]string{}
	for _, s := range w.earlier.Steps {
		if s.ID.Stage() != steps.Apply || (isMigration(s.Options.Undoes) && !s.Kind.AppliesObjects()) {
			continue
		}
		if isMigration(s.Options.Undoes) {
			s.Options.Undoes = ""
		}
		if why := w.whySkipped(s); why != "" {
			w.skips[s.ID] = why
		}
		list = append(list, s.Unconditional())
	}
	return list
}

// whySkipped leaves out what did not run for the earlier version, unless only that can put back what the upgrade has applied.
func (w *WayBack) whySkipped(s steps.Step) string {
	ran := !w.Earlier.Step(s.ID).Skipped
	if s.Options.Verify {
		ran = stillVerifies(w.Earlier, s)
	}
	replaced := s.Kind.AppliesObjects() && !s.Options.Verify && w.hasStarted(s.ID)
	switch {
	case s.Options.Once && ran && s.Kind.AppliesObjects():
		w.warnf(`%s is marked "once", so its objects stay as they are`, s.ID)
		fallthrough
	case s.Options.Once:
		return `it is marked "once"`
	case ran && w.isOnlyForOtherUpgrades(s):
		return fmt.Sprintf("only if %s, which is false on the way back", s.Options.If)
	case !ran && !replaced:
		return fmt.Sprintf("it did not run for %s", w.To)
	}
	return ""
}

// isOnlyForOtherUpgrades keeps a script or an action from running again on live data if it was, for one, only for an installation.
func (w *WayBack) isOnlyForOtherUpgrades(s steps.Step) bool {
	if !s.DependsOnUpgrade() || s.Kind.AppliesObjects() {
		return false
	}
	allowed, err := w.earlier.Allows(s, w.Abandoned.To.Version, w.To.Version)
	return !allowed && err == nil // What has run is run again, unless its condition says otherwise.
}

func (w *WayBack) hasStarted(id steps.ID) bool {
	s := w.Abandoned.Step(id)
	return s != nil && s.HasStarted()
}

// recordedID is the id under which the abandoned upgrade has one of its release's steps.
func (w *WayBack) recordedID(id steps.ID) steps.ID {
	for _, s := range w.Abandoned.Steps {
		if w.inTree(s).ID == id {
			return s.ID
		}
	}
	return id
}

// needsPair reports a pair that is in effect, or in which the upgrade has done something that the rollback takes back.
func (w *WayBack) needsPair(s checkpoint.Step, first steps.Step) bool {
	second := w.recordedID(first.UndoneBy)
	inside := func(id steps.ID) bool { return id.Compare(s.ID) > 0 && id.Compare(second) < 0 }
	switch {
	case w.Abandoned.Effect(s.ID) != nil || w.checkpointOf(s.ID).HasStarted():
		return true
	case !s.HasStarted():
		return false
	case slices.ContainsFunc(w.with(steps.TakenBack), func(v Verdict) bool { return inside(v.ID) }):
		return true
	}
	return isMigration(s.ID) && slices.ContainsFunc(w.Abandoned.Steps, func(other checkpoint.Step) bool {
		rollsOut := inside(other.ID) || (other.ID == second && other.Kind.AppliesObjects())
		return other.ID.Stage() == steps.Apply && rollsOut && other.HasStarted()
	})
}

// addPair adds both steps of a pair. The first still comes first, so each takes the place of the other.
func (w *WayBack) addPair(list []steps.Step, s checkpoint.Step, written steps.Step) []steps.Step {
	undo, _ := w.abandoned.Step(written.UndoneBy)
	undoID := w.recordedID(undo.ID)
	first := w.abandoned.Borrowed(written, w.mirrored(s.ID, undoID), s.ID)
	second := w.abandoned.Borrowed(undo, w.mirrored(undoID, s.ID), undoID)
	endsInApply := isMigration(s.ID) && !isMigration(undoID)
	switch i := w.counterpart(list, written, undo); {
	case endsInApply && i >= 0:
		second = list[i]
		list = slices.Delete(list, i, i+1)
	case endsInApply && !undo.Kind.AppliesObjects():
		second.ID = w.placeInApply(list, undoID)
	case undo.Kind == steps.Actions && w.startsAbandonedPods(s.ID):
		second.Options.NoWait = true
	}
	first.UndoneBy = second.ID
	second.Options.Undoes = first.ID
	w.pairs = append(w.pairs, borrowedPair{first: first, effect: w.Abandoned.Effect(s.ID)})
	return append(list, first, second)
}

// counterpart finds the earlier release's step that ends a pair in place of one that would apply the abandoned release's objects, or is -1.
// What an action has done to an object ends when that is applied, whichever step has it.
func (w *WayBack) counterpart(list []steps.Step, first, undo steps.Step) int {
	if !undo.Kind.AppliesObjects() {
		return -1
	}
	free := func(s steps.Step) bool { return w.putsObjectsBack(s) && !s.InPair() }
	same := slices.IndexFunc(list, func(s steps.Step) bool { return free(s) && s.ID == undo.ID })
	if same < 0 && first.Kind == steps.Actions {
		return slices.IndexFunc(list, free)
	}
	return same
}

func (w *WayBack) putsObjectsBack(s steps.Step) bool {
	return s.Of == "" && s.Kind.AppliesObjects() && !s.Options.Verify && w.skips[s.ID] == ""
}

// placeInApply is the id of an undo among the earlier release's steps. It follows all that apply objects,
// but for those which the abandoned release too has after it.
func (w *WayBack) placeInApply(list []steps.Step, undo steps.ID) steps.ID {
	after := undo
	taken := false
	for _, s := range list {
		taken = taken || s.ID == undo
		if w.putsObjectsBack(s) && s.ID.Compare(after) > 0 && w.Abandoned.Step(s.ID) == nil {
			after = s.ID
		}
	}
	if after == undo && !taken {
		return undo
	}
	return after + ":" + steps.ID(undo.Name())
}

// startsAbandonedPods reports a pair that ends between the last down step and apply/, while the workloads may be the abandoned
// version's. Their pods may never get ready, which is often why a person rolls back.
func (w *WayBack) startsAbandonedPods(first steps.ID) bool {
	applyHasBegun := slices.ContainsFunc(w.Abandoned.Steps, func(s checkpoint.Step) bool { return s.ID.Stage() == steps.Apply && s.HasStarted() })
	return applyHasBegun && !slices.ContainsFunc(w.with(steps.TakenBack), func(v Verdict) bool { return v.ID.Compare(first) < 0 })
}
