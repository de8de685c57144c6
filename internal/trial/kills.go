package trial

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
)

// This file makes the trials on a disposable cluster.

// maxKills is after how many of a step's writes it is killed.
const maxKills = 20

// trial is one way to interrupt a step.
type trial struct {
	step   steps.ID
	write  int // after which it is killed, or atItsEnd, or beforeItsWrites
	number int // among those of its step
	// undo has the owed undo run before the resume, as the Pipelines do.
	undo bool
	// again is set once the trial has had a result that may be chance. Its resume then begins in a later second than the kill.
	again bool
}

const (
	atItsEnd        = 0
	beforeItsWrites = -1
)

// trialsOf spreads the kills evenly from a step's first write to its last.
func (u *upgradeTest) trialsOf(s *stepRun) (trials []trial) {
	count := min(len(s.writes), maxKills)
	var writes []int
	for i := range count {
		writes = append(writes, 1+i*(len(s.writes)-1)/max(1, count-1))
	}
	// A script may take a file that it has written for proof of its writes.
	writes = append(writes, atItsEnd)
	if s.Script && count > 0 && u.writesFiles {
		writes = append(writes, beforeItsWrites)
	}
	for _, undo := range slices.Compact([]bool{false, s.InPair}) {
		for _, write := range writes {
			trials = append(trials, trial{step: s.Step, write: write, number: len(trials) + 1, undo: undo})
		}
	}
	switch {
	case u.Trial != 0:
		return slices.DeleteFunc(trials, func(t trial) bool { return t.number != u.Trial })
	case s.Script || u.Thorough || len(trials) <= 2:
		return trials
	}
	u.result.Sampled = true
	// The author's choices can still make a built-in step unsafe, as with a Job or a random value. Halfway and at its end show that.
	return []trial{trials[(count-1)/2], trials[len(trials)-1]}
}

func (t trial) describe(writes int) (when string) {
	switch t.write {
	case atItsEnd:
		when = "killed once it had finished, before its checkpoint"
	case beforeItsWrites:
		when = "killed just before its first write"
	default:
		when = fmt.Sprintf("killed after write %d of %d", t.write, writes)
	}
	if t.undo {
		when += ", and then undone"
	}
	return when
}

func (u *upgradeTest) tryAll(ctx context.Context, clean *run) error {
	results, err := u.verdicts(clean.steps)
	if err != nil {
		return err
	}
	for _, result := range results {
		if result.Verdict == "" {
			count := len(u.trialsOf(clean.step(result.ID)))
			u.total += count
			if count == 0 {
				return plan.Usagef("--trial: %s has no trial %d", result.ID, u.Trial)
			}
		}
	}
	start := u.origin
	for _, result := range results {
		if result.Verdict == "" {
			if start, err = u.advance(ctx, start, clean, result.ID); err == nil {
				err = u.tryStep(ctx, start, clean.step(result.ID), &result)
			}
		}
		if err != nil {
			return err
		}
		u.result.Steps = append(u.result.Steps, result)
	}
	return nil
}

// advance runs the upgrade from an earlier savepoint until a step is next, so that the step's trials need not run what comes before it.
func (u *upgradeTest) advance(ctx context.Context, from savepoint, clean *run, next steps.ID) (savepoint, error) {
	i := slices.Index(clean.steps, clean.step(next))
	request := u.request
	switch {
	case i == 0:
		return from, nil
	case clean.steps[i-1].Step.Stage() == steps.Prepare:
		request.Verb = plan.Prepare
	default:
		request.StopAfter = clean.steps[i-1].Step
	}
	u.sayf("upgrading as far as %s", next)
	if err := u.restore(ctx, from); err != nil {
		return from, err
	}
	r, err := u.command(ctx, u.mode, kill{}, request)
	if err != nil || r.failure != nil {
		return u.origin, err // The step that cannot start in a new process has shown that in its own trials.
	}
	return u.now(ctx, r.outputsAfter(from.outputs))
}

