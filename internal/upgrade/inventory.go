package upgrade

import (
	"context"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// This file says when the inventory is looked at.

func (e *Engine) inventoryInput(release *steps.Release, applied *checkpoint.Applied, u *checkpoint.Upgrade) inventory.Input {
	in := inventory.Input{Release: release, Upgrade: u, Applied: applied, Fresh: applied == nil && !u.Started}
	in.ReadApplied = func() *steps.Release {
		if applied == nil {
			return nil
		}
		return e.folderOf(applied.Version)
	}
	return in
}

// Dropped says what a plan would do with the objects that its target no longer has.
func (e *Engine) Dropped(ctx context.Context, record *checkpoint.Record, p *plan.Plan) ([]*inventory.Drop, error) {
	if !plan.Has[plan.Prune](p) {
		return nil, nil
	}
	drops, err := e.Drivers.Dropped(ctx, e.inventoryInput(p.Release, record.Applied, p.Upgrade))
	if err != nil && ctx.Err() == nil {
		return nil, &PruneError{Cause: err}
	}
	return drops, context.Cause(ctx)
}

// updateInventory comes after a checkpoint, so that a kill in it repeats no step.
func (r *run) updateInventory(moment inventory.Moment) error {
	if err := r.saveIfUnsaved(); err != nil {
		return err
	}
	err := r.Drivers.UpdateInventory(r.work, moment, r.inventoryInput(r.plan.Release, r.record.Applied, r.upgrade))
	if err == nil {
		return nil
	}
	if stopped := r.stopped(); stopped != nil {
		return stopped
	}
	failure := &PruneError{Cause: err}
	r.record.Log(r.locker.Stamp(), checkpoint.Event{Kind: checkpoint.EventFailed, Detail: failure.Error()})
	return failure
}
