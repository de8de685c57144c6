package cli

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

const parallelContexts = 64

func (a *app) components(ctx context.Context, s *site) (report.Overview, error) {
	listed, err := checkpoint.ReadAll(ctx, s.store)
	rows := report.Overview{}
	for _, entry := range listed {
		row := report.Row{Name: entry.Name}
		if entry.Err != nil {
			row.Error = entry.Err.Error()
		} else {
			row.Status = a.about(entry.Name, a.flags.context).describe(ctx, s, checkpoint.Snapshot{Record: entry.Record}, nil)
		}
		rows = append(rows, row)
	}
	return rows, err
}

// about is this invocation, as if it had been given another component and context.
func (a *app) about(name steps.Component, context string) *app {
	other := *a
	other.flags.name, other.flags.context = name, context
	return &other
}

func (a *app) showFleet(ctx context.Context, all bool) error {
	if a.flags.stateFile != "" {
		return plan.Usagef("--all-contexts reads clusters, so it cannot be used with --state-file")
	}
	common, err := a.locate(steps.NeedRecord)
	if err != nil {
		return err
	}
	kubeconfig, err := a.kubeconfig()
	if err != nil {
		return err
	}
	contexts := kubeconfig.Contexts()
	parts := make([]report.Overview, len(contexts))
	var group errgroup.Group
	group.SetLimit(parallelContexts)
	for i, name := range contexts {
		group.Go(func() error {
			s := *common
			err := s.connect(kubeconfig, name)
			if err == nil {
				parts[i], err = a.about(a.flags.name, name).rows(ctx, &s, all)
			}
			if err != nil {
				parts[i] = report.Overview{{Name: s.name, Error: err.Error(), Unreachable: checkpoint.Transient(err) && !checkpoint.Denied(err)}}
			}
			for j := range parts[i] {
				parts[i][j].Context = name
			}
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	a.view = slices.Concat(parts...)
	return nil
}

// rows is one cluster's part of the fleet's table. It is never empty.
func (a *app) rows(ctx context.Context, s *site, all bool) (report.Overview, error) {
	if all {
		if rows, err := a.components(ctx, s); err != nil || len(rows) > 0 {
			return rows, err
		}
	}
	snapshot, err := checkpoint.Read(ctx, s.store)
	if err != nil {
		return nil, err
	}
	return report.Overview{{Name: s.name, Status: a.describe(ctx, s, snapshot, nil)}}, nil
}
