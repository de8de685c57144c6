// Package lock lets one runner at a time write a record. The lock is a field of that record, so every write proves that its writer holds it.
package lock

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/progress"
)

const (
	pollInterval = 250 * time.Millisecond
	// skewAllowance covers API servers of one cluster whose clocks differ.
	skewAllowance = time.Minute
	// slowWriteTimeout is above the 34 s after which the API server itself gives a write up.
	slowWriteTimeout = 40 * time.Second
	signalAllowance  = 2 * time.Second
)

// Locker takes and frees the lock of one record.
type Locker struct {
	Store    store.Store
	Self     checkpoint.Actor
	TTL      time.Duration
	Progress progress.Sink
	// Version is that of step. ServerNow is the store's clock, and may be nil.
	Version   string
	ServerNow func() time.Time
	// Presence is published with the lock. Gone reports whether a holder's presence is
	// provably over. Both are optional.
	Presence checkpoint.Presence
	Gone     func(checkpoint.Presence) bool

	slow atomic.Bool // a write has timed out
}

// Stamp is this runner, now.
func (k *Locker) Stamp() checkpoint.Stamp {
	stamp := checkpoint.Stamp{By: k.Self, At: time.Now().UTC().Truncate(time.Second), Runner: k.Version}
	if k.ServerNow != nil {
		stamp.ServerAt = k.ServerNow()
	}
	return stamp
}

type finalError struct{ error }

// Final marks an error of Acquire's callback as one that no other runner's work can change.
func Final(err error) error { return finalError{err} }

// Acquire takes the lock, waiting for a live holder until patience ends.
//
// Before each try, needed looks at the record. If it returns false or an error, so that a
// run would do nothing or be refused, Acquire writes nothing and returns no lease. The write
// that takes the lock is conditional on that very record.
func (k *Locker) Acquire(ctx context.Context, patience time.Time, needed func(*checkpoint.Record) (bool, error)) (*Lease, error) {
	id := checkpoint.LockID(checkpoint.RandomID())
	w := &watch{locker: k}
	failures := 0
	for {
		snapshot, err := w.read(ctx)
		if err != nil {
			return nil, err
		}
		r := snapshot.Record
		// A lock under our own id is an earlier try whose reply was lost.
		if r.Lock == nil || r.Lock.ID != id {
			free := r.Lock == nil
			proof := w.proof(snapshot)
			if free || proof != "" {
				r.InterruptOrphans()
			}
			// While another runner works, the state is in flux and a refusal would be premature.
			need, err := needed(r)
			if final, ok := errors.AsType[finalError](err); ok {
				return nil, final.error
			}
			if (err == nil && !need) || (err != nil && (free || proof != "")) {
				return nil, err
			}
			if !free && proof == "" {
				if err := w.wait(ctx, r, patience); err != nil {
					return nil, err
				}
				continue
			}
			if !free {
				k.takeOver(r, proof)
			}
		}

		lease, err := k.begin(ctx, id, r, snapshot.Revision)
		switch {
		case err == nil:
			return lease, nil
		case errors.Is(err, store.ErrConflict):
		case !store.Transient(err) || failures == 2:
			return nil, err
		default:
			failures++
			if errors.Is(err, context.DeadlineExceeded) {
				k.Progress.Emit(progress.Warning{Text: "the record's write got no answer in time; trying again, with more patience"})
			}
			if err := clock.Sleep(ctx, pollInterval); err != nil {
				return nil, err
			}
		}
	}
}

func (k *Locker) takeOver(r *checkpoint.Record, proof string) {
	detail := fmt.Sprintf("from %s: %s", r.Lock.Holder, proof)
	k.Progress.Emit(progress.LockTakenOver{Holder: r.Lock.Holder.String(), Proof: proof})
	r.ClearLock()
	r.Log(k.Stamp(), checkpoint.Event{Kind: checkpoint.EventTookOver, Detail: detail})
}

// watch follows another runner's lock, and decides by this process's monotonic clock and
// the holder's own TTL whether it is dead.
type watch struct {
	locker  *Locker
	seen    checkpoint.Lock
	since   time.Time // when seen was first read
	renewed bool      // the lock has changed while watched
	told    progress.LockWait
}

// read loads the record. Once watching, it rides out an outage, which the holder's own step may cause.
func (w *watch) read(ctx context.Context) (store.Snapshot, error) {
	start := time.Now()
	for {
		snapshot, err := store.Read(ctx, w.locker.Store)
		if err == nil || w.since.IsZero() || !store.Transient(err) || time.Since(start) > w.seen.TTL() {
			return snapshot, err
		}
		if err := clock.Sleep(ctx, pollInterval); err != nil {
			return snapshot, err
		}
	}
}

