package checkpoint

import (
	"slices"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file has the migrations that a rollback has left in place.

// FeatureKept is needed while there are any. A runner that ignored that would run them again.
const FeatureKept Feature = "kept-migrations"

// KeptMigrations are those of one release.
type KeptMigrations struct {
	// By is the version whose rollback last kept them.
	By    version.Version `json:"by"`
	Steps []AppliedStep   `json:"steps"`
	Extra Extra           `json:",embed"`
}

// KeptOf finds those of a release, or returns the zero value. A nil version has none.
func (a *Applied) KeptOf(release version.Release) KeptMigrations {
	if a == nil {
		return KeptMigrations{}
	}
	if i := slices.IndexFunc(a.Kept, func(k KeptMigrations) bool { return k.By.Release() == release }); i >= 0 {
		return a.Kept[i]
	}
	return KeptMigrations{}
}

// Has reports whether a migration is among them.
func (k KeptMigrations) Has(id steps.ID) bool {
	return slices.ContainsFunc(k.Steps, func(s AppliedStep) bool { return s.ID == id })
}

// AsKept is a done migration as the record keeps it once its upgrade is rolled back.
func (u *Upgrade) AsKept(s Step) AppliedStep {
	kept := u.asApplied(s)
	kept.Reads = nil
	return kept
}

// withKept replaces those of one release.
func withKept(all []KeptMigrations, now KeptMigrations) []KeptMigrations {
	all = slices.DeleteFunc(slices.Clone(all), func(k KeptMigrations) bool { return k.By.Release() == now.By.Release() })
	if len(now.Steps) > 0 {
		all = append(all, now)
	}
	return all
}

// keptBeyond lists those of the releases after a version's. They are still to be passed over once that version is applied.
func (a *Applied) keptBeyond(v version.Version) []KeptMigrations {
	if a == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.Kept), func(k KeptMigrations) bool { return k.By.Release().Compare(v.Release()) <= 0 })
}

// ForgetKept records a person's word that restored data lacks the work of some kept migrations. Each id has its release before it.
func (r *Record) ForgetKept(ids []steps.ID, reason string, stamp Stamp) {
	applied := *r.Applied
	for _, kept := range r.Applied.Kept {
		kept.Steps = slices.DeleteFunc(slices.Clone(kept.Steps), func(s AppliedStep) bool {
			return slices.Contains(ids, s.ID.In(kept.By.Release()))
		})
		applied.Kept = withKept(applied.Kept, kept)
	}
	r.Applied = &applied
	for _, id := range ids {
		r.Log(stamp, Event{Kind: EventRestored, Target: applied.Target, Step: id, Detail: "the data is back", Reason: reason})
	}
}

// Trusted is the version before an upgrade, on a person's word that a release is what was applied then.
// What the record knows of migrations goes before that word: which the upgrade has run first, and which were in place before it.
func (r *Record) Trusted(abandoned *Upgrade, release *steps.Release) *Applied {
	earlier := NewBaseline(r.Applied, abandoned.From, release)
	isPatch := abandoned.To.Version.Release() == release.Version
	earlier.Steps = slices.DeleteFunc(earlier.Steps, func(s AppliedStep) bool {
		ran := abandoned.Step(s.ID)
		step, _ := release.Step(s.ID)
		return isPatch && s.ID.Stage() == steps.Migrate && ran != nil && ran.HasStarted() && !step.Options.EveryUpgrade && !step.InPair()
	})
	if !r.Applied.Is(abandoned.To) {
		return earlier
	}
	kept := KeptMigrations{By: abandoned.To.Version}
	for _, s := range r.Applied.Steps {
		if s.ID.Stage() == steps.Migrate && s.Skipped && s.Why == Ran && !isPatch {
			s.Skipped = false
			kept.Steps = append(kept.Steps, s)
		}
	}
	if kept.Steps != nil {
		earlier.Kept = withKept(earlier.Kept, kept)
	}
	return earlier
}
