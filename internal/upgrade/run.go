package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Run runs a request. While other components hold it up, it waits without the lock, and then plans again.
func (e *Engine) Run(ctx context.Context, request plan.Request) (Summary, error) {
	patience := time.Now().Add(e.Wait)
	var summary Summary
	var awaited checkpoint.UpgradeID
	for {
		err := e.planAndRun(ctx, patience, &summary, func(record *checkpoint.Record) (*plan.Plan, error) {
			if err := plan.CheckStillOpen(record, awaited); err != nil {
				return nil, err
			}
			return e.decide(record, request)
		})
		hold, held := errors.AsType[*plan.Hold](err)
		if !held {
			return summary, err
		}
		request.To, awaited = hold.To, summary.Record.Upgrade.ID
		if err := e.awaitPeers(ctx, hold, patience, awaited); err != nil {
			return summary, err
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
		if summary.Plan = p; err != nil || p.Idle() {
			return false, err
		}
		// Once is enough while waiting for the lock.
		if checked == nil || record.Lock == nil {
			if err = e.check(p, true); err == nil {
				checked = p
			}
		}
		return true, err
	})
	p := summary.Plan
	if p != nil {
		for _, warning := range p.Warnings {
			e.Progress.Emit(progress.Warning{Text: warning})
		}
	}
	if s == nil {
		return err
	}
	r := &run{session: s, plan: p, upgrade: p.Upgrade.Clone(), earlier: s.record.Upgrade}
	if checked != p {
		err = e.check(p, true)
	}
	if err == nil {
		err = r.carryOut()
	}
	err = s.close(err)
	if summary.Offers = plan.Again(p.Request); r.opened {
		summary.Offers = plan.Next(summary.Record, p.Request)
	}
	return err
}

// run is one plan being carried out.
type run struct {
	*session
	plan    *plan.Plan
	upgrade *checkpoint.Upgrade // the plan's, which Open puts in the record; nil in a sync
	earlier *checkpoint.Upgrade // the open upgrade as the run found it
	opened  bool
}

func (r *run) carryOut() error {
	if err := r.Drivers.Bind(r.lease, driver.Work{Release: r.plan.Release, Steps: r.plan.Steps(plan.Run, plan.Keep), Hooks: r.plan.Mode != plan.Sync}); err != nil {
		return err
	}
	if r.upgrade != nil {
		r.upgrade.Identify(r.locker.Stamp())
	}
	defer r.conclude()
	for _, action := range r.plan.Actions {
		if err := r.do(action); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) do(action plan.Action) error {
	switch a := action.(type) {
	case plan.RunHook:
		return r.hook(a.Hook, r.attemptAt(plan.RunStep{}))
	case plan.Open:
		r.record.Open(r.upgrade, r.plan.Events, r.locker.Stamp())
		r.opened = true
	case plan.BeginPrepare:
		return r.beginPrepare()
	case plan.EndPrepare:
		return r.endPrepare()
	case plan.PassGate:
		return r.passGate()
	case plan.RunStep:
		return r.step(r.attemptAt(a))
	case plan.SyncStep:
		return r.syncStep(r.attemptAt(plan.RunStep(a)))
	case plan.SkipStep:
		r.Progress.Emit(progress.Skipped{Step: a.ID, Why: a.Why})
	case plan.CleanUp:
		return r.cleanUp(a.Steps)
	case plan.Finish:
		return r.record.Finish(r.locker.Stamp())
	default:
		return fmt.Errorf("the engine cannot carry out a %T", action)
	}
	return nil
}

// conclude leaves the record as the run's mode wants it, however the run ended.
func (r *run) conclude() {
	switch {
	case r.plan.Mode == plan.Replay && r.upgrade.Prepared == nil:
		r.upgrade.RestorePrepare(r.earlier)
	case r.plan.Mode == plan.Sync && len(r.summary.Changes) > 0:
		r.record.Log(r.locker.Stamp(), checkpoint.Event{Kind: checkpoint.EventSynced, Target: r.record.Applied.Target, Detail: strings.Join(r.summary.Changes, ", ")})
	}
}

func (r *run) attemptAt(a plan.RunStep) driver.Attempt {
	return driver.Attempt{Upgrade: r.upgrade, Release: r.plan.Release, Step: a.Step, Task: a.Task, ForceConflicts: r.plan.Request.ForceConflicts}
}

func (r *run) beginPrepare() error {
	before, err := r.Settings.ReadWorkspace()
	if err == nil {
		r.upgrade.BeginPrepare(before.Files)
	}
	return err
}

func (r *run) endPrepare() error {
	after, err := r.Settings.ReadWorkspace()
	if err == nil {
		err = r.plan.CheckReplay(r.record, r.earlier, after)
	}
	if err != nil {
		return err
	}
	if r.record.EndPrepare(after.Files, r.locker.Stamp()); plan.Has[plan.PassGate](r.plan) {
		return r.plan.CheckConfigVersion(r.record, after)
	}
	return nil
}

// cleanUp comes after the last step's checkpoint. Its failure is no failure of the run: the next run cleans up again.
func (r *run) cleanUp(list []steps.Step) error {
	if r.unsaved != nil {
		if err := r.save(0); err != nil {
			return err
		}
	}
	changes, err := r.Drivers.CleanUp(r.work, r.plan.Release, list)
	if err != nil && r.stopped() == nil {
		r.Progress.Emit(progress.Warning{Text: fmt.Sprintf("old versions were kept: %v", err)})
	}
	if r.plan.Mode != plan.Sync {
		return nil
	}
	r.summary.Changes = append(r.summary.Changes, changes...)
	return r.stopped()
}