// tryStep stops at the first trial that does not agree.
func (u *upgradeTest) tryStep(ctx context.Context, start savepoint, s *stepRun, result *StepResult) (err error) {
	trials := u.trialsOf(s)
	for _, t := range trials {
		u.begun++
		u.Progress.Emit(progress.Trial{Step: s.Step, Number: u.begun, Total: u.total, What: t.describe(len(s.writes))})
		result.Trials++
		if result.Fault, err = u.try(ctx, start, t, len(s.writes)); err != nil {
			return err
		} else if result.Fault != nil {
			result.Verdict = Unsafe
			result.Fault.Remedy = remedy(result.Fault)
			u.total -= len(trials) - result.Trials
			return nil
		}
	}
	u.noteAgreed(s, result)
	return nil
}

// try returns nil if the trial agrees with the clean runs.
func (u *upgradeTest) try(ctx context.Context, start savepoint, t trial, writes int) (*Fault, error) {
	if err := u.restore(ctx, start); err != nil {
		return nil, err
	}
	r, err := u.command(ctx, u.mode, kill{
		chosen: func(n notice) bool { return n.Step == t.step },
		write:  t.write,
		early:  t.write == beforeItsWrites,
	}, u.request)
	if err != nil {
		return nil, err
	}
	fault := u.faultAfter(r, t, writes)
	states := map[string]*compare.State{"clean": u.baseline.First()}
	outputs := r.outputsAfter(start.outputs)
	if r.finished && writes == 0 {
		files, err := u.copy.Snapshot()
		if err != nil {
			return nil, err
		}
		u.changedFiles[t.step] = u.copy.Differ(start.files, files)
	}
	if r.killed && u.Keep {
		if states["killed"], err = u.stateNow(ctx, outputs); err != nil {
			return nil, err
		}
	}
	if r.killed {
		if r, err = u.resume(ctx, start, t); err != nil {
			return nil, err
		}
	}
	if states["resumed"], err = u.stateNow(ctx, r.outputsAfter(outputs)); err != nil {
		return nil, err
	}
	if r.failure != nil {
		fault.Failure = u.masked(r.failure)
	} else {
		fault.Differences = u.baseline.Differences(states["resumed"])
	}
	// No real resume is as quick as this one, and kubectl rollout restart, for one, fails within the same second.
	// A random value may have an odd form by chance.
	if !t.again && ((r.failure != nil && !r.overdue) || (fault.Differences != nil && !slices.ContainsFunc(fault.Differences, isCertain))) {
		t.again = true
		return u.try(ctx, start, t, writes)
	}
	agrees := func() bool { return fault.Failure == nil && fault.Differences == nil }
	if !agrees() || u.Trial != 0 {
		err = u.keep(fmt.Sprintf("%s trial %d", t.step, t.number), states)
	}
	if err == nil && fault.Differences != nil {
		// What varies slowly, as the minute does, may have been the same in all clean runs so far.
		if err = u.runCleanlyAgain(ctx); err == nil {
			fault.Differences = u.baseline.Differences(states["resumed"])
		}
	}
	if err != nil || agrees() {
		return nil, err
	}
	return fault, nil
}

func isCertain(d compare.Difference) bool { return !d.Varies() }

// faultAfter says where a run was killed. A step may make fewer writes than it did in the clean run.
func (u *upgradeTest) faultAfter(r *run, t trial, writes int) *Fault {
	fault := &Fault{Trial: t.number, Killed: "stopped as planned just before this step"}
	if r.finished {
		t.write = atItsEnd
	}
	if r.killed {
		fault.Killed = t.describe(writes)
	}
	if r.killed && !r.finished {
		fault.Write = &r.step(t.step).writes[max(t.write, 1)-1]
		fault.Write.Name = u.shown(fault.Write.Name)
	}
	return fault
}

// resume runs as if on another machine that has the same checkout. Only the proof that the killed runner is dead comes along.
func (u *upgradeTest) resume(ctx context.Context, start savepoint, t trial) (*run, error) {
	if err := u.copy.RestoreMachine(start.files, process.IsPresence); err != nil {
		return nil, err
	}
	if t.again || u.baseline.HasClockNames() {
		if err := clock.Sleep(ctx, time.Until(time.Now().Truncate(time.Second).Add(time.Second))); err != nil {
			return nil, err
		}
	}
	patience := kill{limit: max(time.Minute, 10*u.took)}
	if t.undo {
		if r, err := u.command(ctx, u.mode, patience, plan.Words{"undo", "--owed"}); err != nil || r.failure != nil {
			return r, err
		}
	}
	return u.command(ctx, u.mode, patience, u.request)
}
