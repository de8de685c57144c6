package upgrade

import (
	"context"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file reads releases, with the digests that their record needs.

// aimAt comes before a target's release is read to be compared with a record, or to be written to it.
func (e *Engine) aimAt(record *checkpoint.Record, to version.Target) {
	e.salter.Follow(to.Version.Release(), record.DigestsFor(to))
}

// read is [steps.Tree.Read], with those digests.
func (e *Engine) read(tree *steps.Tree, v version.Release) (*steps.Release, error) {
	release, err := tree.Read(v)
	return e.salter.Apply(release), err
}

// releaseAtHand reads a version's release, or returns nil without a tree or a folder for it.
func (e *Engine) releaseAtHand(v version.Version) (*steps.Release, error) {
	if e.Tree == nil {
		return nil, nil
	}
	return e.ReadRelease(v.Release())
}

// openRelease reads the release of the open upgrade, however faulty, with the digests that the record needs. It is nil if it is not at hand.
func (e *Engine) openRelease(ctx context.Context, record *checkpoint.Record) (*steps.Release, error) {
	u := record.Upgrade
	if e.Tree == nil || !u.RollsBack() {
		e.aimAt(record, u.To)
		return e.releaseAtHand(u.To.Version)
	}
	way, err := plan.FindWayBack(record, plan.Request{Verb: plan.Rollback})
	if err != nil {
		return nil, err
	}
	return e.joinReleases(ctx, record, way)
}
