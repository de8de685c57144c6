package checkpoint

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file works out what the record keeps of the applied release's steps, and reads that.

// SeenMigrations lists the migrations that a move to a version does not run again: the applied ones, if that move is a patch,
// and those that a rollback has kept.
func (r *Record) SeenMigrations(to version.Version) []AppliedStep {
	kept := r.Applied.KeptOf(to.Release())
	if r.Applied == nil || r.Applied.Version.Release() != to.Release() {
		return slices.Clone(kept.Steps)
	}
	applied := slices.DeleteFunc(slices.Clone(r.Applied.Steps), func(s AppliedStep) bool {
		// The first release of step listed vanished steps too, as skipped and with no digest.
		return s.ID.Stage() != steps.Migrate || (s.Skipped && s.Digest == "" && s.Why == "") || kept.Has(s.ID)
	})
	return append(applied, kept.Steps...)
}

// appliedSteps lists the open upgrade's steps as they stand once it is applied. A vanished one
// is left out, so that it runs if a patch brings it back.
func (r *Record) appliedSteps() []AppliedStep {
	u := r.Upgrade
	seen := r.SeenMigrations(u.To.Version)
	var list []AppliedStep
	for _, s := range u.Steps {
		if s.SettledBy() == Vanished {
			continue
		}
		applied := u.asApplied(s)
		if i := slices.IndexFunc(seen, func(earlier AppliedStep) bool { return earlier.ID == s.ID || earlier.ID == s.FirstID }); i >= 0 {
			applied.InPatch = new(r.CameInPatch(seen[i]))
			// If this upgrade passed over the very same content, the earlier reason still holds.
			if applied.Skipped && seen[i].Digest == applied.Digest {
				applied.Why = cmp.Or(seen[i].Why, applied.Why)
				applied.Extra = seen[i].Extra
			}
			seen = slices.Delete(seen, i, i+1)
		}
		list = append(list, applied)
	}
	// A migration that a patch drops has still been seen, should a later patch bring it back.
	for _, s := range seen {
		s.InPatch = new(r.CameInPatch(s))
		s.Skipped = true
		s.Reads = nil
		list = append(list, s)
	}
	return list
}

func (u *Upgrade) asApplied(s Step) AppliedStep {
	applied := AppliedStep{ID: s.ID, Digest: s.Digest, Skipped: s.State == Skipped, Kind: s.Kind, Why: s.SettledBy(), Own: s.Own}
	applied.Outputs = s.handedOn()
	applied.Unprepared = u.Edits[AStep.Watch(string(s.ID))].Before
	applied.Reads = maps.Clone(s.Reads)
	maps.DeleteFunc(applied.Reads, func(name Watched, _ Edit) bool { return u.mayHavePrepared(name) })
	switch s.ID.Stage() {
	case steps.Migrate:
		applied.Digest = s.KnownDigest()
		applied.Answer = s.Answer
		applied.InPatch = new(s.State == Done && !u.From.Version.IsZero() && u.From.Version.Release() == u.To.Version.Release())
	case steps.Apply:
		applied.Span = s.Span
		applied.Deleted = s.Deleted
		applied.Helm = s.Helm
	}
	return applied
}

// CameInPatch reports whether a migration of the applied release first ran in a patch. A record that lacks the field still shows what its last upgrade has run.
func (r *Record) CameInPatch(s AppliedStep) bool {
	if s.InPatch != nil {
		return *s.InPatch
	}
	return !s.Skipped && s.Why != Baselined && r.Applied.leftOwnRelease()
}

func (a *Applied) leftOwnRelease() bool {
	if a.Left == nil {
		return false
	}
	left, err := version.Parse(*a.Left)
	return err == nil && left.Release() == a.Version.Release()
}

// mayHavePrepared reports whether prepare may have edited a file that a script names, so that a fresh checkout has it otherwise.
func (u *Upgrade) mayHavePrepared(named Watched) bool {
	_, name := named.Split()
	edited := slices.Collect(maps.Keys(u.Config))
	for watched := range u.Edits {
		if base, file := watched.Split(); base != AStep {
			edited = append(edited, file)
		}
	}
	return slices.ContainsFunc(edited, func(file string) bool { return named.IsFolder() || path.Base(file) == path.Base(name) })
}

// Unprepared lists the digests that a step of the applied release had before prepare wrote or edited it, as in a fresh checkout. An empty one is for a step that was not there.
func (r *Record) Unprepared(id steps.ID) []steps.Digest {
	if u := r.AppliedUpgrade(); u != nil {
		return u.Edits[AStep.Watch(string(id))].Before
	}
	return r.Applied.Step(id).Unprepared
}

// Step finds a step of the applied release, or returns the zero value.
func (a *Applied) Step(id steps.ID) AppliedStep {
	if i := slices.IndexFunc(a.Steps, func(s AppliedStep) bool { return s.ID == id }); i >= 0 {
		return a.Steps[i]
	}
	return AppliedStep{}
}

// Content is the digest of the step's own files.
func (s AppliedStep) Content() steps.Digest { return cmp.Or(s.Own, s.Digest) }

// AsUpgrade is the applied release as a finished upgrade with an ID of its own, for work on it that is never recorded.
func (r *Record) AsUpgrade() *Upgrade {
	a := r.Applied
	u := &Upgrade{ID: UpgradeID(RandomID()), To: a.Target, Images: a.Images, Started: true}
	if a.Left != nil {
		u.From.Version, _ = version.Parse(*a.Left) // It is empty after an installation.
	}
	last := r.AppliedUpgrade()
	for _, s := range a.Steps {
		step := Step{ID: s.ID, State: Done, Why: s.Why, Kind: s.Kind, Attempts: 1, Outputs: s.Outputs, Span: s.Span, Deleted: s.Deleted, Helm: s.Helm}
		step.LastDigest = s.Digest
		step.Own = s.Own
		step.Answer = s.Answer
		if s.Skipped {
			step.State = Skipped
			step.Why = Condition
			step.Attempts = 0
			step.Inherit(s)
		}
		if last != nil && last.Step(s.ID) != nil {
			step.Helm = last.Step(s.ID).Helm
		}
		u.Put(step)
	}
	return u
}
