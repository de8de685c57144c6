package checkpoint

import (
	"maps"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/steps"
)

// This file has the transitions of one step.

const vanishedDetail = "no longer in the tree"

// reset gives a step a new state. It keeps only what describes the step rather than one attempt at it.
func (s *Step) reset(state State, why Why) {
	next := Step{
		ID: s.ID, FirstID: s.FirstID, Kind: s.Kind, Digest: s.Digest, LastDigest: s.LastDigest, Own: s.Own, Extra: s.Extra,
		State: state, Why: why, Once: s.Once && s.Doubt == "", Attempts: s.Attempts, Round: s.Round,
		UndoneBy: s.UndoneBy, Approve: s.Approve, Approval: s.Approval, Chart: s.Chart, Verify: s.Verify, Deleted: s.Deleted,
		Answer: s.Answer, Of: s.Of,
	}
	if s.ID.Stage() == steps.Prepare {
		next.Outputs = s.Outputs // See standingOutputs.
	}
	*s = next
}

// Track brings a step's checkpoint in line with the tree. A new step is added as pending.
func (u *Upgrade) Track(step steps.Step) *Step {
	if u.Step(step.ID) == nil {
		u.Put(Step{ID: step.ID, State: Pending})
	}
	s := u.Step(step.ID)
	// An attempt that stopped ran as "once", whatever the file says now.
	s.Once = step.Options.Once || s.NeedsResolve()
	if s.KnownDigest() != step.Digest {
		s.Chart = "" // It may name another chart now.
		s.Deleted = nil
	}
	s.Digest = step.Digest
	s.LastDigest = ""
	s.Kind = step.Kind
	s.Own = step.OwnDigest()
	s.UndoneBy = step.UndoneBy
	s.Approve = step.Options.Approve
	s.Verify = step.Options.Verify
	s.Of = step.Of
	if s.Answer != steps.Never || !s.HasStarted() {
		s.Answer = step.Answer()
	}
	return s
}

// TrackUndo is Track for the step that is about to undo another, which may have a new name.
func (u *Upgrade) TrackUndo(first steps.ID, undo steps.Step) {
	e := u.Effect(first)
	if u.Step(undo.ID) == nil {
		u.Rename(e.Undo, undo.ID)
	}
	u.PairEffect(first, undo.ID)
	u.Track(undo)
}

// Rename moves a checkpoint to the name that its step has now. If the upgrade has none under the old
// name, as for a migration that an earlier upgrade ran, it adds one that remembers that name.
func (u *Upgrade) Rename(old, now steps.ID) {
	s := Step{ID: old, State: Pending}
	if i, found := u.find(old); found {
		s = u.Steps[i]
		u.Steps = slices.Delete(u.Steps, i, i+1)
	}
	s.FirstID = s.OriginalID()
	s.ID = now
	u.renameEffect(old, now)
	for i := range u.Jobs {
		if u.Jobs[i].Step == old {
			u.Jobs[i].Step = now
		}
	}
	for i := range u.Scaled {
		if u.Scaled[i].Step == old {
			u.Scaled[i].Step = now
		}
	}
	u.Put(s)
}

// Outcome is how one attempt at a step ended.
type Outcome struct {
	State    State // Done, Failed or Interrupted
	Exit     int
	Detail   string
	Took     time.Duration
	Outputs  Outputs
	Log      bool
	LogError string
	Helm     HelmRevision
	Basis    Basis
	Span     Span
	// Doubt is set for a step that must not run again until a person has looked.
	Doubt Doubt
}

// Begin records that an attempt at a step starts. Calling cancel takes that back, for an attempt that was never launched.
func (r *Record) Begin(id steps.ID, stamp Stamp) (cancel func()) {
	u := r.Upgrade
	s := u.Step(id)
	before := *s
	started := u.Started
	effects := slices.Clone(u.Effects)
	pause := u.Pause
	s.reset(Running, "")
	s.Attempts++
	s.Stamp = &stamp
	s.Asked = before.Asked
	s.Parts = before.Parts
	if !started {
		s.Outputs = nil
	}
	if id.Stage() != steps.Prepare {
		u.Started = true
		u.Pause = nil
		u.enter(s)
	}
	return func() {
		*u.Step(id) = before
		u.Started = started
		u.Effects = effects
		u.Pause = pause
	}
}

// CountAttempt is for an attempt that is never recorded, as in step verify.
func (s *Step) CountAttempt() { s.Attempts++ }

// NoteParts records which of a step's actions are done, so that its next attempt goes on after them.
func (s *Step) NoteParts(done []steps.Digest) { s.Parts = done }

// NoteDeleted comes before a selector's objects are deleted. It reports whether any of them is new.
func (s *Step) NoteDeleted(objects []steps.Digest) bool {
	before := len(s.Deleted)
	s.Deleted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Deleted, objects))))
	return len(s.Deleted) > before
}

