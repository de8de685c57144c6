package checkpoint

import (
	"cmp"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// FeatureSalt is needed while the open upgrade has a salted digest. A runner that ignored that would take the
// steps for changed, void their approvals, and store digests against which a password is quickly guessed.
const FeatureSalt Feature = "salted-digests"

// DigestsFor lists the digests with which a run to a target compares that target's release.
func (r *Record) DigestsFor(to version.Target) []steps.Digest {
	applied := r.SeenMigrations(to.Version)
	if r.Upgrade == nil && r.Applied != nil && to.Names(r.Applied.Target) {
		applied = r.Applied.Steps
	}
	digests := r.Upgrade.digests()
	for _, s := range applied {
		digests = append(digests, s.Digest)
	}
	return digests
}

// digests lists those of an upgrade's steps, in all their forms. The upgrade may be nil.
func (u *Upgrade) digests() (all []steps.Digest) {
	if u == nil {
		return nil
	}
	for _, s := range u.Steps {
		all = append(all, s.Digest, s.LastDigest)
		all = append(all, s.Parts...)
	}
	for _, edit := range u.Edits {
		all = append(all, edit.After)
		all = append(all, edit.Before...)
	}
	return all
}

func (u *Upgrade) isSalted() bool { return slices.ContainsFunc(u.digests(), steps.Digest.Salted) }

// DigestsBack is [Record.DigestsFor] for a rollback. The earlier version is nil if the record does not have it.
func (r *Record) DigestsBack(earlier *Applied) (digests []steps.Digest) {
	if r.Upgrade.RollsBack() {
		digests = r.Upgrade.digests()
	}
	for _, s := range cmp.Or(earlier, &Applied{}).Steps {
		digests = append(digests, s.Digest)
	}
	return digests
}
