package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// This file runs the steps that undo others, outside their ordinary turn.

// lastGrace is how long a script that undoes has to stop, once its time after a signal is over.
const lastGrace = time.Second

// Undo undoes the steps that are in effect. It reads their release only if there are any.
func (e *Engine) Undo(ctx context.Context, request plan.UndoRequest) (Summary, error) {
	var release *steps.Release
	summary, err := e.change(ctx, func(record *checkpoint.Record) (bool, error) {
		if !request.Needed(record, e.Actor) {
			return false, nil
		}
		// A fault in another step must not keep the cluster as it is.
		var faults error
		release, faults = e.openRelease(ctx, record)
		undos, err := plan.Undos(release, record)
		if record.Upgrade.RollsBack() && slices.ContainsFunc(undos, func(undo plan.UndoStep) bool { return undo.Step.Of == "" }) {
			err = cmp.Or(err, faults) // It has to be the earlier release's step, as that was applied.
		}
		if err == nil {
			err = cmp.Or(plan.CheckValuesFor(record, release), plan.CheckUndoValues(record, undos, e.Settings.CountGiven(), release.ValuesJSON() != nil))
		}
		if err == nil {
			err = e.Drivers.Check(workOf(release, undos))
		} else if faults != nil {
			err = faults
		}
		if err != nil {
			return false, lock.Final(err)
		}
		return true, nil
	}, func(s *session) error { return s.undoAll(driver.Attempt{Release: release, Applied: s.record.Applied}) })
	if err != nil {
		summary.Offers = plan.Again(plan.UndoRequest{})
	}
	return summary, err
}

func workOf(release *steps.Release, undos []plan.UndoStep) driver.Work {
	work := driver.Work{Release: release, ForReal: true}
	for _, undo := range undos {
		work.Steps = append(work.Steps, undo.Step)
	}
	return work
}

// undoAll goes from the newest pair to the oldest, and stops at an undo that fails, as an outer pair may be what shields an inner one.
func (s *session) undoAll(template driver.Attempt) error {
	undos, missing := plan.Undos(template.Release, s.record)
	if err := s.Drivers.Bind(s.lease, workOf(template.Release, undos)); err != nil {
		return err
	}
	for _, undo := range undos {
		if err := s.undo(template, undo); err != nil {
			return err
		}
	}
	return missing
}

func (s *session) undo(a driver.Attempt, undo plan.UndoStep) error {
	u := s.record.Upgrade
	u.TrackUndo(undo.Task.Undoes, undo.Step)
	a.Upgrade = u
	a.Step = undo.Step
	a.Task = undo.Task
	if err := s.awaitJobs(a); err != nil {
		return err
	}
	err := s.retry(a, s.attempt)
	if err == nil {
		s.summary.Undone = append(s.summary.Undone, undo.Task.Undoes)
	}
	return err
}

// unwind undoes what is in effect once a run has failed or was signalled. It does so once, and returns the error that matters most.
func (r *run) unwind(cause error) error {
	if r.unwound || r.broken || len(r.record.Upgrade.InEffect()) == 0 || heldBy(cause) != nil || r.lease.Err() != nil {
		return cause
	}
	if r.upgrade.RollsBack() && !r.record.Upgrade.RollsBack() {
		return cause // What is in effect is still the upgrade's, and this run does not have its steps.
	}
	r.unwound = true
	// An undo that has failed in its own turn is a failed step like any other.
	if failure, failed := errors.AsType[*StepError](cause); failed && failure.Step == r.record.Upgrade.Effects[len(r.record.Upgrade.Effects)-1].Undo {
		return cause
	}
	template := r.attemptAt(plan.RunStep{})
	template.Grace = min(r.Grace, lastGrace)
	err := r.continueAfterSignal(func() error { return r.undoAll(template) })
	if err != nil && r.broken {
		r.Progress.Emit(progress.EarlierError{Cause: cause})
		return err
	} else if err != nil {
		r.Progress.Emit(progress.Warning{Text: fmt.Sprintf("the undo still has to run: %v", err)})
	}
	return cause
}
