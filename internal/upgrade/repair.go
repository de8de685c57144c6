package upgrade

import (
	"context"
	"errors"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// change runs act under the lock, unless needed refuses or finds nothing to do.
func (r *Runner) change(ctx context.Context, needed func(*checkpoint.Record) (bool, error), act func(*session) error) (Summary, error) {
	var summary Summary
	s, err := r.lock(ctx, time.Now().Add(r.Wait), &summary, needed)
	if s != nil {
		err = s.close(act(s))
	}
	return summary, err
}

// Baseline records the version that the cluster runs. With replace, it corrects a wrong or a corrupt record.
func (r *Runner) Baseline(ctx context.Context, name steps.Component, to version.Target, replace bool, reason string) (Summary, error) {
	var applied *checkpoint.Applied
	decide := func(record *checkpoint.Record) (needed bool, err error) {
		applied, err = plan.Baseline(r.Tree, record, to, replace)
		return applied != nil, err
	}
	act := func(s *session) error {
		s.record.Baseline(applied, reason, r.Locker.Stamp())
		return nil
	}
	snapshot, err := checkpoint.Read(ctx, r.Locker.Store)
	if _, corrupt := errors.AsType[*checkpoint.CorruptError](err); !corrupt || !replace {
		if err != nil {
			return Summary{}, err
		}
		return r.change(ctx, decide, act)
	}

	// A corrupt record has no lock to take. One conditional write replaces it, so that it is never seen as empty.
	record := checkpoint.Salvage(name, err)
	if err := plan.CheckCluster(record, r.ClusterName); err != nil {
		return Summary{}, err
	}
	if applied, err = plan.Baseline(r.Tree, record, to, true); err != nil {
		return Summary{}, err
	}
	record.ClusterName = r.ClusterName
	record.Baseline(applied, reason, r.Locker.Stamp())
	record.History[len(record.History)-1].Detail = "replaces a corrupt record"
	return Summary{Record: record, Wrote: true}, r.Locker.Overwrite(ctx, record, snapshot.Revision)
}

// Resolve settles one step by hand.
func (r *Runner) Resolve(ctx context.Context, res plan.Resolution) (Summary, error) {
	var settled checkpoint.Step
	return r.change(ctx, func(record *checkpoint.Record) (needed bool, err error) {
		settled, err = plan.Resolve(r.Tree, record, res)
		return true, err
	}, func(s *session) error {
		s.record.Upgrade.Put(settled)
		if settled.State == checkpoint.Done && res.ID.Stage() != steps.Prepare {
			s.record.Upgrade.Started = true
		}
		s.record.Log(r.Locker.Stamp(), checkpoint.Event{Kind: checkpoint.EventResolved, Step: res.ID, Detail: string(res.Action), Reason: res.Reason})
		return nil
	})
}

// Abort closes the open upgrade without applying it.
func (r *Runner) Abort(ctx context.Context, restored bool, reason string) (Summary, error) {
	reliance := func(ctx context.Context, record *checkpoint.Record) error {
		if record.Upgrade.Gate == checkpoint.GateUnpublished {
			return nil
		}
		peers, err := r.peers(ctx, record.Name)
		if err != nil {
			return err
		}
		return plan.CheckReliance(record, peers)
	}
	return r.change(ctx, func(record *checkpoint.Record) (bool, error) {
		if record.Upgrade == nil {
			return false, nil
		}
		if err := reliance(ctx, record); err != nil {
			return false, err
		}
		return true, plan.CheckAbort(record, restored)
	}, func(s *session) error {
		u := s.record.Upgrade
		// Say so first, then look again: a peer that starts meanwhile either sees this, or is seen.
		u.Aborting = true
		if err := s.save(0); err != nil {
			return err
		}
		err := s.persist(func() error { return reliance(s.work, s.record) })
		if err == nil {
			err = s.abortedHook()
		}
		if u.Aborting = false; err == nil {
			s.record.Abort(reason, r.Locker.Stamp())
		}
		return err
	})
}

func (s *session) abortedHook() error {
	if s.Tree == nil || s.Tree.Settings.Hooks[steps.HookAborted] == "" {
		return nil
	}
	if err := s.Executor.Bind(s.lease); err != nil {
		return err
	}
	u := s.record.Upgrade
	return s.hook(steps.HookAborted, Attempt{Upgrade: u, Release: s.Tree.Release(u.To.Version.Release())})
}

// Unlock frees the lock, and returns it as it was found, or nil.
func (r *Runner) Unlock(ctx context.Context, force bool, reason string) (Summary, *checkpoint.Lock, error) {
	snapshot, err := checkpoint.Read(ctx, r.Locker.Store)
	summary := Summary{Record: snapshot.Record}
	if err != nil || snapshot.Record.Lock == nil {
		return summary, nil, err
	}
	if err := plan.CheckCluster(snapshot.Record, r.ClusterName); err != nil {
		return summary, nil, err
	}
	lock, err := r.Locker.Unlock(ctx, force, reason)
	if err == nil {
		snapshot, err = checkpoint.Read(ctx, r.Locker.Store)
	}
	return Summary{Record: snapshot.Record}, lock, err
}
