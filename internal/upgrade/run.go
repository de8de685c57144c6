package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Run runs a request, hop by hop if it has several. While it is held, it waits without the lock, and then plans again.
func (e *Engine) Run(ctx context.Context, request plan.Request) (Summary, error) {
	start := time.Now()
	patience := func() time.Time { return start.Add(e.Wait + e.worked) }
	var summary Summary
	var awaited *checkpoint.Upgrade
	for {
		err := e.planAndRun(ctx, patience(), &summary, func(record *checkpoint.Record) (*plan.Plan, error) {
			if err := plan.CheckStillOpen(record, awaited); err != nil {
				return nil, err
			}
			p, err := e.decide(ctx, record, request)
			if err == nil {
				err = p.CheckReason()
			}
			return p, err
		})
		hold := heldBy(err)
		switch {
		case hold != nil:
			request.To = hold.To
			awaited = summary.Record.Upgrade
			err = e.awaitHold(ctx, hold, patience(), awaited.ID)
		case err == nil && summary.Plan.GoesOn():
			summary.Passed = append(summary.Passed, summary.Plan.Request.To)
			summary.Offers = plan.Next(summary.Record, request)
			awaited = nil
			e.Progress.Emit(progress.Passed{Applied: summary.Plan.Request.To, Goal: summary.Plan.Request.Whole.To})
			err = e.moveOn()
		default:
			return summary, err
		}
		if err != nil {
			return summary, err
		} else if whole := summary.Plan.Request.Whole; whole != nil {
			request = *whole
		}
	}
}

// Sync applies the applied release's manifests again. It adds to the history only if something changed or failed.
func (e *Engine) Sync(ctx context.Context, request plan.SyncRequest) (Summary, error) {
	var summary Summary
	err := e.planAndRun(ctx, time.Now().Add(e.Wait), &summary, func(record *checkpoint.Record) (*plan.Plan, error) {
		return e.decideSync(record, request)
	})
	summary.Offers = plan.Again(request)
	return summary, err
}

// planAndRun takes the lock, unless the plan is idle or refused, and carries out the plan that was decided from the record as locked.
func (e *Engine) planAndRun(ctx context.Context, patience time.Time, summary *Summary, decide func(*checkpoint.Record) (*plan.Plan, error)) error {
	var checked *plan.Plan
	s, err := e.lock(ctx, patience, summary, func(record *checkpoint.Record) (bool, error) {
		p, err := decide(record)
		if errors.As(err, new(*steps.Problem)) {
			return false, lock.Final(err) // No other runner's work will mend this tree.
		}
		summary.Plan = p
		if err != nil || p.Idle() {
			return false, err
		}
		// Once is enough while waiting for the lock.
		if checked == nil || record.Lock == nil {
			err = e.check(ctx, p, true)
			if err == nil {
				err = e.checkInstallation(ctx, record, p)
			}
			if err != nil {
				return true, lock.Final(err)
			}
			checked = p
		}
		return true, nil
	})
	p := summary.Plan
	if p != nil {
		e.warn(p)
	}
	if s == nil {
		return err
	}
	r := &run{session: s, mode: p.Mode, earlier: s.record.Upgrade}
	if checked != p {
		err = e.check(s.work, p, true)
		e.warn(p)
	}
	if err == nil {
		// Only under the lock, as another runner's work in progress would look like changes.
		err = e.checkBeforeResuming(s.work, s.record, p)
	}
	if err == nil {
		err = r.carryOut(p)
	}
	err = s.close(err)
	summary.Offers = plan.Again(p.Request)
	if r.opened || errors.As(err, new(*ReplacedError)) {
		summary.Offers = plan.Next(summary.Record, p.Request)
	}
	return err
}

// run is one plan being carried out.
type run struct {
	*session
	mode    plan.Mode  // of the first plan
	plan    *plan.Plan // the first plan or, after prepare, the one for the rest
	todo    []plan.Operation
	upgrade *checkpoint.Upgrade // the plan's, which Open puts in the record; nil in a sync
	earlier *checkpoint.Upgrade // the open upgrade as the run found it
	opened  bool
	// advanced is set once it has run a migrate or apply step, and unwound once it has tried to undo what is in effect.
	advanced, unwound bool
	watcher           *checkout.Watcher // set during a pass of prepare that runs something
}

func (r *run) carryOut(p *plan.Plan) error {
	if err := r.follow(p); err != nil {
		return err
	}
	defer r.conclude()
	for len(r.todo) > 0 {
		action := r.todo[0]
		r.todo = r.todo[1:]
		if err := r.do(action); err != nil {
			return r.unwind(err)
		}
	}
	return nil
}

// follow makes a plan's actions the ones to do.
func (r *run) follow(p *plan.Plan) error {
	r.plan = p
	r.todo = p.Operations
	r.upgrade = p.Upgrade.Clone()
	if r.upgrade != nil {
		r.upgrade.Identify(r.locker.Stamp())
	}
	return r.Drivers.Bind(r.lease, driver.Work{Release: p.Release, Steps: p.Steps(plan.Run, plan.Keep), Hooks: p.Mode != plan.Sync})
}

