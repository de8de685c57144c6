package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/progress"
)

func renewInterval(ttl time.Duration) time.Duration { return min(ttl/8, 3*time.Second) }

// Expiry is when a holder that cannot renew has to act, so that its step is gone before
// any contender can have watched a whole TTL.
type Expiry struct {
	Stop time.Time // ask the step to stop, and write no more
	Kill time.Time
}

// Lease is a held lock. It renews itself until it is released, abandoned or lost.
type Lease struct {
	locker *Locker
	// ended is cancelled, with a LostError, when no step may run any more.
	ended context.Context
	end   context.CancelCauseFunc
	// dead is cancelled when no write may be made any more. A revoked lease has ended but is not yet dead.
	dead context.Context
	kill context.CancelCauseFunc

	turn     chan struct{} // held by whoever writes; guards the fields below
	lock     checkpoint.Lock
	record   *checkpoint.Record // as last given to Save
	revision store.Revision
	unsure   bool // a write failed, so the store must be read before the next
	written  time.Time
	took     time.Duration // by the last write that was acknowledged
	// stored is the beat and the number of events of that write. A record with less has gone back in time.
	stored struct {
		beat   int64
		events int
	}

	mu       sync.Mutex // guards the fields below
	expiry   Expiry
	timer    *time.Timer
	trouble  error
	onExtend func(Expiry)
}

// begin writes the lock into a record that was read at the given revision.
func (k *Locker) begin(ctx context.Context, id checkpoint.LockID, r *checkpoint.Record, at store.Revision) (*Lease, error) {
	lock := checkpoint.Lock{ID: id, Holder: k.Self, Since: k.Stamp().At, TTLMillis: k.TTL.Milliseconds(), Presence: k.Presence}
	if r.Lock != nil {
		lock = *r.Lock
	}
	r.RenewLock(&lock)
	sent := time.Now()
	// After a signal, the write gets a moment to land, so that its lock can be freed.
	saving, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		_ = clock.Sleep(saving, signalAllowance)
		giveUp()
	})()
	revision, err := k.save(saving, r, at)
	if err != nil {
		return nil, err
	}
	l := &Lease{locker: k, turn: make(chan struct{}, 1), lock: lock, record: r}
	l.dead, l.kill = context.WithCancelCause(context.Background())
	l.ended, l.end = context.WithCancelCause(l.dead)
	l.acknowledge(r, revision, sent)
	l.obey(lock.Revoked)
	go l.renew()
	return l, nil
}

// Record is a copy of the record as it was last saved.
func (l *Lease) Record() *checkpoint.Record {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	return l.record.Clone()
}

// Context ends, with a [LostError] as its cause, when no step may run any more.
func (l *Lease) Context() context.Context { return l.ended }

// Err reports whether a step may run at this instant. Unlike the context it does not wait
// for a timer, which matters to a process that has just woken from being frozen.
func (l *Lease) Err() error {
	l.expire()
	return context.Cause(l.ended)
}

// Replaced returns the loss of the lock, if the cause was that the record was replaced.
func (l *Lease) Replaced() *LostError {
	if lost, ok := errors.AsType[*LostError](context.Cause(l.dead)); ok && lost.Replaced {
		return lost
	}
	return nil
}

// MayWrite reports whether the holder may still write. One that was revoked may, to say how its step ended.
func (l *Lease) MayWrite() bool {
	l.expire()
	return l.dead.Err() == nil
}

// OnExtend calls f with the current expiry, and again whenever it moves.
func (l *Lease) OnExtend(f func(Expiry)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onExtend = f
	f(l.expiry)
}

// extend counts the TTL from the sending of a write that has been acknowledged.
func (l *Lease) extend(sent time.Time) {
	margin := min(l.locker.TTL/5, 10*time.Second)
	end := sent.Add(l.lock.TTL())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trouble != nil {
		l.locker.Progress.Emit(progress.StoreRecovered{})
	}
	l.expiry = Expiry{Stop: end.Add(-margin), Kill: end.Add(-margin / 2)}
	l.trouble = nil
	if l.timer != nil {
		l.timer.Stop()
	}
	l.timer = time.AfterFunc(time.Until(l.expiry.Stop), l.expire)
	if l.onExtend != nil {
		l.onExtend(l.expiry)
	}
}

func (l *Lease) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !time.Now().Before(l.expiry.Stop) {
		l.kill(&LostError{Why: "it could not be renewed within its TTL", Cause: l.trouble})
	}
}

func (l *Lease) obey(revoked *checkpoint.Revocation) {
	l.lock.NoteRevocation(revoked)
	if revoked != nil {
		l.end(&LostError{Why: fmt.Sprintf("it was revoked %s", revoked.By.Phrase())})
	}
}

// Save writes the record, retrying until ctx or the lock ends. Until the next Save, the
// lock outlives silence by outage longer than its TTL.
func (l *Lease) Save(ctx context.Context, r *checkpoint.Record, outage time.Duration) error {
	return l.commit(ctx, r, outage, false)
}

// Release writes the record and frees the lock, in one write.
func (l *Lease) Release(ctx context.Context, r *checkpoint.Record) error {
	defer l.Abandon()
	return l.commit(ctx, r, 0, true)
}

