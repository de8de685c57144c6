package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file has the transitions of a rollback, which is an upgrade back to the version before.

// FeatureRollback is needed while a rollback is open. A runner that ignored that would resume it as an upgrade.
const FeatureRollback Feature = "rollback"

// Rollback is what makes an upgrade one. It is never changed once set.
type Rollback struct {
	// Abandoned is the upgrade that is taken back, as it stood when the rollback was opened.
	Abandoned *Upgrade `json:"abandoned"`
	// Finished is set if that had been recorded as applied.
	Finished bool `json:"finished,omitempty"`
	// Earlier is the version to go back to, as it was applied.
	Earlier *Applied `json:"earlier"`
	Reason  string   `json:"reason"`
	// Keep, Restored and Previous are the flags of those names, as its runs have given them so far.
	Keep     []steps.ID `json:"keep,omitempty"`
	Restored bool       `json:"restored,omitempty"`
	Previous string     `json:"previous,omitempty"`
	// Kept are the migrations of the abandoned release whose work stays.
	Kept  []AppliedStep `json:"kept,omitempty"`
	Extra Extra         `json:",embed"`
}

// RolledBack says how a version came to be applied again.
type RolledBack struct {
	From  version.Target `json:"from"`
	At    time.Time      `json:"at"`
	By    UpgradeID      `json:"by"`
	Extra Extra          `json:",embed"`
}

// RollsBack reports whether an upgrade, which may be nil, is a rollback.
func (u *Upgrade) RollsBack() bool { return u != nil && u.Rollback != nil }

// Noun is "upgrade" or "rollback".
func (u *Upgrade) Noun() string {
	if u.RollsBack() {
		return "rollback"
	}
	return "upgrade"
}

// Title names it in a sentence.
func (u *Upgrade) Title() string { return fmt.Sprintf("the %s to %s", u.Noun(), u.To) }

// WayBack is the open rollback, or the one that could be opened now. Its Earlier is nil if the record does not have that version's steps.
// It is zero if the record knows no upgrade.
func (r *Record) WayBack() Rollback {
	switch u := r.Upgrade; {
	case u.RollsBack():
		return *u.Rollback
	case u != nil:
		return Rollback{Abandoned: u, Earlier: r.Applied.withoutPrevious()}
	case r.AppliedUpgrade() != nil:
		return Rollback{Abandoned: r.Last, Finished: true, Earlier: r.Applied.Previous}
	case r.Applied == nil || r.Applied.Left == nil:
		return Rollback{}
	}
	u := r.AsUpgrade()
	u.Terms = r.Applied.Terms
	u.Source = r.Applied.Source
	u.Gate = GatePassed
	u.NoteGivenValues(r.Applied.Given)
	if r.Applied.Previous != nil {
		u.From = r.Applied.Previous.Target
	}
	for _, s := range r.Applied.Unfinished {
		u.Put(Step{ID: s.ID, State: Skipped, Why: s.Why, Kind: s.Kind, Attempts: 1, LastDigest: s.Digest, Own: s.Own, Answer: s.Answer})
	}
	return Rollback{Abandoned: u, Finished: true, Earlier: r.Applied.Previous}
}

func (a *Applied) withoutPrevious() *Applied {
	if a == nil {
		return nil
	}
	shallow := *a
	shallow.Previous = nil
	return &shallow
}

// HasStarted reports whether a run has launched the step, or a person has done it.
func (s *Step) HasStarted() bool { return s.Attempts > 0 || s.State == Done || s.Was == Done }

// Content is the digest of the step's own files, as they were when it was last in the tree.
func (s *Step) Content() steps.Digest { return cmp.Or(s.Own, s.KnownDigest()) }

// unfinishedMigrations lists those that have started, and were then left out.
func (u *Upgrade) unfinishedMigrations() (list []AppliedStep) {
	for _, s := range u.Steps {
		if s.ID.Stage() == steps.Migrate && s.HasStarted() && s.State != Done {
			list = append(list, u.asApplied(s))
		}
	}
	return list
}

// NewRollback has no ID until it is identified. It has no prepare, so peers may rely on its terms at once.
func NewRollback(back Rollback, terms steps.Terms) *Upgrade {
	return &Upgrade{From: back.Abandoned.To, To: back.Earlier.Target, Terms: terms, Gate: GatePublished, Steps: []Step{}, Rollback: &back}
}

// NoteRollback records what a later run has added to a person's word.
func (u *Upgrade) NoteRollback(back Rollback) { u.Rollback = &back }

// TakeOver has a rollback begin inside a pair that the abandoned upgrade has left in effect.
// Unless the first step is wholly in effect, it runs again.
func (u *Upgrade) TakeOver(e Effect, first steps.Step) {
	abandoned := u.Rollback.Abandoned
	u.Effects = append(u.Effects, Effect{Step: first.ID, Undo: first.UndoneBy})
	slices.SortFunc(u.Effects, func(a, b Effect) int { return a.Step.Compare(b.Step) })
	if s := abandoned.Step(e.Step); s != nil && s.State == Done && !e.Begun {
		u.Put(Step{ID: first.ID, State: Done, Why: Ran, Detail: "in effect since the upgrade", Outputs: s.Outputs})
	}
	for _, scaled := range abandoned.Scaled {
		if scaled.Step == e.Step {
			scaled.Step = first.ID
			u.NoteScaled(scaled)
		}
	}
}

