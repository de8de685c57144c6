package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// This file reads the two releases of a rollback.

func (e *Engine) decideRollback(ctx context.Context, record *checkpoint.Record, request plan.Request) (*plan.Plan, error) {
	way, err := plan.FindWayBack(record, request)
	if err != nil {
		return nil, err
	}
	if way == nil {
		return plan.AlreadyBack(record, request), nil
	}
	in := plan.Input{Tree: e.Tree, Record: record}
	in.Release, err = e.joinReleases(ctx, record, way)
	if err != nil {
		return nil, err
	}
	in.Workspace, err = e.Settings.ReadWorkspace()
	if err != nil {
		return nil, err
	}
	listedBy := record
	if !record.Upgrade.RollsBack() {
		listedBy = checkpoint.New(record.Name) // The rollback has listed no steps yet.
	}
	in.Checkout = e.lookAtCheckout(ctx, in.Release, listedBy)
	return plan.DecideRollback(in, way)
}

// joinReleases returns the release that a rollback runs. With an error, it still does if the earlier release could be read.
func (e *Engine) joinReleases(ctx context.Context, record *checkpoint.Record, way *plan.WayBack) (*steps.Release, error) {
	earlier, err := e.readEarlier(ctx, record, way)
	if earlier == nil {
		return nil, err
	}
	abandoned, faults := e.Tree.Read(way.Abandoned.To.Version.Release())
	joined := e.salter.Apply(way.Join(abandoned, earlier))
	if err != nil {
		return joined, err
	}
	// A fault in a step that is not about to run may be the very reason to go back.
	readable := joined.Readable()
	if faults != nil && (len(readable) < len(joined.Steps) || slices.ContainsFunc(steps.ProblemsIn(faults), joined.Concerns)) {
		return joined, faults
	}
	return joined, nil
}

// readEarlier tries the values of --values first. The earlier version may have done without them, while the down steps need them.
func (e *Engine) readEarlier(ctx context.Context, record *checkpoint.Record, way *plan.WayBack) (*steps.Release, error) {
	previous, err := e.previousTree(ctx, record, way)
	if err != nil {
		return nil, err
	}
	given, err := e.earlierValues(way.PreviousValues())
	if err != nil {
		return nil, err
	}
	earlier, err := e.readEarlierWith(ctx, record, way, previous, given)
	if err != nil && len(given) > 0 && way.Earlier != nil {
		if without, fault := e.readEarlierWith(ctx, record, way, previous, nil); fault == nil {
			return without, nil
		}
	}
	return earlier, err
}

func (e *Engine) readEarlierWith(ctx context.Context, record *checkpoint.Record, way *plan.WayBack, previous *checkout.Previous, given []steps.ValuesFile) (*steps.Release, error) {
	tree := e.Tree
	if previous.Dir != tree.Dir || len(given) != len(e.Settings.Given) || way.PreviousValues() != nil {
		var err error
		if tree, err = e.Tree.OpenBeside(previous.Dir, previous.Packed, given); err != nil {
			return nil, err
		}
	}
	e.salter.Follow(way.To.Version.Release(), record.DigestsBack(way.Earlier))
	earlier, faults := e.read(tree, way.To.Version.Release())
	if earlier == nil {
		return nil, cmp.Or(faults, way.CheckEarlier(nil, nil, e.Settings))
	}
	if way.Earlier == nil && faults != nil {
		return nil, faults
	}
	if way.Earlier == nil {
		way.Trust(earlier)
	}
	named := e.namesIn(earlier).Digests(ctx, (&checkpoint.Record{Applied: way.Earlier}).NamedFiles())
	if err := way.CheckEarlier(earlier, named, e.Settings); err != nil {
		return earlier, err
	}
	// Its digests are those that were applied, so only a fault in a step of apply/ can matter.
	if faults != nil && slices.ContainsFunc(steps.ProblemsIn(faults), earlier.WithSteps(plan.ApplySteps(earlier)).Concerns) {
		return earlier, faults
	}
	return earlier, nil
}

// previousTree is the tree that has the earlier release.
func (e *Engine) previousTree(ctx context.Context, record *checkpoint.Record, way *plan.WayBack) (*checkout.Previous, error) {
	atHand := &checkout.Previous{Dir: e.Tree.Dir, Packed: e.Settings.Packed()}
	if way.Previous == "" {
		return atHand, nil
	}
	if e.previous[way.Previous] == nil {
		found, err := e.findPrevious(ctx, way)
		switch {
		case err == nil:
			e.previous[way.Previous] = found
		case record.Upgrade.RollsBack() && way.Previous == record.Upgrade.Rollback.Previous:
			e.warnOnce(fmt.Sprintf("the last run had --previous %s, and this one goes by the tree at hand: %v", way.Previous, err))
			return atHand, nil
		default:
			return nil, err
		}
	}
	return e.previous[way.Previous], nil
}

func (e *Engine) findPrevious(ctx context.Context, way *plan.WayBack) (*checkout.Previous, error) {
	var source checkpoint.Source
	if way.Earlier != nil {
		source = way.Earlier.Source
	}
	if pack.Names(way.Previous) {
		packed, err := e.OpenPackage(ctx, way.Previous, source.Package)
		if err != nil {
			return nil, err
		}
		return &checkout.Previous{Dir: packed.Dir, Packed: packed}, nil
	}
	found, err := checkout.FindPrevious(ctx, e.Tree.Dir, way.Previous, source)
	if err != nil {
		return nil, plan.Usagef("--previous %s: %v", way.Previous, err)
	}
	return found, nil
}

// earlierValues are those of --previous-values, else of --values. They are read once, as they may be pipes.
func (e *Engine) earlierValues(paths []string) ([]steps.ValuesFile, error) {
	if paths == nil {
		return e.Settings.Given, nil
	}
	for _, path := range paths[len(e.previousValues):] {
		file, err := steps.ReadGivenValues(path)
		if err != nil {
			return nil, err
		}
		e.previousValues = append(e.previousValues, file)
	}
	return e.previousValues, nil
}
