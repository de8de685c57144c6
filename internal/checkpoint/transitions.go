package checkpoint

import (
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

const (
	maxSuperseded = 50
	maxBefore     = 4
)

// Outcome is how one attempt at a step ended.
type Outcome struct {
	State   State // Done, Failed or Interrupted
	Exit    int
	Detail  string
	Took    time.Duration
	Outputs Outputs
	Log     bool
}

// Begin records that an attempt at a step starts.
func (r *Record) Begin(id steps.ID, stamp Stamp) {
	s := r.Upgrade.Step(id)
	*s = Step{
		ID: id, State: Running, Attempts: s.Attempts + 1, Stamp: &stamp,
		Digest: s.Digest, Once: s.Once, Asked: s.Asked, Round: s.Round,
	}
	if id.Stage() != steps.Prepare {
		r.Upgrade.Started = true
	}
}

// End records how the running attempt at a step ended.
func (r *Record) End(id steps.ID, o Outcome, stamp Stamp) {
	s := r.Upgrade.Step(id)
	s.State, s.Exit, s.Detail, s.Millis, s.Log = o.State, o.Exit, Brief(o.Detail), o.Took.Milliseconds(), o.Log
	if o.State == Done {
		s.Stamp, s.Outputs, s.Asked = nil, o.Outputs, false
		return
	}
	s.Stamp = &stamp
	r.Log(stamp, Event{Kind: EventKind(o.State), Step: id, Exit: o.Exit, Detail: o.Detail})
}

// Reopen makes a step pending again.
func (s *Step) Reopen() {
	next := Step{ID: s.ID, State: Pending, Digest: s.Digest, Attempts: s.Attempts, Once: s.Once, Was: s.Previous(), Round: s.Round}
	if s.State == Done {
		next.Round++
	}
	*s = next
}

// Previous is the state that the step's next attempt follows.
func (s *Step) Previous() State {
	if s.State == Pending && s.Was != "" {
		return s.Was
	}
	return s.State
}

// Orphan marks as interrupted a step that is recorded as running. Call it when the
// step's runner is known to hold the lock no more.
func (r *Record) Orphan() {
	if r.Upgrade == nil {
		return
	}
	for _, s := range r.Upgrade.Steps {
		if s.State == Running {
			r.End(s.ID, Outcome{State: Interrupted, Detail: "its runner was lost"}, *s.Stamp)
		}
	}
}

// BeginPrepare notes the configuration that prepare starts from.
func (u *Upgrade) BeginPrepare(files map[string]steps.Digest) {
	u.Prepared = nil
	if u.Config == nil && files != nil {
		u.Config = map[string]Edit{}
	}
	for name, digest := range files {
		edit, known := u.Config[name]
		if !known {
			edit.After = digest
		}
		if !slices.Contains(edit.Before, digest) {
			// The first digest is the unprepared file, which a fresh checkout has. It always stays.
			edit.Before = append(slices.Clone(edit.Before[:min(len(edit.Before), maxBefore-1)]), digest)
		}
		u.Config[name] = edit
	}
}

// EndPrepare records that prepare is complete, and the configuration that it left.
func (r *Record) EndPrepare(files map[string]steps.Digest, stamp Stamp) {
	u := r.Upgrade
	edits := map[string]Edit{}
	for name, edit := range u.Config {
		edits[name] = Edit{Before: edit.Before}
	}
	for name, digest := range files {
		edit, existed := edits[name]
		if !existed {
			edit.Before = []steps.Digest{""}
		}
		edits[name] = Edit{Before: slices.DeleteFunc(slices.Clone(edit.Before), func(d steps.Digest) bool { return d == digest }), After: digest}
	}
	if u.Config = edits; files == nil {
		u.Config = nil
	}
	u.Prepared = &stamp
	if u.Gate == GateUnpublished {
		u.Gate = GatePublished
	}
	r.Log(stamp, Event{Kind: EventPrepared})
}

// RestorePrepare puts back an earlier, complete prepare. Failing to repeat it in one
// workspace takes nothing from the workspace that has its edits.
func (u *Upgrade) RestorePrepare(earlier *Upgrade) {
	u.Prepared, u.Config = earlier.Prepared, earlier.Config
	for _, s := range earlier.Steps {
		if s.ID.Stage() == steps.Prepare && s.State == Done {
			u.Put(s)
		}
	}
}

// Supersede adds a target to a bounded list of those that were left behind.
func Supersede(list []version.Target, old version.Target) []version.Target {
	list = append(slices.DeleteFunc(slices.Clone(list), old.Is), old)
	return list[max(0, len(list)-maxSuperseded):]
}

// Finish closes the open upgrade and moves the applied version. It is the only transition
// of an upgrade that does so, and it refuses while any step is unsettled.
func (r *Record) Finish(stamp Stamp) error {
	u := r.Upgrade
	if s := u.First(func(s State) bool { return !s.Settled() }); s != nil {
		return fmt.Errorf("cannot record %s as applied: %s is %s", u.To, s.ID, s.State)
	}
	applied := &Applied{Target: u.To, At: stamp.At, Terms: u.Terms, ReliesOn: u.ReliesOn}
	for _, s := range u.Steps {
		applied.Steps = append(applied.Steps, Known{ID: s.ID, Digest: s.Digest, Skipped: s.State == Skipped})
	}
	if r.Applied != nil && r.Applied.Version.Release() == u.To.Version.Release() {
		// A migration that a patch drops has still been seen, should a later patch bring it back.
		for _, known := range r.Applied.Steps {
			if known.ID.Stage() == steps.Migrate && u.Step(known.ID) == nil {
				applied.Steps = append(applied.Steps, known)
			}
		}
	}
	for _, old := range u.Superseded {
		if old.Version.Compare(u.To.Version) == 0 && !old.Is(u.To) {
			applied.Superseded = append(applied.Superseded, old)
		}
	}
	r.Log(stamp, Event{Kind: EventApplied})
	r.Applied, r.Last, r.Upgrade = applied, u, nil
	return nil
}

// Abort closes the open upgrade and leaves the applied version where it is.
func (r *Record) Abort(reason string, stamp Stamp) {
	e := Event{Kind: EventAborted, Reason: reason}
	if r.Upgrade.Started {
		e.Detail = "the cluster was restored"
	}
	r.Log(stamp, e)
	r.Last, r.Upgrade = r.Upgrade, nil
}

// Baseline sets the applied version on a person's word, and closes any open upgrade.
func (r *Record) Baseline(applied *Applied, reason string, stamp Stamp) {
	e := Event{Kind: EventBaseline, Target: applied.Target, Reason: reason}
	if r.Applied != nil {
		e.Detail = "replaces " + r.Applied.String()
	}
	if r.Upgrade != nil {
		e.Detail += " and closes the upgrade to " + r.Upgrade.To.String()
	}
	applied.At = stamp.At
	r.Applied, r.Upgrade, r.Last = applied, nil, nil
	r.Log(stamp, e)
}

// SetByHand settles a step on a person's word. History has the whole reason.
func (s *Step) SetByHand(state State, reason string) {
	*s = Step{
		ID: s.ID, State: state, ByHand: true, Detail: Brief("by hand: " + reason),
		Attempts: s.Attempts, Once: s.Once, Round: s.Round, Outputs: s.Outputs,
	}
}
