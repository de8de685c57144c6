package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

// This file reads many records: those of a namespace, of a fleet, or both.

const parallelContexts = 64

// scope says which records are read.
type scope struct {
	all, allContexts bool
	need             steps.Need
	// judge, if set, is called for each record that could be read.
	judge func(s *site, row *report.Row)
}

func (s *scope) add(set *pflag.FlagSet, verb string) {
	addSwitch(set, &s.all, "all", verb+" every component in the namespace")
	addSwitch(set, &s.allContexts, "all-contexts", verb+" every context of the kubeconfig")
}

func (a *app) overview(ctx context.Context, where scope) (r result, err error) {
	var rows report.Overview
	if r.site, rows, err = a.survey(ctx, where); err != nil {
		return r, err
	}
	if r.view = rows; len(rows) == 0 {
		r.view = &report.NoRecords{Place: a.place(r.site), Elsewhere: nearby(ctx, r.site)[1:]}
	}
	return r, nil
}

// place names where a site's records are.
func (a *app) place(s *site) string {
	if a.flags.stateFile != "" {
		return a.flags.stateFile
	}
	return "namespace " + s.namespace
}

// survey returns no site for a fleet.
func (a *app) survey(ctx context.Context, where scope) (*site, report.Overview, error) {
	if where.allContexts {
		rows, err := a.fleet(ctx, where)
		return nil, rows, err
	}
	s, err := a.openRecord(where.need)
	if err != nil {
		return s, nil, err
	}
	rows, err := a.components(ctx, a.flags, s, where)
	return s, rows, err
}

func (a *app) row(ctx context.Context, flags globalFlags, s *site, where scope, entry store.Listed) report.Row {
	row := report.Row{Context: flags.context, Namespace: s.namespace, Name: entry.Name}
	if !where.allContexts && a.flags.output != formatPrometheus {
		row.Context = ""
	}
	if entry.Err != nil {
		row.Error, row.Unreachable = entry.Err.Error(), store.FaultOf(entry.Err) == store.Unavailable || errors.As(entry.Err, new(*cluster.Error))
	} else if row.Status = a.describe(ctx, flags, s, entry.Snapshot, false); where.judge != nil {
		where.judge(s, &row)
	}
	return row
}

func (a *app) components(ctx context.Context, flags globalFlags, s *site, where scope) (rows report.Overview, err error) {
	listed, err := store.ReadAll(ctx, s.store)
	// A check must not pass because the very record that it was told about is gone.
	named := flags.name != "" || s.settings.Name != defaultName
	if err == nil && where.judge != nil && named && !slices.ContainsFunc(listed, func(entry store.Listed) bool { return entry.Name == s.settings.Name }) {
		own := store.Listed{Name: s.settings.Name}
		own.Snapshot, own.Err = store.Read(ctx, s.store)
		listed = append(listed, own)
	}
	for _, entry := range listed {
		flags.name = entry.Name
		rows = append(rows, a.row(ctx, flags, s, where, entry))
	}
	return rows, err
}

func (a *app) fleet(ctx context.Context, where scope) (report.Overview, error) {
	if a.flags.stateFile != "" {
		return nil, plan.Usagef("--all-contexts reads clusters, so it cannot be used with --state-file")
	}
	kubeconfig, err := a.kubeconfig()
	if err != nil {
		return nil, err
	}
	contexts := kubeconfig.Contexts()
	parts := make([]report.Overview, len(contexts))
	var group errgroup.Group
	group.SetLimit(parallelContexts)
	for i, name := range contexts {
		group.Go(func() error {
			flags := a.flags
			flags.context = name
			s, err := a.locateWith(flags, where.need) // The settings may depend on the context.
			if err != nil {
				return err
			}
			parts[i] = a.clusterRows(ctx, flags, s, where, s.connect(kubeconfig, name))
			return context.Cause(ctx)
		})
	}
	err = group.Wait()
	return slices.Concat(parts...), err
}

// clusterRows is one cluster's part of the fleet's table, given the error of connecting to it. It is never empty.
func (a *app) clusterRows(ctx context.Context, flags globalFlags, s *site, where scope, err error) report.Overview {
	var rows report.Overview
	if err == nil && where.all {
		if rows, err = a.components(ctx, flags, s, where); err == nil && len(rows) > 0 {
			return rows
		}
	}
	entry := store.Listed{Name: s.settings.Name, Err: err}
	if err == nil {
		entry.Snapshot, entry.Err = store.Read(ctx, s.store)
	}
	return report.Overview{a.row(ctx, flags, s, where, entry)}
}

// asRows is the result of status, as the metrics take it. A record that cannot be read has a row too, so that an alert can fire on that.
func (a *app) asRows(r result, failure *report.Problem) report.Overview {
	switch view := r.view.(type) {
	case report.Overview:
		return view
	case *report.Status:
		return report.Overview{{Context: a.flags.context, Namespace: r.site.namespace, Name: view.Name, Status: view}}
	}
	if failure == nil || r.site == nil {
		return nil
	}
	return report.Overview{{Context: a.flags.context, Namespace: r.site.namespace, Name: r.site.settings.Name, Error: failure.Message}}
}
