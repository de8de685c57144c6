package upgrade

import (
	"context"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// Resolve settles steps by hand, all or none of them, and returns them as settled.
func (e *Engine) Resolve(ctx context.Context, request plan.ResolveRequest) (Summary, []checkpoint.Step, error) {
	var settled []checkpoint.Step
	var release *steps.Release
	summary, err := e.change(ctx, func(record *checkpoint.Record) (needed bool, err error) {
		if record.Upgrade != nil {
			// But for --accept, the release serves only to know a step that the record lacks, however faulty it is.
			if release, err = e.openRelease(ctx, record); err != nil && request.Choice == plan.Accept {
				return false, err
			}
		}
		settled, err = plan.Resolve(release, record, request)
		return true, err
	}, func(s *session) error {
		here := e.lookAtCheckout(s.work, release, s.record)
		if request.Choice == plan.Accept {
			if err := s.acceptBases(release, here, settled); err != nil {
				return err
			}
		}
		u := s.record.Upgrade
		for _, step := range settled {
			u.NoteSource(plan.SourceAfterResolve(u, step, here))
			s.record.Resolve(step, string(request.Choice), request.Reason, e.locker.Stamp())
		}
		for i, step := range settled {
			settled[i] = *u.Step(step.ID) // An undo before its turn is pending again.
		}
		return nil
	})
	return summary, settled, err
}

// acceptBases has done steps count as if they had run with the files and outputs of now, and had left their objects as they are now.
func (s *session) acceptBases(release *steps.Release, here plan.Checkout, settled []checkpoint.Step) error {
	u := s.record.Upgrade
	lasting := slices.DeleteFunc(plan.LastingSteps(u, release), func(step steps.Step) bool {
		return !slices.ContainsFunc(settled, func(accepted checkpoint.Step) bool { return accepted.ID == step.ID })
	})
	found, err := s.inspect(s.work, driver.Attempt{Upgrade: u, Release: release}, lasting, nil)
	if err != nil {
		return err
	}
	found = s.withoutUnreadable(found)
	for i, step := range settled {
		var changes []steps.Digest
		for _, d := range found {
			if d.Step == step.ID {
				changes = append(changes, d.Change)
			}
		}
		settled[i].AcceptBasis(here.Named, u.Outputs(step.ID), changes)
	}
	return nil
}

// ForgetKept is for a rollback with --restored that comes when another has ended. It returns the migrations that no longer count as kept.
func (e *Engine) ForgetKept(ctx context.Context, request plan.Request) (summary Summary, ids []steps.ID, err error) {
	summary, err = e.change(ctx, func(record *checkpoint.Record) (bool, error) {
		ids = plan.RestoredAfterwards(record, request)
		if ids != nil && request.Reason == "" {
			return false, plan.Usagef(`--restored is kept in the history, so say why with --reason "…"`)
		}
		return ids != nil, nil
	}, func(s *session) error {
		s.record.ForgetKept(ids, request.Reason, e.locker.Stamp())
		return nil
	})
	return summary, ids, err
}
