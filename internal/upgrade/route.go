package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// This file looks ahead along a route of several upgrades, and moves on from one to the next.

// hops lists the upgrades that a request with a target still has to make.
func (e *Engine) hops(ctx context.Context, record *checkpoint.Record, request plan.Request) ([]plan.Request, error) {
	goal := request.To.Version.Release()
	if request.Through && record.Applied != nil {
		var problems steps.Problems
		_, err := e.ReadRelease(goal)
		problems.Add(err)
		problems.Add(e.readWayTo(ctx, record, goal))
		if problems.Err() != nil {
			return nil, problems.Err()
		}
	}
	return plan.Hops(e.Tree, record, request)
}

// planAhead plans the hops after the first, as far as that can be done before it has run. It reports the faults of all their releases together.
func (e *Engine) planAhead(record *checkpoint.Record, first *plan.Plan, hops []plan.Request) error {
	var problems steps.Problems
	for _, hop := range hops {
		_, err := e.ReadRelease(hop.To.Version.Release())
		problems.Add(err)
	}
	if err := problems.Err(); err != nil {
		return err
	}
	last := first
	for _, hop := range hops {
		record = plan.AsIfApplied(record, last)
		release, _ := e.read(e.Tree, hop.To.Version.Release()) // It has just been read.
		next, err := plan.Decide(plan.Input{Tree: e.Tree, Release: release, Record: record}, hop)
		if err != nil {
			return err
		}
		first.Ahead = append(first.Ahead, next)
		last = next
	}
	return nil
}

// checkAhead finds what would stop a later hop. Of what the cluster says, only what no earlier step can fix counts.
func (e *Engine) checkAhead(ctx context.Context, first *plan.Plan, forReal bool) error {
	for _, p := range first.Ahead {
		list := p.Steps(plan.Run, plan.Later)
		if err := e.Drivers.Check(driver.Work{Release: p.Release, Steps: list, Hooks: true, ForReal: forReal}); err != nil {
			return err
		}
		var attempts []driver.Attempt
		for _, step := range list {
			a := e.attemptFor(p, step)
			a.FollowsUpgrade = true
			a.FollowsPrepare = list[0].ID.Stage() == steps.Prepare && step.ID != list[0].ID
			attempts = append(attempts, a)
		}
		findings, err := e.Drivers.Preflight(ctx, attempts)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			first.Warnings = append(first.Warnings, fmt.Sprintf("%s could not be checked in full: %v", p.Release.Dir, err))
		}
		fatal, doubtful := sortFindings(slices.DeleteFunc(findings, func(f steps.Finding) bool {
			return !f.Fatal && !slices.ContainsFunc(list, func(s steps.Step) bool { return s.Path == f.Path && s.Kind == steps.Script })
		}))
		told := len(p.Warnings)
		if err := p.Preflight(fatal, doubtful, e.Settings.Strict); err != nil {
			return err
		}
		first.Warnings = append(first.Warnings, p.Warnings[told:]...)
	}
	return nil
}

// moveOn forgets all that the engine knows of the last hop, so that the next runs as it would in a command of its own.
func (e *Engine) moveOn() error {
	clear(e.checked)
	e.routeChecked = e.checkedAhead
	if !e.ownDrivers {
		return nil
	}
	e.Drivers.Close()
	e.makeDrivers()
	tree, err := e.Tree.Reopen(e.Settings)
	if err == nil {
		e.Tree = tree
	}
	return err
}

func heldBy(err error) *plan.Hold {
	hold, _ := errors.AsType[*plan.Hold](err)
	return hold
}
