package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	firstBackoff = time.Second
	maxBackoff   = 30 * time.Second
	heartbeat    = 10 * time.Second
)

// run carries out a plan that was decided from the record as locked.
func (s *session) run(p *plan.Plan) error {
	if err := s.Executor.Bind(s.lease); err != nil {
		return err
	}
	u := p.Upgrade.Clone()
	if u.ID == "" {
		u.ID, u.Opened = checkpoint.UpgradeID(checkpoint.RandomID()), s.Locker.Stamp().At
	}
	// Before the upgrade is opened or changed, so that a failed check leaves the record as it was.
	if err := s.hook(steps.HookCheck, Attempt{Upgrade: u, Release: p.Release}); err != nil {
		return err
	}
	earlier := s.record.Upgrade
	s.record.Upgrade, s.record.Last = u, nil
	for _, event := range p.Events {
		s.record.Log(s.Locker.Stamp(), event)
	}

	r := &run{session: s, plan: p, total: len(p.Steps(steps.Stages()...))}
	if p.Prepares {
		if err := r.prepare(earlier); err != nil {
			if p.Replays && u.Prepared == nil {
				u.RestorePrepare(earlier)
			}
			return err
		}
	}
	if !p.Departs() {
		return nil
	}
	if err := s.passGate(); err != nil {
		return err
	}
	for _, stage := range []steps.Stage{steps.Migrate, steps.Apply} {
		if err := r.stage(stage); err != nil {
			return err
		}
	}
	if !p.Applies {
		return nil
	}
	if err := s.hook(steps.HookApplied, Attempt{Upgrade: u, Release: p.Release}); err != nil {
		return err
	}
	return s.record.Finish(s.Locker.Stamp())
}

// run counts a plan's steps as they go.
type run struct {
	*session
	plan          *plan.Plan
	number, total int
}

func (r *run) prepare(earlier *checkpoint.Upgrade) error {
	before, err := r.Tree.Settings.ReadWorkspace()
	if err != nil {
		return err
	}
	r.record.Upgrade.BeginPrepare(before.Files)
	if err := r.stage(steps.Prepare); err != nil {
		return err
	}
	if err := r.hook(steps.HookPrepared, Attempt{Upgrade: r.record.Upgrade, Release: r.plan.Release}); err != nil {
		return err
	}
	after, err := r.Tree.Settings.ReadWorkspace()
	if err == nil && r.plan.Replays {
		err = r.plan.CheckReplay(earlier, after)
	}
	if err != nil {
		return err
	}
	r.record.EndPrepare(after.Files, r.Locker.Stamp())
	if r.plan.Departs() {
		return plan.CheckConfigVersion(after, r.plan.To)
	}
	return nil
}

func (r *run) stage(stage steps.Stage) error {
	ran := false
	var manifests []steps.Step
	for _, item := range r.plan.Items {
		if item.Step.ID.Stage() != stage {
			continue
		}
		if item.Fate == plan.Skip && (stage == steps.Prepare || r.plan.Departs()) {
			r.Log.Info().Str("step", string(item.Step.ID)).Msgf("%s skipped: %s", item.Step.ID, item.Why)
		}
		if item.Step.Kind == steps.Manifest && item.Fate != plan.Skip {
			manifests = append(manifests, item.Step)
		}
		if item.Fate == plan.Run {
			if err := r.step(item.Step); err != nil {
				return err
			}
			ran = true
		}
	}
	if !ran || len(manifests) == 0 {
		return nil
	}
	if err := r.save(0); err != nil {
		return err
	}
	r.tidy(r.plan.Release, manifests)
	return nil
}

// tidy prunes old versions. Its failure is no failure of the upgrade: the next run prunes again.
func (s *session) tidy(release *steps.Release, list []steps.Step) []string {
	pruned, err := s.Executor.Tidy(s.work, release, list)
	if err != nil && s.stopped() == nil {
		s.Log.Warn().Msgf("old versions were kept: %v", err)
	}
	return pruned
}

// step runs one step, with its retries.
func (r *run) step(step steps.Step) error {
	r.number++
	a := Attempt{Upgrade: r.record.Upgrade, Release: r.plan.Release, Step: step, Title: fmt.Sprintf("[%d/%d] %s", r.number, r.total, step.ID)}
	err := r.retry(a, func() error { return r.attempt(a) })
	if _, failed := errors.AsType[*StepError](err); failed {
		return r.afterFailure(a, err)
	}
	return err
}

// retry repeats an attempt that failed, as often as its step allows. Nothing else is repeated.
func (s *session) retry(a Attempt, attempt func() error) error {
	for left, backoff := a.Step.Options.Retries, firstBackoff; ; left, backoff = left-1, min(2*backoff, maxBackoff) {
		err := attempt()
		// A script that exited 0 with bad outputs has done its work.
		if failure, failed := errors.AsType[*StepError](err); !failed || left == 0 || errors.As(failure.Cause, new(outputError)) {
			return err
		}
		if err := s.save(0); err != nil {
			return err
		}
		s.Log.Warn().Str("step", string(a.Step.ID)).Msgf("%s will be tried again in %s; tries left: %d", a.Title, backoff, left)
		if err := checkpoint.Sleep(s.work, backoff); err != nil {
			return err
		}
	}
}

