package checkpoint

import (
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
	case u.Started:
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

// Outputs gathers the outputs of the done steps before id, or of all of them if id is empty.
// A later step's value wins.
func (u *Upgrade) Outputs(before steps.ID) Outputs {
	all := Outputs{}
	for i := range u.Steps {
		if u.Steps[i].ID == before {
			break
		}
		if u.Steps[i].State == Done {
			maps.Copy(all, u.Steps[i].Outputs)
		}
	}
	return all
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
	return &c
}
