package upgrade

import (
	"context"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// Abort closes the open upgrade without applying it, and returns it.
func (e *Engine) Abort(ctx context.Context, request plan.AbortRequest) (Summary, *checkpoint.Upgrade, error) {
	var u *checkpoint.Upgrade
	summary, err := e.change(ctx, func(record *checkpoint.Record) (bool, error) {
		if record.Upgrade == nil {
			return false, nil
		}
		if err := e.checkNotReliedOn(ctx, record); err != nil {
			return false, err
		}
		return true, plan.CheckAbort(record, request.Restored)
	}, func(s *session) error {
		u = s.record.Upgrade
		release, _ := s.openRelease(s.work, s.record) // A step with a fault has started no Job, and the hook gets only the folder's name.
		if err := s.checkJobsEnded(u, release, request); err != nil {
			return err
		}
		// Say so first, then look again: a peer that starts meanwhile either sees this, or is seen.
		u.BeginAbort()
		if err := s.save(0); err != nil {
			return err
		}
		err := s.retryRead(func() error { return s.checkNotReliedOn(s.work, s.record) })
		if err == nil {
			err = s.abortedHook(release)
		}
		u.CancelAbort()
		if err == nil {
			s.record.Abort(request.Reason, e.locker.Stamp())
		}
		return err
	})
	// Never a resume: once the cluster is restored, that would take undone steps for done.
	summary.Offers = plan.Again(request)
	return summary, u, err
}

func (s *session) abortedHook(release *steps.Release) error {
	if s.Settings.Hooks[steps.HookAborted] == "" {
		return nil
	}
	if err := s.Drivers.Bind(s.lease, driver.Work{Hooks: true}); err != nil {
		return err
	}
	return s.hook(steps.HookAborted, driver.Attempt{Upgrade: s.record.Upgrade, Release: release})
}

// checkNotReliedOn refuses to close an upgrade on which another component has started to rely.
func (e *Engine) checkNotReliedOn(ctx context.Context, record *checkpoint.Record) error {
	if record.Upgrade.Gate == checkpoint.GateUnpublished {
		return nil
	}
	peers, err := e.peers(ctx, record.Name)
	if err != nil {
		return err
	}
	return plan.CheckReliance(record, peers)
}
