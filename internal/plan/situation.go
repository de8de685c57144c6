package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/version"
)

// Situation is a record, with what only its surroundings can tell.
type Situation struct {
	Record *checkpoint.Record
	// StaleLock says why the lock's holder is known to be dead.
	StaleLock string
	Hold      *Hold
	// LogShown is set when the person is already looking at the kept lines.
	LogShown bool
	// Written is when the record was last written, by the store's clock. It is zero if the store cannot tell.
	Written time.Time
}

// NewSituation shows a step that has no live runner as interrupted. It leaves the given record as it is.
func NewSituation(r *checkpoint.Record, staleLock string, hold *Hold) Situation {
	s := Situation{Record: r.Clone(), StaleLock: staleLock, Hold: hold}
	if !s.Locked() {
		s.Record.InterruptOrphans()
	}
	return s
}

// Locked reports whether a runner that may be alive holds the lock.
func (s Situation) Locked() bool { return s.Record.Lock != nil && s.StaleLock == "" }

// Stopped is the step at which the open upgrade stopped, or nil.
func (s Situation) Stopped() *checkpoint.Step {
	if s.Record.Upgrade == nil {
		return nil
	}
	return s.Record.Upgrade.First(checkpoint.State.Stopped)
}

// Offers is what status advises, best first.
func (s Situation) Offers() []Offer {
	r := s.Record
	var offers []Offer
	switch {
	case r.Upgrade == nil && !s.Locked():
		return Next(r, Request{})
	case r.Upgrade == nil:
		return nil
	case s.Hold != nil:
		offers = AfterHold(r, s.Hold, Request{})
	case s.Locked() && len(r.Upgrade.AwaitingResolve()) == 0:
		offers = AfterHolder(r, Request{})
	case r.Phase() == checkpoint.Prepared:
		offers = next(r, Request{}, "Go on with")
	default:
		offers = Next(r, Request{})
	}
	stopped := s.Stopped()
	if stopped != nil && !stopped.Once && r.Lock == nil && r.LastPipelineRun() != "" {
		offers = append(offers, Advise("Or in Tekton", Words{"rerun"}))
	}
	if stopped != nil && stopped.Log && !s.LogShown {
		offers = append(offers, Advise("See its last lines with", Words{"status", "--log"}))
	}
	return offers
}

// StoppedAt is since when nothing has worked on the open upgrade. It is zero while a runner does, and while it waits for its window.
func (s Situation) StoppedAt() time.Time {
	r := s.Record
	if r.Upgrade == nil || s.Locked() || (s.Hold != nil && !s.Hold.Until.IsZero()) {
		return time.Time{}
	}
	// A write need not leave a stamp, as the renewals of a runner that has died since do not.
	times := []time.Time{s.Written, r.Upgrade.Opened}
	if n := len(r.History); n > 0 && s.Written.IsZero() {
		times = append(times, r.History[n-1].At)
	}
	// The opening of the window counts only if the window is what the upgrade last waited for.
	if pause := r.Upgrade.Pause; pause != nil && !r.Upgrade.Underway() && r.Upgrade.Prepared != nil && s.Stopped() == nil {
		times = append(times, pause.Until)
	}
	return slices.MaxFunc(times, time.Time.Compare).UTC()
}

// HasHeld reports whether a hold is what has ended that PipelineRun. Another run may have failed while the hold stood.
func (s Situation) HasHeld(pipelineRun string) bool {
	if s.Hold == nil {
		return false
	}
	pause := s.Record.Upgrade.Pause
	return pause != nil && pause.Kind == checkpoint.Held && pause.By.PipelineRun == pipelineRun
}

// CheckRequest asks whether a component is as it should be.
type CheckRequest struct {
	To version.Target // if given, it has to be the applied version
	// StuckFor, if set, lets an open upgrade pass until it has been stopped for that long.
	StuckFor *time.Duration
}

// Check is the guard for ordinary deploys, and the test of whoever is on call.
func (s Situation) Check(request CheckRequest, now time.Time) error {
	if s.Record.Upgrade == nil || request.StuckFor == nil {
		return CheckApplied(s.Record, request.To)
	}
	to := request.To
	isAhead := to.Names(s.Record.Upgrade.To) || to.Names(s.Record.Upgrade.Through)
	isApplied := s.Record.Applied != nil && to.Names(s.Record.Applied.Target) && !s.Record.Upgrade.RollsBack()
	if !to.Version.IsZero() && !isAhead && !isApplied {
		return &Refusal{
			Cause:    NotApplied,
			Headline: fmt.Sprintf("%s is neither the applied version nor where the open upgrade leads", to),
			Evidence: Standing(s.Record),
			Offers:   s.Offers(),
		}
	}
	since := s.StoppedAt()
	if since.IsZero() || now.Sub(since) < *request.StuckFor {
		return nil
	}
	return &Refusal{
		Cause:    Stuck,
		Headline: fmt.Sprintf("%s has been stopped for %s", s.Record.Upgrade.Title(), now.Sub(since).Round(time.Second)),
		Evidence: Standing(s.Record),
		Offers:   s.Offers(),
	}
}