func (r *run) do(action plan.Operation) error {
	switch a := action.(type) {
	case plan.RunHook:
		attempt := r.attemptAt(plan.RunStep{})
		attempt.WillPrepare = a.Hook == steps.HookCheck && plan.Has[plan.EndPrepare](r.plan)
		return r.hook(a.Hook, attempt)
	case plan.CheckJobs:
		err := r.checkJobsBeforeRollback()
		r.unwound = err != nil // That would wait for the same Jobs.
		return err
	case plan.Open:
		r.record.Open(r.upgrade, r.plan.Events, r.locker.Stamp())
		r.record.NoteValuesFor(r.plan.Release.ValuesFor())
		r.record.NoteRegistry(r.plan.Registry)
		r.opened = true
	case plan.BeginPrepare:
		return r.beginPrepare()
	case plan.EndPrepare:
		return r.endPrepare()
	case plan.PassWindow:
		return r.passWindow()
	case plan.PassGate:
		err := r.passGate()
		if heldBy(err) != nil {
			r.noteHeld()
		}
		return err
	case plan.PassApproval:
		return r.passApproval(a.ID)
	case plan.UndoStep:
		if err := r.Drivers.Bind(r.lease, workOf(r.plan.Release, []plan.UndoStep{a})); err != nil {
			return err
		}
		err := r.undo(r.attemptAt(plan.RunStep{}), a)
		r.unwound = err != nil
		return err
	case plan.Pause:
		r.upgrade.Rest(checkpoint.Pause{Kind: a.Kind, By: r.Actor})
	case plan.RunStep:
		if a.Step.ID.Stage() != steps.Prepare {
			r.advanced = true
			defer r.forgetUndone()
		}
		return r.stepInTurn(r.attemptAt(a))
	case plan.CheckObjects:
		return r.checkObjects(r.work, r.record, r.plan, r.upgrade)
	case plan.SyncStep:
		return r.syncStep(r.attemptAt(plan.RunStep(a)))
	case plan.SkipStep:
		r.Progress.Emit(progress.Skipped{Step: a.ID, Why: a.Why})
	case plan.CleanUp:
		return r.cleanUp(a.Steps)
	case plan.UpdateInventory:
		return r.updateInventory(inventory.BeforeApply)
	case plan.NoteMigrated:
		return r.updateInventory(inventory.AfterMigrate)
	case plan.Prune:
		return r.updateInventory(inventory.AfterApply)
	case plan.Finish:
		return r.record.Finish(r.locker.Stamp())
	default:
		return fmt.Errorf("the engine cannot carry out a %T", action)
	}
	return nil
}

// stepInTurn runs a step, and goes on only if no done step has used an output that it has changed.
func (r *run) stepInTurn(a driver.Attempt) error {
	if err := r.awaitJobs(a); err != nil {
		r.unwound = true // That would wait for the same Jobs again.
		return err
	}
	if err := r.step(a); err != nil {
		return err
	}
	return r.plan.CheckOutputs(r.record)
}

// conclude leaves the record as the run's mode wants it, however the run ended.
func (r *run) conclude() {
	u := r.record.Upgrade
	switch {
	case r.mode == plan.Replay && u != nil && u.Prepared == nil:
		r.abandonReplay()
	case r.opened && u != nil && len(r.summary.Ran) > 0 && !plan.Has[plan.EndPrepare](r.plan):
		// What the steps themselves wrote there is no reason to warn the next run.
		u.NoteOtherFiles(r.plan.Release.OtherFiles())
	case r.mode == plan.Sync && len(r.summary.Changes) > 0:
		r.record.Log(r.locker.Stamp(), checkpoint.Event{
			Kind:   checkpoint.EventSynced,
			Target: r.record.Applied.Target,
			Detail: strings.Join(r.summary.Changes, ", "),
		})
	}
}

func (r *run) attemptAt(a plan.RunStep) driver.Attempt {
	attempt := r.attemptFor(r.plan, a.Step)
	attempt.Upgrade = r.upgrade
	attempt.Applied = r.record.Applied
	attempt.Task = a.Task
	if r.upgrade == nil {
		attempt.Past = r.record.AsUpgrade()
		attempt.ReadScript = r.scriptReader(r.work, r.plan.Release)
	}
	return attempt
}

// cleanUp comes after the last step's checkpoint. Its failure is no failure of the run: the next run cleans up again.
func (r *run) cleanUp(list []steps.Step) error {
	if err := r.saveIfUnsaved(); err != nil {
		return err
	}
	changes, err := r.Drivers.CleanUp(r.work, r.attemptAt(plan.RunStep{}), list)
	if err != nil && r.stopped() == nil {
		r.Progress.Emit(progress.Warning{Text: err.Error()})
	}
	if r.plan.Mode != plan.Sync {
		return nil
	}
	r.summary.Changes = append(r.summary.Changes, describe(changes)...)
	return cmp.Or(r.updateInventory(inventory.AfterSync), r.stopped())
}
