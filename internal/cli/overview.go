package cli

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

const parallelContexts = 64

func (a *app) namespaceStatus(ctx context.Context) (r result, err error) {
	if r.site, err = a.openRecord(steps.NeedRecord); err != nil {
		return r, err
	}
	rows, err := a.components(ctx, a.flags, r.site)
	if err == nil {
		r.view = rows
	}
	return r, err
}

func (a *app) components(ctx context.Context, flags globalFlags, s *site) (report.Overview, error) {
	listed, err := checkpoint.ReadAll(ctx, s.store)
	rows := report.Overview{}
	for _, entry := range listed {
		row := report.Row{Name: entry.Name}
		if flags.name = entry.Name; entry.Err != nil {
			row.Error = entry.Err.Error()
		} else {
			row.Status = a.describe(ctx, flags, s, entry.Snapshot, false)
		}
		rows = append(rows, row)
	}
	return rows, err
}

func (a *app) fleetStatus(ctx context.Context, all bool) (result, error) {
	if a.flags.stateFile != "" {
		return result{}, plan.Usagef("--all-contexts reads clusters, so it cannot be used with --state-file")
	}
	if _, err := a.locate(steps.NeedRecord); err != nil {
		return result{}, err
	}
	kubeconfig, err := a.kubeconfig()
	if err != nil {
		return result{}, err
	}
	contexts := kubeconfig.Contexts()
	parts := make([]report.Overview, len(contexts))
	var group errgroup.Group
	group.SetLimit(parallelContexts)
	for i, name := range contexts {
		group.Go(func() error {
			flags := a.flags
			flags.context = name
			s, _ := a.readSettingsWith(flags, steps.NeedRecord) // They may depend on the context. Their faults have been judged.
			err := s.connect(kubeconfig, name)
			if err == nil {
				parts[i], err = a.rows(ctx, flags, s, all)
			}
			if err != nil {
				parts[i] = report.Overview{{Name: s.settings.Name, Error: err.Error(), Unreachable: checkpoint.FaultOf(err) == checkpoint.Unavailable || errors.As(err, new(*cluster.Error))}}
			}
			for j := range parts[i] {
				parts[i][j].Context = name
			}
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return result{}, err
	}
	return result{view: slices.Concat(parts...)}, nil
}

// rows is one cluster's part of the fleet's table. It is never empty.
func (a *app) rows(ctx context.Context, flags globalFlags, s *site, all bool) (report.Overview, error) {
	if all {
		if rows, err := a.components(ctx, flags, s); err != nil || len(rows) > 0 {
			return rows, err
		}
	}
	snapshot, err := checkpoint.Read(ctx, s.store)
	if err != nil {
		return nil, err
	}
	return report.Overview{{Name: s.settings.Name, Status: a.describe(ctx, flags, s, snapshot, false)}}, nil
}
