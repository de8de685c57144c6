package upgrade

import (
	"context"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// checkoutCache keeps what is costly to find out, since a run plans again at each look at a lock that it waits for.
type checkoutCache struct {
	release  *steps.Release
	recorded checkpoint.Source
	names    *checkout.Names
	plan.Checkout
}

// lookAtCheckout sees how the folder of a release stands to a record. The release may be nil.
func (e *Engine) lookAtCheckout(ctx context.Context, release *steps.Release, record *checkpoint.Record) plan.Checkout {
	if release == nil {
		return plan.Checkout{}
	}
	if e.seen == nil || e.seen.release != release {
		e.seen = &checkoutCache{
			release:  release,
			names:    checkout.NewNames(release.TreeDir(), release),
			Checkout: plan.Checkout{Source: e.sourceOf(ctx, release), OtherFiles: release.OtherFiles()},
		}
	}
	u := record.Upgrade
	if u != nil || (record.Applied != nil && record.Applied.Version.Release() == release.Version) {
		e.seen.Named = e.seen.names.Digests(ctx, record.NamedFiles())
	}
	if u == nil {
		return plan.Checkout{Source: e.seen.Source, OtherFiles: e.seen.OtherFiles, Named: e.seen.Named}
	}
	if e.seen.recorded != u.Source {
		e.seen.recorded = u.Source
		e.seen.Relation = checkout.Relate(ctx, e.seen.Source, u.Source)
	}
	e.seen.Watched = checkout.Digests(e.Tree.Dir, release, u.Edits)
	e.seen.Recommitted = checkout.Recommitted(ctx, e.Tree.Dir, u)
	return e.seen.Checkout
}

// sourceOf is that of the tree at hand, even if a rollback takes the earlier release from elsewhere.
func (e *Engine) sourceOf(ctx context.Context, release *steps.Release) checkpoint.Source {
	if packed := e.Settings.Packed(); packed != nil {
		return checkpoint.PackageSource(packed)
	}
	return checkout.Identify(ctx, e.Tree.Dir, release)
}

// namesIn looks up what a release's scripts name.
func (e *Engine) namesIn(release *steps.Release) *checkout.Names {
	if e.seen != nil && e.seen.release == release {
		return e.seen.names
	}
	return checkout.NewNames(release.TreeDir(), release)
}
