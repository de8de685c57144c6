package upgrade

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

const peerInterval = time.Second

// peers reads the other components' records. One that cannot be read might require this
// component, so it is an error.
func (r *Runner) peers(ctx context.Context, self steps.Component) ([]*checkpoint.Record, error) {
	listed, err := checkpoint.ReadAll(ctx, r.Locker.Store)
	if err != nil {
		return nil, err
	}
	var records []*checkpoint.Record
	for _, entry := range listed {
		switch {
		case entry.Name == self:
		case entry.Err != nil:
			return nil, &PeerError{Name: entry.Name, Cause: entry.Err}
		default:
			records = append(records, entry.Record)
		}
	}
	return records, nil
}

// PeerError is another component's record that cannot be read.
type PeerError struct {
	Name  steps.Component
	Cause error
}

func (e *PeerError) Error() string { return e.Cause.Error() }
func (e *PeerError) Unwrap() error { return e.Cause }

// Held returns a [plan.Hold] if the record's prepared upgrade may not start yet.
func (r *Runner) Held(ctx context.Context, record *checkpoint.Record) error {
	if record.Upgrade == nil || record.Upgrade.Prepared == nil {
		return nil
	}
	_, err := r.judge(ctx, record, record.Upgrade)
	return err
}

// judge reads the world and returns a [plan.Hold], or the peers' upgrades that u relies on.
func (r *Runner) judge(ctx context.Context, record *checkpoint.Record, u *checkpoint.Upgrade) ([]checkpoint.UpgradeID, error) {
	if u.Gate == checkpoint.GatePassed {
		return u.ReliesOn, nil
	}
	var world plan.World
	var err error
	if world.Peers, err = r.peers(ctx, record.Name); err != nil {
		return nil, err
	}
	if _, asked := u.Terms.Requires[steps.Kubernetes]; asked && r.Kubernetes != nil {
		if world.Kubernetes, err = r.Kubernetes(ctx); err != nil {
			return nil, &checkpoint.StoreError{Op: checkpoint.OpRead, Where: "the API server's version", Cause: err}
		}
	}
	relies, hold := plan.Judge(record, u, world)
	if hold != nil {
		return nil, hold
	}
	return relies, nil
}

// passGate lets the upgrade leave prepare. It goes on only after a look at the peers that
// was taken when its claim, and all that it relies on, was already stored.
func (s *session) passGate() error {
	u := s.record.Upgrade
	earlier := slices.Clone(u.ReliesOn)
	for claimed := false; u.Gate != checkpoint.GatePassed; claimed = true {
		var relies []checkpoint.UpgradeID
		err := s.persist(func() (err error) {
			relies, err = s.judge(s.work, s.record, u)
			return err
		})
		if err != nil {
			u.Gate, u.ReliesOn = checkpoint.GatePublished, nil
			if u.Started {
				u.ReliesOn = earlier
			}
			return err
		}
		relies = slices.DeleteFunc(relies, func(id checkpoint.UpgradeID) bool { return slices.Contains(u.ReliesOn, id) })
		if claimed && len(relies) == 0 {
			u.Gate = checkpoint.GatePassed
			break
		}
		u.Gate, u.ReliesOn = checkpoint.GateClaimed, append(u.ReliesOn, relies...)
		if err := s.save(0); err != nil {
			return err
		}
	}
	return nil
}

// persist repeats a read through an outage, for as long as the lock lasts. A denial is an answer, not an outage.
func (s *session) persist(read func() error) error {
	for start := time.Now(); ; {
		err := read()
		if !checkpoint.Transient(err) || checkpoint.Denied(err) || time.Since(start) > s.Locker.TTL {
			return err
		}
		if err := checkpoint.Sleep(s.work, peerInterval); err != nil {
			return err
		}
	}
}

// awaitPeers returns nil once the hold is worth another run, or else why the wait ended.
func (r *Runner) awaitPeers(ctx context.Context, hold *plan.Hold, patience time.Time, summary *Summary) error {
	id := summary.Record.Upgrade.ID
	for told := ""; hold.Cycle == nil && time.Now().Before(patience); {
		if told != hold.Error() {
			told = hold.Error()
			r.Log.Info().Msgf("%s; waiting for up to %s", told, time.Until(patience).Round(time.Second))
		}
		if err := checkpoint.Sleep(ctx, min(peerInterval, time.Until(patience))); err != nil {
			return err
		}
		snapshot, err := checkpoint.Read(ctx, r.Locker.Store)
		if err == nil {
			if u := snapshot.Record.Upgrade; u == nil || u.ID != id {
				return nil
			}
			err = r.Held(ctx, snapshot.Record)
		}
		if again, held := errors.AsType[*plan.Hold](err); held {
			hold = again
		} else if !checkpoint.Transient(err) {
			return err
		}
	}
	return hold
}
