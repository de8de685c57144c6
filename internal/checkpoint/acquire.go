package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/step-upgrade/step/internal/progress"
)

const (
	pollInterval = 250 * time.Millisecond
	// skewAllowance covers API servers of one cluster whose clocks differ.
	skewAllowance = time.Minute
	readTimeout   = 10 * time.Second
	// slowWriteTimeout is above the 34 s after which the API server itself gives a write up.
	slowWriteTimeout = 40 * time.Second
	signalAllowance  = 2 * time.Second
)

// Locker takes and frees the lock of one record.
type Locker struct {
	Store    Store
	Self     Actor
	TTL      time.Duration
	Progress progress.Sink
	// Presence is published with the lock. Gone reports whether a holder's presence is
	// provably over. Both are optional.
	Presence Presence
	Gone     func(Presence) bool

	slow atomic.Bool // a write has timed out
}

// Stamp is this runner, now.
func (k *Locker) Stamp() Stamp { return Stamp{By: k.Self, At: time.Now().UTC().Truncate(time.Second)} }

// Read loads the record, with a limit on how long a silent server is given.
func Read(ctx context.Context, store Store) (Snapshot, error) {
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	snapshot, err := store.Load(limited)
	if ctx.Err() != nil {
		return snapshot, context.Cause(ctx)
	}
	return snapshot, err
}

// ReadAll lists the records, with the same limit as [Read].
func ReadAll(ctx context.Context, store Store) ([]Listed, error) {
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	all, err := store.List(limited)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return all, err
}

// Sleep waits for d, or returns the cause with which ctx ended.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}

type finalError struct{ error }

// Final marks an error of Acquire's callback as one that no other runner's work can change.
func Final(err error) error { return finalError{err} }

// Acquire takes the lock, waiting for a live holder until patience ends.
//
// Before each try, needed looks at the record. If it returns false or an error, so that a
// run would do nothing or be refused, Acquire writes nothing and returns no lease. The write
// that takes the lock is conditional on that very record.
func (k *Locker) Acquire(ctx context.Context, patience time.Time, needed func(*Record) (bool, error)) (*Lease, error) {
	id := LockID(RandomID())
	w := &watch{locker: k}
	for failures := 0; ; {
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
		case errors.Is(err, ErrConflict):
		case !Transient(err) || failures == 2:
			return nil, err
		default:
			if failures++; errors.Is(err, context.DeadlineExceeded) {
				k.Progress.Emit(progress.Warning{Text: "the record's write got no answer in time; trying again, with more patience"})
			}
			if err := Sleep(ctx, pollInterval); err != nil {
				return nil, err
			}
		}
	}
}

func (k *Locker) takeOver(r *Record, proof string) {
	detail := fmt.Sprintf("from %s: %s", r.Lock.Holder, proof)
	k.Progress.Emit(progress.LockTakenOver{Holder: r.Lock.Holder.String(), Proof: proof})
	r.clearLock()
	r.Log(k.Stamp(), Event{Kind: EventTookOver, Detail: detail})
}

// watch follows another runner's lock, and decides by this process's monotonic clock and
// the holder's own TTL whether it is dead.
type watch struct {
	locker  *Locker
	seen    Lock
	since   time.Time // when seen was first read
	renewed bool      // the lock has changed while watched
	told    progress.LockWait
}

// read loads the record. Once watching, it rides out an outage, which the holder's own step may cause.
func (w *watch) read(ctx context.Context) (Snapshot, error) {
	for start := time.Now(); ; {
		snapshot, err := Read(ctx, w.locker.Store)
		if err == nil || w.since.IsZero() || !Transient(err) || time.Since(start) > w.seen.TTL() {
			return snapshot, err
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return snapshot, err
		}
	}
}

// proof says why the lock in the snapshot is dead, or is empty.
func (w *watch) proof(s Snapshot) string {
	lock := s.Record.Lock
	if lock == nil {
		return ""
	}
	if lock.ID != w.seen.ID || lock.Beat != w.seen.Beat {
		w.renewed = !w.since.IsZero()
		w.seen, w.since = *lock, time.Now()
	}
	if proof := w.locker.Stale(s); proof != "" || time.Since(w.since) <= lock.TTL() {
		return proof
	}
	return fmt.Sprintf("it was not renewed for its whole TTL of %s", lock.TTL())
}

// Look reads the record as the next run would find it: without a lock that is provably
// dead, and with a step that has no runner as interrupted.
func (k *Locker) Look(ctx context.Context) (*Record, error) {
	snapshot, err := Read(ctx, k.Store)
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
func (k *Locker) Stale(s Snapshot) string {
	switch lock := s.Record.Lock; {
	case lock == nil:
	case k.Gone != nil && k.Gone(lock.Presence):
		return "its processes are gone from this machine"
	case s.Idle > lock.TTL()+skewAllowance:
		return fmt.Sprintf("by the API server's clock it was last renewed %s ago", s.Idle.Round(time.Second))
	}
	return ""
}

// wait pauses before the next look, unless the holder is alive and patience has ended.
func (w *watch) wait(ctx context.Context, r *Record, patience time.Time) error {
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
	return Sleep(ctx, pollInterval)
}

// tell reports a wait, unless it is the same as last time.
func (w *watch) tell(state progress.HolderState, lock *Lock) {
	if event := (progress.LockWait{State: state, Holder: lock.Holder.String(), TTL: lock.TTL()}); event != w.told {
		w.told = event
		w.locker.Progress.Emit(event)
	}
}

// Unlock revokes the lock and waits until its holder has stopped or the lock has expired.
// With force it does not wait. It returns the lock that it found, or nil. Progress is never touched.
func (k *Locker) Unlock(ctx context.Context, force bool, reason string) (*Lock, error) {
	w := &watch{locker: k}
	var found *Lock
	for failures := 0; ; {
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
			r.Lock.Revoked = &Revocation{Stamp: k.Stamp(), Reason: reason}
		}
		if w.proof(snapshot) != "" || force {
			r.clearLock()
		} else if found.Revoked != nil {
			w.tell(progress.HolderAskedToStop, found)
			if err := Sleep(ctx, pollInterval); err != nil {
				return nil, err
			}
			continue
		}
		if _, err := k.save(ctx, r, snapshot.Revision); err != nil && !errors.Is(err, ErrConflict) {
			if failures++; failures == 3 || !Transient(err) {
				return nil, err
			}
		}
	}
}

// Overwrite replaces a corrupt record, which has no lock that could be taken.
func (k *Locker) Overwrite(ctx context.Context, r *Record, at Revision) error {
	_, err := k.save(ctx, r, at)
	return err
}

// save gives up early at first, which gets past a connection that has gone silent. After that it is
// patient, since admission webhooks that time out can make every write slow.
func (k *Locker) save(ctx context.Context, r *Record, at Revision) (Revision, error) {
	limit := readTimeout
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
