package upgrade

import (
	"context"
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// This file has the holds that need no other component: approvals and windows.

// now is the API server's time as of its latest reply. With a state file, there is only this machine's.
func (e *Engine) now() time.Time {
	if e.Cluster != nil && !e.Cluster.Now().IsZero() {
		return e.Cluster.Now()
	}
	return time.Now()
}

// passWindow lets an upgrade begin to change the cluster.
func (r *run) passWindow() error {
	// The save's reply also brings the server's clock, however long prepare has taken.
	if err := r.save(0); err != nil {
		return err
	}
	now := r.now()
	opens := r.plan.Release.Window.Opens(now)
	pause := checkpoint.Pause{Kind: checkpoint.Held, By: r.Actor}
	if !opens.IsZero() && !r.plan.Request.Now && !r.PassHolds {
		pause.Until = opens
		r.upgrade.Rest(pause)
		return plan.HoldUntil(r.record, r.upgrade.To, opens, now)
	}
	r.upgrade.Rest(pause)
	if !opens.IsZero() {
		r.record.Log(r.locker.Stamp(), checkpoint.Event{
			Kind:   checkpoint.EventOverridden,
			Detail: "the window was closed",
			Reason: r.plan.Request.Reason,
		})
	}
	return nil
}

// passApproval lets a step start that a person has agreed to, as the upgrade is now.
func (r *run) passApproval(id steps.ID) error {
	if err := r.noteChartsFrom(id); err != nil {
		return err
	}
	s := r.upgrade.Step(id)
	if !r.upgrade.LacksApproval(s) {
		return nil
	}
	if r.PassHolds {
		r.record.Approve(id, "passed by step test", r.locker.Stamp())
		return nil
	}
	if s.Approval != nil {
		r.Progress.Emit(progress.Warning{Text: fmt.Sprintf("the approval of %s %s is void, as the target, that step or a later one has changed since", id, s.Approval.By.Phrase())})
		r.record.VoidApproval(id, r.locker.Stamp())
	}
	r.noteHeld()
	return plan.HoldFor(r.record, s)
}

// noteHeld records that a hold ends this run. An undo that an earlier run has left owed stays so.
func (r *run) noteHeld() {
	if r.advanced || !r.upgrade.Owes(checkpoint.Actor{}) {
		r.upgrade.Rest(checkpoint.Pause{Kind: checkpoint.Held, By: r.Actor})
	}
}

// Approve records a person's agreement to a step, and returns that step.
func (e *Engine) Approve(ctx context.Context, request plan.ApproveRequest) (Summary, steps.ID, error) {
	var id steps.ID
	summary, err := e.change(ctx, func(record *checkpoint.Record) (needed bool, err error) {
		id, needed, err = plan.Approve(record, request)
		return needed, err
	}, func(s *session) error {
		s.record.Approve(id, request.Reason, e.locker.Stamp())
		return nil
	})
	return summary, id, err
}
