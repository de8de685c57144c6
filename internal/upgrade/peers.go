package upgrade

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

const peerInterval = time.Second

// peers reads the other components' records. One that cannot be read might require this
// component, so it is an error.
func (e *Engine) peers(ctx context.Context, self steps.Component) ([]*checkpoint.Record, error) {
	listed, err := store.ReadAll(ctx, e.Store)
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

// hold says what keeps the record's prepared upgrade from going on, or is nil.
func (e *Engine) hold(ctx context.Context, record *checkpoint.Record) (*plan.Hold, error) {
	if record.Upgrade == nil || record.Upgrade.Prepared == nil {
		return nil, nil
	}
	if own := plan.OwnHold(record, e.now()); own != nil {
		return own, nil
	}
	_, err := e.judge(ctx, record, record.Upgrade)
	if hold := heldBy(err); hold != nil {
		return hold, nil
	}
	return nil, err
}

// judge reads the peers' records and the version of Kubernetes. It returns a [plan.Hold], or the peers' upgrades that u relies on.
func (e *Engine) judge(ctx context.Context, record *checkpoint.Record, u *checkpoint.Upgrade) ([]checkpoint.UpgradeID, error) {
	if u.Gate == checkpoint.GatePassed || e.PassHolds {
		return u.ReliesOn, nil
	}
	var world plan.World
	var err error
	if world.Peers, err = e.peers(ctx, record.Name); err != nil {
		return nil, err
	}
	if _, asked := u.Terms.Requires[steps.Kubernetes]; asked && e.Cluster != nil {
		if world.Kubernetes, err = e.Cluster.Version(ctx); err != nil {
			return nil, &cluster.Error{Doing: "read the API server's version", Cause: err}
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
		err := s.retryRead(func() (err error) {
			relies, err = s.judge(s.work, s.record, u)
			return err
		})
		if err != nil {
			u.WithdrawClaim(earlier)
			return err
		}
		if added := u.ClaimGate(relies); claimed && !added {
			u.PassGate()
			break
		}
		if err := s.save(0); err != nil {
			return err
		}
	}
	return nil
}

// isTransient reports an error of a read that could succeed later.
func isTransient(err error) bool { return store.Transient(err) || errors.As(err, new(*cluster.Error)) }

// retryRead repeats a read through an outage, for as long as the lock lasts. A denial is an answer, not an outage.
func (s *session) retryRead(read func() error) error {
	start := time.Now()
	for {
		err := read()
		if !isTransient(err) || apierrors.IsForbidden(err) || time.Since(start) > s.TTL {
			return err
		}
		if err := clock.Sleep(s.work, peerInterval); err != nil {
			return err
		}
	}
}

// awaitHold returns nil once the hold on an upgrade is worth another run, or else why the wait ended.
func (e *Engine) awaitHold(ctx context.Context, hold *plan.Hold, deadline time.Time, id checkpoint.UpgradeID) error {
	logged := ""
	for hold.Cycle == nil && time.Now().Add(hold.Left).Before(deadline) {
		if logged != hold.Error() {
			logged = hold.Error()
			e.Progress.Emit(progress.Held{Why: logged, Left: time.Until(deadline)})
		}
		if err := clock.Sleep(ctx, min(peerInterval, time.Until(deadline))); err != nil {
			return err
		}
		var again *plan.Hold
		snapshot, err := store.Read(ctx, e.Store)
		if err == nil {
			if u := snapshot.Record.Upgrade; u == nil || u.ID != id {
				return nil
			}
			again, err = e.hold(ctx, snapshot.Record)
		}
		if again != nil {
			hold = again
		} else if !isTransient(err) {
			return err
		}
	}
	return hold
}