// End records how the running attempt at a step ended.
func (r *Record) End(id steps.ID, o Outcome, stamp Stamp) {
	s := r.Upgrade.Step(id)
	s.State = o.State
	s.Exit = o.Exit
	s.Detail = Brief(o.Detail)
	s.Millis = o.Took.Milliseconds()
	s.Log = o.Log
	s.Helm = o.Helm
	if o.State == Done {
		s.Outputs = r.Upgrade.standingOutputs(s, o.Outputs)
		s.Why = Ran
		if !s.Verify { // A verification runs again anyway.
			s.Basis = o.Basis
		}
		s.Span = o.Span
		s.Stamp = nil
		s.Asked = false
		s.Parts = nil
		r.Upgrade.Leave(id)
		if s.State != Done {
			r.Log(stamp, Event{Kind: EventUndone, Step: id})
		}
		return
	}
	s.Stamp = &stamp
	s.LogError = Brief(o.LogError)
	s.Doubt = o.Doubt
	s.Once = s.Once || o.Doubt != ""
	r.Log(stamp, Event{Kind: EventKind(o.State), Step: id, Exit: o.Exit, Detail: o.Detail})
}

// standingOutputs is what a step's outputs become. A prepare step that runs again after the cluster
// has changed would describe that changed cluster, so it may add keys but not replace any.
func (u *Upgrade) standingOutputs(s *Step, fresh Outputs) Outputs {
	if !u.Started || s.ID.Stage() != steps.Prepare {
		return fresh
	}
	outputs := Outputs{}
	maps.Copy(outputs, fresh)
	for _, other := range u.Steps {
		if other.ID.Stage() == steps.Prepare && other.State != Skipped {
			maps.DeleteFunc(outputs, func(key, _ string) bool {
				_, stands := other.Outputs[key]
				return stands
			})
		}
	}
	maps.Copy(outputs, s.Outputs)
	return outputs
}

// InterruptOrphans marks as interrupted a step that is recorded as running. Call it when the
// step's runner is known to hold the lock no more.
func (r *Record) InterruptOrphans() {
	if r.Upgrade == nil {
		return
	}
	for _, s := range r.Upgrade.Steps {
		if s.State == Running {
			r.End(s.ID, Outcome{
				State:    Interrupted,
				Detail:   "its runner was lost",
				LogError: "its runner was lost before it could keep them",
			}, *s.Stamp)
		}
	}
}

// Reopen makes a step pending again.
func (s *Step) Reopen() {
	was := s.Previous()
	if s.State == Done {
		s.Round++
	}
	s.reset(Pending, "")
	s.Was = was
}

// Previous is the state that the step's next attempt follows.
func (s *Step) Previous() State {
	if s.State == Pending && s.Was != "" {
		return s.Was
	}
	return s.State
}

// Skip leaves a step out because a rule says so. The next plan judges that rule again.
func (s *Step) Skip(rule string) {
	s.State = Skipped
	s.Why = Condition
	s.Detail = Brief(rule)
	s.Exit = 0
	s.Stamp = nil
}

// Inherit gives a migration that is left out, as an earlier upgrade has run it, the outputs that it had then.
func (s *Step) Inherit(earlier AppliedStep) {
	s.Outputs = earlier.Outputs
	s.Inherited = len(s.Outputs) > 0
}

// Unskip makes a step pending that a rule had left out, or that had vanished.
func (s *Step) Unskip() {
	if s.ID.Stage() == steps.Migrate {
		s.Outputs = nil
		s.Inherited = false
	}
	s.State = Pending
	s.Why = ""
	s.Detail = ""
}

// Vanish settles a step that has left the tree. One that was done, or that a person settled, stays so.
func (s *Step) Vanish() {
	if s.State != Done && !s.ByHand {
		s.reset(Skipped, Vanished)
		s.Detail = vanishedDetail
		s.Once = false
	}
	s.LastDigest = s.KnownDigest()
	s.Digest = ""
}

// Waive settles a step on a person's word, with any outputs that they give. History has the whole reason.
func (s *Step) Waive(state State, reason string, given Outputs) {
	outputs := s.Outputs
	if len(given) > 0 {
		outputs = Outputs{}
		maps.Copy(outputs, s.Outputs)
		maps.Copy(outputs, given)
	}
	s.reset(state, Waived)
	s.LastDigest = s.KnownDigest()
	s.Digest = ""
	s.ByHand = true
	s.Detail = Brief("by hand: " + reason)
	s.Outputs = outputs
}

// Redo has the next run run a step, whatever its state, conditions or place.
func (s *Step) Redo() {
	if (s.Kind == steps.Helm || s.Kind == steps.Actions) && s.State.Stopped() {
		s.Round++ // So that its chart is rendered afresh, or its workloads are restarted again.
	}
	s.Reopen()
	s.Asked = true
}

// Accept takes a step as the tree has it now. A done step stays done. Any other becomes pending,
// so that its place is no longer in question, though its conditions still are.
func (s *Step) Accept(now steps.Digest) {
	if s.State != Done {
		s.reset(Pending, "")
	}
	s.LastDigest = s.KnownDigest()
	s.Digest = now
}

// Resolve stores a step as a person has settled it. The choice is the flag that they gave.
func (r *Record) Resolve(s Step, choice, reason string, stamp Stamp) {
	u := r.Upgrade
	u.Put(s)
	if s.State == Done && s.ID.Stage() != steps.Prepare {
		u.Started = true
		if len(u.Effects) == 0 {
			u.Rest(Pause{Kind: Asked, By: stamp.By})
		}
		// A step that a person has done is in effect as well, unless its undo is behind it.
		if undo := u.Step(s.UndoneBy); undo != nil && undo.State != Done {
			u.enter(&s)
		}
	}
	if s.State.Settled() {
		u.Leave(s.ID)
	}
	r.Log(stamp, Event{Kind: EventResolved, Step: s.ID, Detail: choice, Reason: reason})
}
