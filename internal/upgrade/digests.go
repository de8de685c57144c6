package upgrade

import (
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file sees to it that a release has the digests that its record needs.

// aimAt comes before a target's release is read to be compared with a record, or to be written to it.
func (e *Engine) aimAt(record *checkpoint.Record, to version.Target) {
	e.salter.Follow(to.Version.Release(), record.DigestsFor(to))
}

// read is [steps.Tree.Read], with those digests.
func (e *Engine) read(tree *steps.Tree, v version.Release) (*steps.Release, error) {
	release, err := tree.Read(v)
	return e.salter.Apply(release), err
}