// afterFailure runs the failed hook, which cannot turn the failure into success.
func (r *run) afterFailure(a Attempt, failure error) error {
	a.Previous = checkpoint.Failed
	err := r.hook(steps.HookFailed, a)
	if _, failed := errors.AsType[*StepError](err); err == nil || failed {
		return failure
	}
	return err
}

func (r *run) attempt(a Attempt) error {
	if err := r.stopped(); err != nil {
		return err
	}
	id, u := a.Step.ID, r.record.Upgrade
	before, started := *u.Step(id), u.Started
	a.Previous = before.Previous()
	r.record.Begin(id, r.Locker.Stamp())
	if err := r.save(a.Step.Options.Outage); err != nil {
		return err
	}
	if err := cmp.Or(a.Step.Verify(), r.stopped()); err != nil {
		// It was never launched, so it must not look interrupted.
		*u.Step(id), u.Started = before, started
		return err
	}

	if a.Previous == checkpoint.Interrupted {
		r.Log.Warn().Str("step", string(id)).Msgf("%s was interrupted, and runs again from its start", id)
	}
	if n := len(r.summary.Ran); n == 0 || r.summary.Ran[n-1] != id {
		r.summary.Ran = append(r.summary.Ran, id)
	}
	result, took := r.execute(a, a.Step.Options.Timeout)
	if err := u.CheckRoom(id, result.Outputs); err != nil {
		result.Failure = outputError{err}
	}
	outcome := checkpoint.Outcome{State: checkpoint.Done, Exit: result.Exit, Took: took, Outputs: result.Outputs, Log: result.Logged}
	var err error
	switch {
	case result.Interruption != nil:
		outcome.State, outcome.Detail, err = checkpoint.Interrupted, result.Interruption.Error(), result.Interruption
	case result.Failure != nil:
		outcome.State, outcome.Detail = checkpoint.Failed, result.Failure.Error()
		err = &StepError{Step: id, Path: a.Step.Path, Cause: result.Failure}
	}
	r.record.End(id, outcome, r.Locker.Stamp())
	r.unsaved = &UnrecordedError{Step: id, State: outcome.State}
	return err
}

// hook runs a hook, if the settings have it.
func (s *session) hook(hook steps.Hook, a Attempt) error {
	if s.Tree == nil || s.Tree.Settings.Hooks[hook] == "" {
		return nil
	}
	if err := s.save(0); err != nil {
		return err
	}
	if err := s.stopped(); err != nil {
		return err
	}
	a.Hook, a.Title = hook, fmt.Sprintf("hook %s", hook)
	result, _ := s.execute(a, s.Tree.Settings.Timeout)
	if result.Interruption != nil || result.Failure == nil {
		return result.Interruption
	}
	s.record.Log(s.Locker.Stamp(), checkpoint.Event{
		Kind: checkpoint.EventFailed, Target: a.Upgrade.To, Exit: result.Exit, Detail: fmt.Sprintf("%s: %v", a.Title, result.Failure),
	})
	return &StepError{Hook: hook, Path: s.Tree.Settings.Hooks[hook], Cause: result.Failure}
}

// execute runs an attempt under its timeout, and shows its progress. What was asked to stop
// has not succeeded, whatever its exit code.
func (s *session) execute(a Attempt, timeout time.Duration) (Result, time.Duration) {
	ctx, cancel := context.WithCancelCause(s.work)
	defer cancel(nil)
	timedOut := fmt.Errorf("timed out after %s", timeout)
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { cancel(timedOut) }).Stop()
	}
	log := s.Log.With().Str("step", string(a.Step.ID)).Logger()
	start := time.Now()
	log.Info().Msgf("%s started", a.Title)
	go func() {
		for pause := heartbeat; checkpoint.Sleep(ctx, pause) == nil; pause = 3 * heartbeat {
			log.Info().Msgf("%s still running, for %s", a.Title, time.Since(start).Round(time.Second))
		}
	}()

	result := s.Executor.Run(ctx, a)
	took := time.Since(start)
	if result.Interruption != nil {
		s.interrupt(result.Interruption)
	}
	result.Interruption = context.Cause(s.work)
	if errors.Is(context.Cause(ctx), timedOut) && !result.InTime && !errors.Is(result.Failure, timedOut) {
		result.Failure = timedOut
	}

	switch rounded := took.Round(time.Millisecond); {
	case result.Interruption != nil:
		log.Warn().Msgf("%s interrupted after %s: %v", a.Title, rounded, result.Interruption)
	case result.Failure != nil:
		log.Error().Msgf("%s failed after %s: %s", a.Title, rounded, checkpoint.Brief(result.Failure.Error()))
	default:
		log.Info().Msgf("%s done in %s", a.Title, rounded)
	}
	return result, took
}
