package checkpoint

import (
	"cmp"
	"maps"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// This file reads a record, and copies it.

// Phase derives the phase; it is not stored.
func (r *Record) Phase() Phase {
	u := r.Upgrade
	switch {
	case u == nil && r.Applied == nil:
		return Unknown
	case u == nil:
		return Current
	case u.Started || u.RollsBack():
		return Partial
	case u.Prepared != nil:
		return Prepared
	}
	return Preparing
}

// Step finds a step's checkpoint, or nil.
func (u *Upgrade) Step(id steps.ID) *Step {
	if i, found := u.find(id); found {
		return &u.Steps[i]
	}
	return nil
}

func (u *Upgrade) find(id steps.ID) (int, bool) {
	return slices.BinarySearchFunc(u.Steps, id, func(s Step, id steps.ID) int { return s.ID.Compare(id) })
}

// Put adds a checkpoint in its place, or replaces the one with its id.
func (u *Upgrade) Put(s Step) {
	if i, found := u.find(s.ID); found {
		u.Steps[i] = s
	} else {
		u.Steps = slices.Insert(u.Steps, i, s)
	}
}

// First is the first step whose state matches, or nil.
func (u *Upgrade) First(match func(State) bool) *Step {
	if i := slices.IndexFunc(u.Steps, func(s Step) bool { return match(s.State) }); i >= 0 {
		return &u.Steps[i]
	}
	return nil
}

// Next is the step whose turn it is, or nil if all are settled.
func (u *Upgrade) Next() *Step {
	if i := slices.IndexFunc(u.Steps, func(s Step) bool { return !s.State.Settled() && !s.Verify }); i >= 0 {
		return &u.Steps[i]
	}
	return u.firstUnsettled()
}

func (u *Upgrade) firstUnsettled() *Step {
	return u.First(func(s State) bool { return !s.Settled() })
}

// Outputs gathers the outputs of the steps whose turns come before id's, or of all of them if id is empty.
// A later step's value wins.
func (u *Upgrade) Outputs(before steps.ID) Outputs {
	if u.RollsBack() {
		return u.outputsOnTheWayBack(before)
	}
	if s := u.Step(before); s != nil && s.Verify {
		before = ""
	}
	all := Outputs{}
	for i := range u.Steps {
		if u.Steps[i].ID == before {
			break
		}
		maps.Copy(all, u.Steps[i].handedOn())
	}
	return all
}

// handedOn is the outputs that later steps get: a done step's, or those that a migration has from an earlier upgrade.
func (s *Step) handedOn() Outputs {
	if s.State == Done || s.Inherited {
		return s.Outputs
	}
	return nil
}

// GivenValues is what the last run had from --values: that of the open upgrade, or else of the applied one.
func (r *Record) GivenValues() steps.GivenValues {
	switch u := cmp.Or(r.Upgrade, r.AppliedUpgrade()); {
	case u != nil && u.GivenValues:
		return cmp.Or(u.Given, steps.GivenValues{Files: 1})
	case u == nil && r.Applied != nil:
		return r.Applied.Given
	}
	return steps.GivenValues{}
}

// AppliedUpgrade is the upgrade that has led to the applied version, for as long as the record keeps it. Else it is nil.
func (r *Record) AppliedUpgrade() *Upgrade {
	if r.Last == nil || r.Applied == nil || !r.Applied.Is(r.Last.To) {
		return nil
	}
	return r.Last
}

// Underway reports whether a run has launched a migrate or apply step. A step that a person has done only makes it Started.
func (u *Upgrade) Underway() bool {
	return slices.ContainsFunc(u.Steps, func(s Step) bool { return s.ID.Stage() != steps.Prepare && s.Attempts > 0 })
}

// AwaitingResolve lists the steps that may not run again until a person has looked.
func (u *Upgrade) AwaitingResolve() []Step {
	return slices.DeleteFunc(slices.Clone(u.Steps), func(s Step) bool { return !s.NeedsResolve() })
}

// Clone copies all that transitions change in place. Applied, Last, Edits and OtherFiles are only ever replaced.
func (r *Record) Clone() *Record {
	c := *r
	c.Upgrade = r.Upgrade.Clone()
	c.Released = slices.Clone(r.Released)
	c.History = slices.Clone(r.History)
	if r.Lock != nil {
		c.Lock = new(*r.Lock)
	}
	return &c
}

// Clone copies an upgrade, which may be nil.
func (u *Upgrade) Clone() *Upgrade {
	if u == nil {
		return nil
	}
	c := *u
	c.Steps = slices.Clone(u.Steps)
	c.Config = maps.Clone(u.Config)
	c.Superseded = slices.Clone(u.Superseded)
	c.ReliesOn = slices.Clone(u.ReliesOn)
	c.Effects = slices.Clone(u.Effects)
	c.LeftOut = slices.Clone(u.LeftOut)
	c.Jobs = slices.Clone(u.Jobs)
	c.Scaled = slices.Clone(u.Scaled)
	return &c
}
