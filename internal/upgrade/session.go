package upgrade

import (
	"context"
	"errors"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/progress"
)

// saveAllowance is how long past a step's grace a signalled runner tries to save. With the
// default grace, it ends within the 7.5 s that GitHub Actions gives.
const saveAllowance = 2500 * time.Millisecond

// session is the time during which a runner holds the lock. Transitions change record in
// memory; a save comes before anything is launched, so one write ends a step and starts the next.
type session struct {
	*Engine
	lease   *lock.Lease
	record  *checkpoint.Record
	summary *Summary

	// work ends on a signal, or when the lock is lost or revoked. saving goes on for a while after a signal.
	work, saving context.Context
	interrupt    context.CancelCauseFunc
	cleanup      func()

	unsaved *UnrecordedError // the step whose end has not been saved yet
	broken  bool             // a save failed, so nothing more is written
}

// lock starts a session. It returns none when needed finds nothing to do.
func (e *Engine) lock(ctx context.Context, deadline time.Time, summary *Summary, needed func(*checkpoint.Record) (bool, error)) (*session, error) {
	e.showPresence()
	lease, err := e.locker.Acquire(ctx, deadline, func(record *checkpoint.Record) (bool, error) {
		summary.Record = record.Clone()
		if err := plan.CheckCluster(record, e.ClusterName); err != nil && !e.renamesCluster {
			return false, lock.Final(err)
		}
		need, err := needed(record)
		if need && err == nil {
			e.identify(ctx)
		}
		return need, err
	})
	if lease == nil {
		return nil, err
	}
	return e.begin(ctx, lease, summary), nil
}

func (e *Engine) begin(ctx context.Context, lease *lock.Lease, summary *Summary) *session {
	s := &session{Engine: e, lease: lease, record: lease.Record(), summary: summary}
	summary.Record = lease.Record()
	summary.Wrote = true
	if s.record.ClusterName == "" {
		s.record.NameCluster(e.ClusterName)
	}
	e.lockLeft = true

	work, interrupt := context.WithCancelCause(ctx)
	s.work = work
	s.interrupt = interrupt
	stopLease := context.AfterFunc(lease.Context(), func() { interrupt(context.Cause(lease.Context())) })
	saving, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	stopSignal := context.AfterFunc(ctx, func() {
		if clock.Sleep(saving, e.Grace+saveAllowance) == nil {
			giveUp()
		}
	})
	s.saving = saving
	start := time.Now()
	s.cleanup = func() {
		stopLease()
		stopSignal()
		giveUp()
		interrupt(nil)
		e.worked += time.Since(start)
	}
	return s
}

// stopped says why nothing more may be launched, or is nil.
func (s *session) stopped() error {
	if err := context.Cause(s.work); err != nil {
		return err
	}
	return s.lease.Err()
}

func (s *session) save(outage time.Duration) error {
	if s.lease == nil {
		return nil // It only verifies.
	}
	return s.saved(s.lease.Save(s.saving, s.record, outage))
}

// saveIfUnsaved stores the end of the last step, unless a save has done so.
func (s *session) saveIfUnsaved() error {
	if s.unsaved == nil {
		return nil
	}
	return s.save(0)
}

func (s *session) saved(err error) error {
	if err == nil {
		s.unsaved = nil
		s.summary.Record = s.record.Clone()
		return nil
	}
	s.broken = true
	if s.unsaved != nil {
		s.unsaved.Cause = err
		return s.unsaved
	}
	return err
}

// close saves the record and frees the lock, and returns the error that matters most.
func (s *session) close(result error) error {
	defer s.cleanup()
	result = s.release(result)
	if lost := s.lease.Replaced(); lost != nil {
		return s.rebuild(lost)
	}
	return result
}

// rebuild writes the open upgrade over a record that was replaced, which would hide that the cluster is half upgraded.
func (s *session) rebuild(lost *lock.LostError) error {
	replaced := &ReplacedError{Why: lost.Why}
	own := s.record
	if stored := s.summary.Record.Upgrade; own.Upgrade == nil && stored != nil && (own.Last != nil || stored.RollsBack()) {
		own = own.Reopened(s.summary.Record)
	}
	s.summary.Record = nil
	s.lockLeft = false
	if own.Upgrade != nil {
		replaced.Launched = own.Upgrade.Launched()
		s.summary.Record, replaced.Unwritten = s.locker.Rebuild(s.saving, own)
	}
	return replaced
}

func (s *session) release(result error) error {
	if s.broken {
		s.lease.Abandon()
		return result
	}
	s.record.DropLock()
	err := s.saved(s.lease.Release(s.saving, s.record))
	if err == nil {
		s.lockLeft = false
		return result
	}
	// A step that was stopped for a lost lock ended for that reason, not for the write that followed.
	if lost, ok := errors.AsType[*lock.LostError](result); ok && s.unsaved != nil {
		s.unsaved.Cause = lost
	} else if result != nil && s.lease.Replaced() == nil {
		s.Progress.Emit(progress.EarlierError{Cause: result})
	}
	return err
}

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

// continueAfterSignal lets work go on for the grace after a signal, counted from its own start if the signal came earlier.
// A second signal ends it, as does the loss of the lock.
func (s *session) continueAfterSignal(do func() error) error {
	outer := s.work
	interruptOuter := s.interrupt
	work, interrupt := context.WithCancelCause(context.WithoutCancel(outer))
	saving, giveUp := context.WithCancel(context.WithoutCancel(outer))
	stopLease := context.AfterFunc(s.lease.Context(), func() { interrupt(context.Cause(s.lease.Context())) })
	stopSignal := context.AfterFunc(outer, func() {
		var again <-chan struct{}
		if signal, signalled := errors.AsType[*process.SignalError](context.Cause(outer)); signalled {
			again = signal.Again
		}
		select {
		case <-time.After(s.Grace):
		case <-again:
		case <-work.Done():
		}
		interrupt(context.Cause(outer))
		if clock.Sleep(saving, lastGrace+saveAllowance) == nil {
			giveUp()
		}
	})
	cleanup := s.cleanup
	s.work = work
	s.saving = saving
	s.cleanup = func() {
		stopSignal()
		giveUp()
		cleanup()
	}
	s.interrupt = func(cause error) {
		interrupt(cause)
		interruptOuter(cause)
	}
	err := do()
	stopLease()
	interrupt(nil)
	s.work = outer
	s.interrupt = interruptOuter
	return err
}
