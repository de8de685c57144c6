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
	plan.Checkout
}

// lookAtCheckout sees how the folder of a release stands to an upgrade. Either may be nil.
func (e *Engine) lookAtCheckout(ctx context.Context, release *steps.Release, u *checkpoint.Upgrade) plan.Checkout {
	if release == nil {
		return plan.Checkout{}
	}
	if e.seen == nil || e.seen.release != release {
		e.seen = &checkoutCache{
			release:  release,
			Checkout: plan.Checkout{Source: checkout.Identify(ctx, e.Tree.Dir, release), OtherFiles: release.OtherFiles()},
		}
	}
	if u == nil {
		return plan.Checkout{Source: e.seen.Source, OtherFiles: e.seen.OtherFiles}
	}
	if e.seen.recorded != u.Source {
		e.seen.recorded = u.Source
		e.seen.Relation = checkout.Relate(ctx, e.seen.Source, u.Source)
	}
	e.seen.Watched = checkout.Digests(e.Tree.Dir, release, u.Edits)
	e.seen.Recommitted = checkout.Recommitted(ctx, e.Tree.Dir, u)
	return e.seen.Checkout
}
