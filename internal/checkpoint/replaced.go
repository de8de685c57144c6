package checkpoint

import (
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// This file deals with a record that is deleted, rolled back or overwritten under a live runner.

// EventCount counts all events that a record has ever had. Runners only ever raise it.
func (r *Record) EventCount() int { return r.Trimmed + len(r.History) }

// FreedSince reports whether a runner or a person has cleared a lock since the record had that many events.
func (r *Record) FreedSince(events int) bool {
	first := events - r.Trimmed
	return first < 0 || (first < len(r.History) && slices.ContainsFunc(r.History[first:], func(e Event) bool {
		return e.Kind == EventUnlocked || e.Kind == EventTookOver
	}))
}

// Reopened is the record with the upgrade that it has just finished or aborted open again, on top of the earlier version.
func (r *Record) Reopened(earlier *Record) *Record {
	again := r.Clone()
	again.Applied = earlier.Applied
	again.Upgrade = r.Last.Clone()
	if earlier.Upgrade.RollsBack() {
		again.Upgrade = earlier.Upgrade.Clone() // The record keeps no rollback that is closed.
	}
	again.Last = nil
	again.History = slices.Clone(earlier.History)
	again.Trimmed = earlier.Trimmed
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

// DoubtLaunched makes the launched steps wait for a person, unless the record that was found has them as done too.
// Whatever replaced the record, such as a restored backup, may have undone their work.
func (r *Record) DoubtLaunched(found *Record, stamp Stamp) {
	u := r.Upgrade
	for _, id := range u.Launched() {
		s := u.Step(id)
		if theirs := found.Upgrade; theirs != nil && theirs.ID == u.ID && theirs.Step(id) != nil && theirs.Step(id).State == Done && s.State == Done {
			continue
		}
		s.Detail = "it was " + string(s.State) + " when the record was replaced"
		s.State = Interrupted
		s.Why = ""
		s.ByHand = false
		s.Stamp = &stamp
		s.Doubt = RecordReplaced
		s.Once = true
	}
	r.Lock = nil
	r.Log(stamp, Event{Kind: EventReplaced, Detail: "the record was deleted or rolled back during the run, and was written again"})
}
