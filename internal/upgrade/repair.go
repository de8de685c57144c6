package upgrade

import (
	"context"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// change runs act under the lock, unless needed refuses or finds nothing to do.
func (e *Engine) change(ctx context.Context, needed func(*checkpoint.Record) (bool, error), act func(*session) error) (Summary, error) {
	var summary Summary
	s, err := e.lock(ctx, time.Now().Add(e.Wait), &summary, needed)
	if s != nil {
		err = s.close(act(s))
		summary.Offers = plan.Next(summary.Record, plan.Request{})
	}
	return summary, err
}

// releaseAtHand reads a version's release, or returns nil without a tree or a folder for it.
func (e *Engine) releaseAtHand(v version.Version) (*steps.Release, error) {
	if e.Tree == nil {
		return nil, nil
	}
	return e.ReadRelease(v.Release())
}

// Baseline records the version that the cluster runs, or corrects a wrong or a corrupt record.
func (e *Engine) Baseline(ctx context.Context, request plan.BaselineRequest) (Summary, error) {
	e.salter.Follow(request.To.Version.Release(), nil) // A baseline keeps no digest of the record.
	release, err := e.releaseAtHand(request.To.Version)
	if err != nil {
		return Summary{}, err
	}
	// A name from the settings is there in every command, so only the flag shows that a person means to change it.
	e.renamesCluster = request.Replace && request.ClusterName != ""
	snapshot, err := store.Read(ctx, e.Store)
	if store.FaultOf(err) == store.Corrupt && request.Replace {
		return e.replaceCorrupt(ctx, checkpoint.Salvage(e.Settings.Name, err), snapshot.Revision, release, request)
	} else if err != nil {
		return Summary{}, err
	}
	var applied *checkpoint.Applied
	return e.change(ctx, func(record *checkpoint.Record) (needed bool, err error) {
		applied, err = plan.Baseline(release, record, request)
		return applied != nil, err
	}, func(s *session) error {
		otherValues := e.renamesCluster && plan.CheckValuesFor(s.record, release) != nil
		if s.record.ClusterName != e.ClusterName || otherValues {
			// If only the name was wrong, the record still knows best which steps have run.
			s.record.RenameCluster(e.ClusterName, request.Reason, e.locker.Stamp())
			if plan.CheckApplied(s.record, request.To) == nil && !s.record.Applied.StepsUnknown {
				return nil
			}
		}
		fresh := s.record.Phase() == checkpoint.Unknown
		e.noteBaselineImages(s.record, applied)
		if release != nil {
			applied.NoteSource(e.sourceOf(ctx, release))
		}
		s.record.Baseline(applied, request.Reason, e.locker.Stamp())
		if release == nil && !fresh {
			return nil
		}
		if release != nil {
			s.record.NoteValuesFor(release.ValuesFor())
		}
		if err := e.Drivers.Bind(s.lease, driver.Work{}); err != nil {
			return err
		}
		return e.Drivers.UpdateInventory(s.work, inventory.AtBaseline, inventory.Input{Release: release, Applied: applied, Fresh: fresh})
	})
}

// replaceCorrupt has no lock to take. One conditional write replaces the record, so that it is never seen as empty.
func (e *Engine) replaceCorrupt(ctx context.Context, record *checkpoint.Record, at store.Revision, release *steps.Release, request plan.BaselineRequest) (Summary, error) {
	if err := plan.CheckCluster(record, e.ClusterName); err != nil && !e.renamesCluster {
		return Summary{}, err
	}
	record.NameCluster(e.ClusterName)
	applied := checkpoint.NewBaseline(nil, request.To, release)
	e.noteBaselineImages(record, applied)
	record.BaselineSalvaged(applied, request.Reason, e.locker.Stamp())
	return Summary{Record: record, Wrote: true}, e.locker.Overwrite(ctx, record, at)
}

// Abort closes the open upgrade without applying it, and returns it.
func (e *Engine) Abort(ctx context.Context, request plan.AbortRequest) (Summary, *checkpoint.Upgrade, error) {
	var u *checkpoint.Upgrade
	reliance := func(ctx context.Context, record *checkpoint.Record) error {
		if record.Upgrade.Gate == checkpoint.GateUnpublished {
			return nil
		}
		peers, err := e.peers(ctx, record.Name)
		if err != nil {
			return err
		}
		return plan.CheckReliance(record, peers)
	}
	summary, err := e.change(ctx, func(record *checkpoint.Record) (bool, error) {
		if record.Upgrade == nil {
			return false, nil
		}
		if err := reliance(ctx, record); err != nil {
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
		err := s.persist(func() error { return reliance(s.work, s.record) })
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

// Unlock frees the lock, and returns it as it was found, or nil.
func (e *Engine) Unlock(ctx context.Context, force bool, reason string) (Summary, *checkpoint.Lock, error) {
	snapshot, err := store.Read(ctx, e.Store)
	summary := Summary{Record: snapshot.Record}
	if err != nil || snapshot.Record.Lock == nil {
		return summary, nil, err
	}
	if err := plan.CheckCluster(snapshot.Record, e.ClusterName); err != nil {
		return summary, nil, err
	}
	e.identify(ctx)
	lock, err := e.locker.Unlock(ctx, force, reason)
	if err == nil {
		snapshot, err = store.Read(ctx, e.Store)
	}
	return Summary{Record: snapshot.Record}, lock, err
}