// EnterAgain gives up an undo that has begun, and has the first step of its pair run again.
func (u *Upgrade) EnterAgain(e Effect) {
	u.Effect(e.Step).Begun = false
	u.takeBack(e)
	u.Step(e.Undo).Reopen()
}

// Forward is the upgrade itself or, for a rollback, the one that it takes back.
func (u *Upgrade) Forward() *Upgrade {
	if u.RollsBack() {
		return u.Rollback.Abandoned
	}
	return u
}

// Scaler is the upgrade in whose name Scales note the counts to come back to. The rollback of a partial upgrade goes on with that one's.
func (u *Upgrade) Scaler() *Upgrade {
	if u.RollsBack() && !u.Rollback.Finished {
		return u.Rollback.Abandoned
	}
	return u
}

// outputsOnTheWayBack keeps the two sides of a rollback apart, as both releases may use one key. The steps of the earlier
// release get the outputs that they had then. All others, and hooks, get the abandoned upgrade's, of which those up to their own migration win.
func (u *Upgrade) outputsOnTheWayBack(id steps.ID) Outputs {
	s := cmp.Or(u.Step(id), &Step{})
	borrowed := s.Of != "" || s.ID == ""
	all := Outputs(u.Rollback.Earlier.Facts().Outputs(id))
	if borrowed {
		abandoned := u.Rollback.Abandoned
		all = abandoned.Outputs("")
		if own := abandoned.Step(s.Of); own != nil && s.Answer == steps.TakenBack {
			maps.Copy(all, abandoned.Outputs(s.Of))
			maps.Copy(all, own.handedOn())
		}
	}
	for i := range u.Steps {
		other := &u.Steps[i]
		if other.ID == id && !s.Verify {
			break
		}
		if (other.Of != "") == borrowed {
			maps.Copy(all, other.handedOn())
		}
	}
	return all
}

// finishRollback makes the earlier version the applied one again.
func (r *Record) finishRollback(stamp Stamp) {
	u := r.Upgrade
	back := u.Rollback
	applied := *back.Earlier
	applied.At = stamp.At
	applied.Since = stamp.ServerAt
	applied.Terms = u.Terms
	applied.Images = u.Images
	applied.ReliesOn = u.ReliesOn
	if applied.Left == nil { // A person's word has no count of values.
		applied.Given = r.GivenValues()
	}
	applied.RolledBack = &RolledBack{From: u.From, At: stamp.At, By: u.ID}
	applied.Kept = withKept(applied.Kept, KeptMigrations{By: u.From.Version, Steps: back.Kept})
	applied.Steps = slices.Clone(applied.Steps)
	for i, earlier := range applied.Steps {
		if s := u.Step(earlier.ID); s != nil && s.Of == "" && (s.State == Done || s.ByHand) {
			applied.Steps[i] = u.asApplied(*s)
			applied.Steps[i].Unprepared = earlier.Unprepared
		}
	}
	// Nothing says that a still earlier version works with what is kept.
	if !back.Finished && len(back.Kept) == 0 {
		applied.Previous = r.Applied.Previous
	}
	r.Log(stamp, Event{Kind: EventRolledBack, From: u.From, Origin: back.Earlier.Source.Origin(), Detail: "from " + u.From.String(), Reason: back.Reason})
	r.Applied = &applied
	r.Upgrade = nil
}

// abortRollback closes it. One that has run no step leaves the record as it found it.
func (r *Record) abortRollback() {
	u := r.Upgrade
	r.Upgrade = nil
	switch {
	case u.Started:
	case u.Rollback.Finished:
		r.Last = u.Rollback.Abandoned
	default:
		r.Upgrade = u.Rollback.Abandoned.Clone()
	}
}

func (b *Rollback) validate() error {
	switch {
	case b == nil:
		return nil
	case b.Abandoned == nil || b.Earlier == nil:
		return errors.New("a rollback lacks the upgrade that it takes back, or the version before that")
	}
	return b.Abandoned.validate()
}

// RolledBackFrom reports whether a rollback has led away from a target, and no upgrade has been opened to that since.
func (r *Record) RolledBackFrom(to version.Target) bool {
	if r.Applied == nil || to.Names(r.Applied.Target) || (r.Upgrade != nil && to.Names(r.Upgrade.To)) {
		return false
	}
	for _, e := range slices.Backward(r.History) {
		switch {
		case e.Kind == EventApplied && to.Names(e.Target):
			return false
		case e.Kind == EventRolledBack && to.Names(e.From):
			return true
		}
	}
	return r.Applied.RolledBack != nil && to.Names(r.Applied.RolledBack.From) // The history may have been trimmed.
}
