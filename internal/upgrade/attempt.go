package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// This file runs one step or hook: its checkpoints, retries and timeout.

const (
	firstBackoff = time.Second
	maxBackoff   = 30 * time.Second
	heartbeat    = 10 * time.Second
)

// step runs one step, with its retries. The undos and the failed hook follow, and cannot turn a failure into success.
func (r *run) step(a driver.Attempt) error {
	failure := r.retry(a, r.attempt)
	if !mayBeRepaired(failure) {
		return failure
	}
	failure = r.unwind(failure)
	if r.broken {
		return failure
	}
	a.Previous = checkpoint.Failed
	if r.Settings.Hooks[steps.HookFailed] != "" {
		r.record.Upgrade.Step(a.Step.ID).NoteParts(nil) // The hook may take them back.
	}
	if err := r.hook(steps.HookFailed, a); err != nil && !errors.As(err, new(*StepError)) {
		return err
	}
	return failure
}

// mayBeRepaired reports a step's failure that a retry or the failed hook may follow. A step whose only fault is
// its outputs has done its work, so neither may.
func mayBeRepaired(err error) bool {
	failure, failed := errors.AsType[*StepError](err)
	return failed && !errors.As(failure.Cause, new(*driver.OutputError))
}

// retry repeats an attempt that failed, as often as its step allows. Nothing else is repeated.
func (s *session) retry(a driver.Attempt, attempt func(driver.Attempt) error) error {
	backoff := firstBackoff
	for left := a.Step.Options.Retries; ; left-- {
		err := attempt(a)
		if !mayBeRepaired(err) || left == 0 {
			return err
		}
		if err := s.save(0); err != nil {
			return err
		}
		s.Progress.Emit(progress.Retry{Task: a.Task, In: backoff, Left: left})
		if err := clock.Sleep(s.work, backoff); err != nil {
			return err
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

// attempt saves a step's start, launches it, and notes its end for the next save.
func (s *session) attempt(a driver.Attempt) error {
	if err := s.stopped(); err != nil {
		return err
	}
	id := a.Step.ID
	u := s.record.Upgrade
	a.Previous = u.Step(id).Previous()
	enters := u.Effect(id) == nil
	cancel := s.record.Begin(id, s.locker.Stamp())
	jobs := s.Drivers.Jobs(a)
	u.NoteJobs(jobs)
	read := s.readBasis(a)
	err := s.save(a.Step.Options.Outage)
	if err == nil {
		err = cmp.Or(a.Step.Verify(), s.stopped())
	}
	if err != nil {
		cancel() // It was never launched, so it must not look interrupted.
		return err
	}

	if a.Previous == checkpoint.Interrupted {
		s.Progress.Emit(progress.Restarted{Step: id})
	}
	s.noteRan(id)
	a.SaveParts = func(done []steps.Digest) error {
		if slices.Equal(done, u.Step(id).Parts) {
			return nil
		}
		u.Step(id).NoteParts(done)
		return s.save(a.Step.Options.Outage)
	}
	a.SaveDeleted = func(objects []steps.Digest) error {
		if !u.Step(id).NoteDeleted(objects) {
			return nil
		}
		return s.save(a.Step.Options.Outage)
	}
	read.began = s.now()
	result, took := s.execute(a, a.Step.Options.Timeout)
	if result.NotLaunched && a.Step.Options.Once {
		cancel() // Nobody has to look at what it did.
		s.record.Log(s.locker.Stamp(), checkpoint.Event{
			Kind:   checkpoint.EventFailed,
			Step:   id,
			Detail: fmt.Sprint("it did not start: ", cmp.Or(result.Interruption, result.Failure)),
		})
		return cmp.Or(result.Interruption, error(&NotStartedError{Step: id, Cause: result.Failure}))
	}
	if err := u.CheckRoom(id, result.Outputs); err != nil {
		result.Failure = &driver.OutputError{Cause: err}
	}
	outcome := checkpoint.Outcome{
		State:    checkpoint.Done,
		Exit:     result.Exit,
		Took:     took,
		Outputs:  result.Outputs,
		Log:      result.Logged,
		LogError: result.LogError,
		Helm:     result.Helm,
		Basis:    read.Basis,
		Span:     read.spanOf(a, result, took),
	}
	switch {
	case result.Interruption != nil:
		outcome.State = checkpoint.Interrupted
		outcome.Detail = result.Interruption.Error()
		err = result.Interruption
	case result.Failure != nil:
		outcome.State = checkpoint.Failed
		outcome.Detail = result.Failure.Error()
		if err = (&StepError{Step: id, Path: a.Step.Path, Cause: result.Failure}); !mayBeRepaired(err) {
			outcome.Doubt = checkpoint.BadOutputs
		}
	}
	u.Step(id).NoteChart(result.Chart)
	s.record.End(id, outcome, s.locker.Stamp())
	s.noteRewritten(a, read)
	if outcome.State == checkpoint.Done && !a.Step.Options.NoWait {
		u.ForgetJobs(jobs)
	}
	if result.NotLaunched && enters {
		u.DropEffect(id)
	}
	s.unsaved = &UnrecordedError{Step: id, State: outcome.State}
	return err
}

// noteRan lists a step. On a route, its id has its release before it.
func (s *session) noteRan(id steps.ID) {
	if p := s.summary.Plan; p != nil && p.Request.Whole != nil {
		id = steps.ID(p.Release.Name) + "/" + id
	}
	if n := len(s.summary.Ran); n == 0 || s.summary.Ran[n-1] != id {
		s.summary.Ran = append(s.summary.Ran, id)
	}
}

// syncStep applies a step again, with its retries. It has no checkpoint, so a failure goes to the history.
func (s *session) syncStep(a driver.Attempt) error {
	s.noteRan(a.Step.ID)
	return s.retry(a, func(a driver.Attempt) error {
		if outage := a.Step.Options.Outage; outage > 0 {
			if err := s.save(outage); err != nil {
				return err
			}
		}
		result, _ := s.execute(a, a.Step.Options.Timeout)
		s.summary.Changes = append(s.summary.Changes, describe(result.Changes)...)
		switch {
		case result.Interruption != nil:
			return result.Interruption
		case result.Failure != nil:
			s.record.Log(s.locker.Stamp(), checkpoint.Event{
				Kind:   checkpoint.EventFailed,
				Target: s.record.Applied.Target,
				Step:   a.Step.ID,
				Detail: "in sync: " + result.Failure.Error(),
			})
			return &StepError{Step: a.Step.ID, Path: a.Step.Path, Cause: result.Failure}
		}
		s.summary.Renewals = append(s.summary.Renewals, result.Renewals...)
		return nil
	})
}

// describe words changes as the history has them.
func describe(changes []change.Change) []string {
	texts := make([]string, len(changes))
	for i, c := range changes {
		texts[i] = c.Object.String() + " " + c.Phrase()
	}
	return texts
}

// hook runs a hook, if the settings have it.
func (s *session) hook(hook steps.Hook, a driver.Attempt) error {
	path := s.Settings.Hooks[hook]
	if path == "" {
		return nil
	}
	if err := s.save(0); err != nil {
		return err
	}
	if err := s.stopped(); err != nil {
		return err
	}
	a.Task = progress.Task{Step: a.Step.ID, Hook: hook}
	result, _ := s.execute(a, s.Settings.Timeout)
	if result.Interruption != nil || result.Failure == nil {
		return result.Interruption
	}
	s.record.Log(s.locker.Stamp(), checkpoint.Event{
		Kind: checkpoint.EventFailed, Target: a.Upgrade.To, Exit: result.Exit, Detail: fmt.Sprintf("%s: %v", a.Task, result.Failure),
	})
	return &StepError{Hook: hook, Path: path, Cause: result.Failure}
}

// execute runs an attempt under its timeout, and shows its progress. What was asked to stop
// has not succeeded, whatever its exit code.
func (s *session) execute(a driver.Attempt, timeout time.Duration) (driver.Result, time.Duration) {
	ctx, cancel := context.WithCancelCause(s.work)
	defer cancel(nil)
	timedOut := fmt.Errorf("timed out after %s", timeout)
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { cancel(timedOut) }).Stop()
	}
	start := time.Now()
	s.Progress.Emit(progress.Started{Task: a.Task})
	go func() {
		for pause := heartbeat; clock.Sleep(ctx, pause) == nil; pause = 3 * heartbeat {
			s.Progress.Emit(progress.StillRunning{Task: a.Task, For: time.Since(start)})
		}
	}()

	if s.Witness != nil {
		s.Witness(a, nil)
	}
	result := s.Drivers.Run(ctx, a)
	took := time.Since(start)
	if result.Interruption != nil {
		s.interrupt(result.Interruption)
	}
	result.Interruption = context.Cause(s.work)
	if errors.Is(context.Cause(ctx), timedOut) && !result.InTime && !errors.Is(result.Failure, timedOut) {
		result.Failure = timedOut
	}

	if s.Witness != nil {
		s.Witness(a, &result)
	}

	switch {
	case result.Interruption != nil:
		s.Progress.Emit(progress.Interrupted{Task: a.Task, Took: took, Cause: result.Interruption})
	case result.Failure != nil:
		s.Progress.Emit(progress.Failed{Task: a.Task, Took: took, Detail: checkpoint.Brief(result.Failure.Error())})
	default:
		s.Progress.Emit(progress.Done{Task: a.Task, Took: took})
	}
	return result, took
}