// Abandon stops renewing, and leaves the lock to expire.
func (l *Lease) Abandon() { l.kill(&LostError{Why: "it was given up"}) }

func (l *Lease) commit(ctx context.Context, r *checkpoint.Record, outage time.Duration, release bool) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		l.Abandon()
		return l.unwritten(context.Cause(ctx))
	}
	l.record = r.Clone()
	l.lock.SetTTL(l.locker.TTL + outage)
	for delay := 10 * time.Millisecond; ; delay = min(2*delay, renewInterval(l.locker.TTL), time.Second) {
		err := l.write(ctx, release)
		if store.Transient(err) {
			if stopped := clock.Sleep(ctx, delay); stopped == nil {
				continue
			}
			err = l.unwritten(err)
		}
		if lost, ok := errors.AsType[*LostError](err); ok && lost.Cause != nil && !lost.Replaced {
			err = lost.Cause
		}
		if err != nil || release {
			l.Abandon()
		}
		return err
	}
}

func (l *Lease) unwritten(cause error) error {
	if _, ok := errors.AsType[*store.Error](cause); ok {
		return cause
	}
	return &store.Error{Op: store.OpWrite, Where: l.locker.Store.String(), Cause: cause}
}

// write makes one try at storing l.record. Each write is the whole record, so repeating one is harmless.
func (l *Lease) write(ctx context.Context, release bool) error {
	l.expire()
	if l.dead.Err() != nil {
		return context.Cause(l.dead)
	}
	if l.unsure {
		if landed, err := l.readBack(ctx); landed || err != nil {
			return err
		}
		l.expire()
		if l.dead.Err() != nil {
			return context.Cause(l.dead)
		}
	}
	r := l.record.Clone()
	r.RenewLock(&l.lock)
	if release {
		r.ReleaseLock()
	}
	sent := time.Now()
	revision, err := l.locker.save(ctx, r, l.revision)
	l.unsure = err != nil
	if l.unsure {
		return l.note(err)
	}
	l.acknowledge(r, revision, sent)
	return nil
}

func (l *Lease) acknowledge(r *checkpoint.Record, revision store.Revision, sent time.Time) {
	l.revision = revision
	l.written = sent
	l.took = time.Since(sent)
	l.stored.beat = l.lock.Beat
	l.stored.events = r.EventCount()
	l.extend(sent)
}

// readBack learns what became of a failed write. It reports whether that was the releasing
// write and has landed; otherwise the lock is either still ours, at a revision now known, or lost.
func (l *Lease) readBack(ctx context.Context) (released bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, min(l.locker.TTL/3, store.ReadTimeout))
	defer cancel()
	snapshot, err := l.locker.Store.Load(ctx)
	if store.Transient(err) {
		return false, l.note(err)
	}
	lost := &LostError{Why: "it was removed from the record"}
	r := snapshot.Record
	switch {
	case err != nil:
		lost = &LostError{Why: "the record was overwritten", Cause: err, Replaced: store.FaultOf(err) == store.Corrupt}
	case snapshot.Revision == "":
		lost = &LostError{Why: "the record was deleted", Replaced: true}
	case r.Lock != nil && r.Lock.ID == l.lock.ID && r.Lock.Beat < l.stored.beat:
		lost = &LostError{Why: "the record was replaced by an earlier copy", Replaced: true}
	case r.Lock != nil && r.Lock.ID == l.lock.ID:
		l.revision = snapshot.Revision
		l.obey(r.Lock.Revoked)
		return false, nil
	case slices.Contains(r.Released, l.lock.ID):
		return true, nil
	case !r.FreedSince(l.stored.events):
		lost = &LostError{Why: "the record was replaced by another copy", Replaced: true}
	case r.Lock != nil:
		lost.Why = r.Lock.Holder.String() + " holds it now"
	}
	l.kill(lost)
	return false, lost
}

func (l *Lease) note(err error) error {
	if !store.Transient(err) || errors.Is(err, store.ErrConflict) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trouble == nil && l.dead.Err() == nil {
		l.locker.Progress.Emit(progress.StoreRetry{Cause: err, Left: time.Until(l.expiry.Stop)})
	}
	l.trouble = err
	return err
}

// gap is the rest after a write. Where writes are slow, it lets in another's, such as unlock's, as far as the TTL allows.
func (l *Lease) gap() time.Duration { return min(l.took*3/2, (l.locker.TTL*4/5-2*l.took)/2) }

func (l *Lease) renew() {
	interval := renewInterval(l.locker.TTL)
	pause := interval
	for clock.Sleep(l.dead, pause) == nil {
		l.turn <- struct{}{}
		if time.Since(l.written) >= max(interval, l.took+l.gap()) {
			// A failure is noted, and shows as expiry if it lasts.
			if err := l.write(l.dead, false); errors.Is(err, store.ErrConflict) {
				_ = l.write(l.dead, false)
			}
		}
		pause = max(max(interval, l.took+l.gap())-time.Since(l.written), interval/4)
		<-l.turn
	}
}