// proof says why the lock in the snapshot is dead, or is empty.
func (w *watch) proof(s store.Snapshot) string {
	lock := s.Record.Lock
	if lock == nil {
		return ""
	}
	if lock.ID != w.seen.ID || lock.Beat != w.seen.Beat {
		w.renewed = !w.since.IsZero()
		w.seen = *lock
		w.since = time.Now()
	}
	if proof := w.locker.Stale(s); proof != "" || time.Since(w.since) <= lock.TTL() {
		return proof
	}
	return fmt.Sprintf("it was not renewed for its whole TTL of %s", lock.TTL())
}

// Look reads the record as the next run would find it: without a lock that is provably
// dead, and with a step that has no runner as interrupted.
func (k *Locker) Look(ctx context.Context) (*checkpoint.Record, error) {
	snapshot, err := store.Read(ctx, k.Store)
	if err != nil {
		return nil, err
	}
	if r := snapshot.Record; r.Lock == nil || k.Stale(snapshot) != "" {
		r.DropLock()
		r.InterruptOrphans()
	}
	return snapshot.Record, nil
}

// Stale says why a snapshot's lock is provably dead at first sight, or is empty.
func (k *Locker) Stale(s store.Snapshot) string {
	lock := s.Record.Lock
	switch {
	case lock == nil:
	case k.Gone != nil && k.Gone(lock.Presence):
		return "its processes are gone from this machine"
	case s.Idle > lock.TTL()+skewAllowance:
		return fmt.Sprintf("by the API server's clock it was last renewed %s ago", s.Idle.Round(time.Second))
	}
	return ""
}

// wait pauses before the next look, unless the holder is alive and patience has ended.
func (w *watch) wait(ctx context.Context, r *checkpoint.Record, patience time.Time) error {
	silent := time.Since(w.since) > 2*renewInterval(r.Lock.TTL())
	switch {
	case silent:
		w.tell(progress.HolderSilent, r.Lock)
	case w.renewed && !time.Now().Before(patience):
		return &BusyError{Lock: *r.Lock, Record: r}
	case w.renewed:
		w.tell(progress.HolderAlive, r.Lock)
	default:
		w.tell(progress.HolderUnknown, r.Lock)
	}
	return clock.Sleep(ctx, pollInterval)
}

// tell reports a wait, unless it is the same as last time.
func (w *watch) tell(state progress.HolderState, lock *checkpoint.Lock) {
	if event := (progress.LockWait{State: state, Holder: lock.Holder.String(), TTL: lock.TTL()}); event != w.told {
		w.told = event
		w.locker.Progress.Emit(event)
	}
}

// Unlock revokes the lock and waits until its holder has stopped or the lock has expired.
// With force it does not wait. It returns the lock that it found, or nil. Progress is never touched.
func (k *Locker) Unlock(ctx context.Context, force bool, reason string) (*checkpoint.Lock, error) {
	w := &watch{locker: k}
	var found *checkpoint.Lock
	failures := 0
	for {
		snapshot, err := w.read(ctx)
		if err != nil {
			return nil, err
		}
		r := snapshot.Record
		if r.Lock == nil || (found != nil && r.Lock.ID != found.ID) {
			return found, nil
		}
		found = new(*r.Lock)
		if r.Lock.Revoked == nil {
			r.RevokeLock(k.Stamp(), reason)
		}
		if w.proof(snapshot) != "" || force {
			r.ClearLock()
		} else if found.Revoked != nil {
			w.tell(progress.HolderAskedToStop, found)
			if err := clock.Sleep(ctx, pollInterval); err != nil {
				return nil, err
			}
			continue
		}
		if _, err := k.save(ctx, r, snapshot.Revision); err != nil && !errors.Is(err, store.ErrConflict) {
			failures++
			if failures == 3 || !store.Transient(err) {
				return nil, err
			}
		}
	}
}

// Overwrite replaces a corrupt record, which has no lock that could be taken.
func (k *Locker) Overwrite(ctx context.Context, r *checkpoint.Record, at store.Revision) error {
	_, err := k.save(ctx, r, at)
	return err
}

// save gives up early at first, which gets past a connection that has gone silent. After that it is
// patient, since admission webhooks that time out can make every write slow.
func (k *Locker) save(ctx context.Context, r *checkpoint.Record, at store.Revision) (store.Revision, error) {
	limit := store.ReadTimeout
	if k.slow.Load() {
		limit = slowWriteTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, min(k.TTL/3, limit))
	defer cancel()
	revision, err := k.Store.Save(ctx, r, at)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		k.slow.Store(true)
	}
	return revision, err
}
