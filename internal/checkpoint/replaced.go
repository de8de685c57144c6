package checkpoint

import (
	"context"
	"errors"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// This file deals with a record that is deleted, rolled back or overwritten under a live runner.

// events counts all events that a record has ever had. Runners only ever raise it.
func (r *Record) events() int { return r.Trimmed + len(r.History) }

// freedSince reports whether a runner or a person has cleared a lock since the record had that many events.
func (r *Record) freedSince(events int) bool {
	first := events - r.Trimmed
	return first < 0 || (first < len(r.History) && slices.ContainsFunc(r.History[first:], func(e Event) bool {
		return e.Kind == EventUnlocked || e.Kind == EventTookOver
	}))
}

// Reopened is the record with the upgrade that it has just finished or aborted open again, on top of the earlier version.
func (r *Record) Reopened(earlier *Record) *Record {
	again := r.Clone()
	again.Applied, again.Upgrade, again.Last = earlier.Applied, r.Last.Clone(), nil
	again.History, again.Trimmed = slices.Clone(earlier.History), earlier.Trimmed
	return again
}

// Launched lists the migrate and apply steps that have been started, and not made pending again.
func (u *Upgrade) Launched() []steps.ID {
	var ids []steps.ID
	for _, s := range u.Steps {
		if s.ID.Stage() != steps.Prepare && s.State != Pending && s.State != Skipped {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// doubt makes the launched steps wait for a person, unless the record that was found has them as done too.
// Whatever replaced the record, such as a restored backup, may have undone their work.
func (r *Record) doubt(found *Record, stamp Stamp) {
	u := r.Upgrade
	for _, id := range u.Launched() {
		s := u.Step(id)
		if theirs := found.Upgrade; theirs != nil && theirs.ID == u.ID && theirs.Step(id) != nil && theirs.Step(id).State == Done && s.State == Done {
			continue
		}
		s.Detail = "it was " + string(s.State) + " when the record was replaced"
		s.State, s.Why, s.ByHand, s.Stamp, s.Doubt, s.Once = Interrupted, "", false, &stamp, RecordReplaced, true
	}
	r.Lock = nil
	r.Log(stamp, Event{Kind: EventReplaced, Detail: "the record was deleted or rolled back during the run, and was written again"})
}

// Rebuild writes a runner's own copy of a record over what has replaced it, with its steps in doubt, and returns what it wrote.
// The copy has an open upgrade. It returns nil if another runner has already rebuilt the record.
func (k *Locker) Rebuild(ctx context.Context, own *Record) (*Record, error) {
	for tries := 1; ; tries++ {
		snapshot, err := Read(ctx, k.Store)
		if FaultOf(err) == Corrupt {
			snapshot.Record, err = New(own.Name), nil
		}
		if err == nil {
			found := snapshot.Record
			if found.Lock == nil && found.Upgrade != nil && slices.ContainsFunc(found.Upgrade.Steps, func(s Step) bool { return s.Doubt == RecordReplaced }) {
				return nil, nil
			}
			rebuilt := own.Clone()
			rebuilt.doubt(found, k.Stamp())
			if _, err = k.save(ctx, rebuilt, snapshot.Revision); err == nil {
				return rebuilt, nil
			}
		}
		if tries == 5 || !Transient(err) || (!errors.Is(err, ErrConflict) && Sleep(ctx, pollInterval) != nil) {
			return nil, err
		}
	}
}
