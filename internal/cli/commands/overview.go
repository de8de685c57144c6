package commands

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/fleet/runner"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

// scope says which records a command reads.
type scope struct{ all, allContexts bool }

func (s *scope) addFlags(set *pflag.FlagSet, verb string) {
	flags.AddSwitch(set, &s.all, "all", verb+" every component, in all namespaces unless -n or the settings give one")
	flags.AddSwitch(set, &s.allContexts, "all-contexts", verb+" every context of the kubeconfig")
}

func (s scope) many() bool { return s.all || s.allContexts }

// overview reads many records: those of a namespace, of a fleet, or both.
type overview struct {
	scope
	need steps.Need
	// judge, if set, is called for each record that could be read.
	judge func(instance *factory.Instance, row *report.Row)
}

// read returns no instance for a fleet.
func (o overview) read(ctx context.Context, f *factory.Factory) (*factory.Instance, report.Overview, error) {
	if o.allContexts {
		rows, err := o.fleet(ctx, f)
		return nil, rows, err
	}
	instance, err := f.OpenRecord(o.need)
	if err != nil {
		return instance, nil, err
	}
	rows, err := o.components(ctx, f, instance)
	sayWhere(f, instance.Looked)
	return instance, rows, err
}

// sayWhere keeps a person from taking the records of one namespace for all.
func sayWhere(f *factory.Factory, places ...string) {
	const shown = 5
	places = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(places))), func(place string) bool { return place == "" })
	if len(places) > 0 && f.Flags.StateFile == "" && f.Report == nil && f.Flags.Output == flags.FormatText {
		f.Output.Progress.Emit(progress.Looked{Where: strings.Join(prose.FirstFew(places, shown), "; ")})
	}
}

func (o overview) fleet(ctx context.Context, f *factory.Factory) (report.Overview, error) {
	if f.Flags.StateFile != "" {
		return nil, plan.Usagef("--all-contexts reads clusters, so it cannot be used with --state-file")
	}
	kubeconfig, err := f.Kubeconfig()
	if err != nil {
		return nil, err
	}
	contexts := kubeconfig.Contexts()
	parts := make([]report.Overview, len(contexts))
	looked := make([]string, len(contexts))
	var group errgroup.Group
	group.SetLimit(runner.ParallelLooks)
	for i, name := range contexts {
		group.Go(func() error {
			inContext := f.InContext(name)
			instance, err := inContext.Locate(o.need)
			if err != nil {
				return err
			}
			parts[i] = o.clusterRows(ctx, inContext, instance, kubeconfig)
			looked[i] = instance.Looked
			return context.Cause(ctx)
		})
	}
	err = group.Wait()
	sayWhere(f, looked...)
	return slices.Concat(parts...), err
}

// clusterRows is one cluster's part of the fleet's table. It is never empty.
func (o overview) clusterRows(ctx context.Context, f *factory.Factory, instance *factory.Instance, kubeconfig *cluster.Kubeconfig) report.Overview {
	unread := func(err error) report.Overview {
		return report.Overview{o.row(ctx, f, instance, store.Listed{Name: instance.Settings.Name, Err: err})}
	}
	if err := instance.Connect(kubeconfig, f.Flags.Context); err != nil {
		return unread(err)
	}
	if o.all {
		rows, err := o.components(ctx, f, instance)
		if err != nil {
			return unread(err)
		}
		if len(rows) > 0 {
			return rows
		}
	}
	return report.Overview{o.row(ctx, f, instance, readOwn(ctx, instance))}
}

func (o overview) components(ctx context.Context, f *factory.Factory, instance *factory.Instance) (report.Overview, error) {
	listed, err := o.list(ctx, f, instance)
	// A check must not pass because the very record that it was told about is gone.
	named := f.Flags.Name != "" || instance.Settings.Name != flags.DefaultName
	isOwn := func(entry store.Listed) bool {
		return entry.Name == instance.Settings.Name && cmp.Or(entry.Namespace, instance.Namespace) == instance.Namespace
	}
	if err == nil && o.judge != nil && named && !slices.ContainsFunc(listed, isOwn) {
		listed = append(listed, readOwn(ctx, instance))
	}
	var rows report.Overview
	for _, entry := range listed {
		ofComponent := f.Copy()
		ofComponent.Flags.Name = entry.Name
		in := instance
		if entry.Namespace != "" && entry.Namespace != instance.Namespace {
			ofComponent.Flags.Namespace = entry.Namespace
			in = instance.InNamespace(entry.Namespace)
		}
		rows = append(rows, o.row(ctx, ofComponent, in, entry))
	}
	return rows, err
}

// list looks in every namespace that it may, unless the flags or the settings give one. It notes where.
func (o overview) list(ctx context.Context, f *factory.Factory, instance *factory.Instance) ([]store.Listed, error) {
	configMaps, inCluster := instance.Store.(*store.ConfigMapStore)
	if !inCluster || f.Flags.Namespace != "" || instance.Settings.Namespace != "" {
		instance.Looked = cmp.Or(f.Flags.StateFile, "namespace "+instance.Namespace)
		return store.ReadAll(ctx, instance.Store)
	}
	listed, only, err := configMaps.ListEverywhere(ctx)
	instance.Looked = "all namespaces"
	if only != nil {
		instance.Looked = "namespace " + strings.Join(only, ", ")
		where := ""
		if o.allContexts {
			where = f.Flags.Context + ": "
		}
		f.Output.Warnf("%slooked only in %s, for lack of the right to list ConfigMaps in all", where, instance.Looked)
	}
	return listed, cmp.Or(context.Cause(ctx), err)
}

func readOwn(ctx context.Context, instance *factory.Instance) store.Listed {
	snapshot, err := store.Read(ctx, instance.Store)
	return store.Listed{Name: instance.Settings.Name, Snapshot: snapshot, Err: err}
}

func (o overview) row(ctx context.Context, f *factory.Factory, instance *factory.Instance, entry store.Listed) report.Row {
	row := report.Row{Namespace: instance.Namespace, Foreign: instance.Foreign, Name: entry.Name}
	if o.allContexts || f.Flags.Output == flags.FormatPrometheus {
		row.Context = f.Flags.Context
	}
	if entry.Err != nil {
		row.Error = entry.Err.Error()
		row.Unreachable = store.FaultOf(entry.Err) == store.Unavailable || errors.As(entry.Err, new(*cluster.Error))
		return row
	}
	row.Status = describe(ctx, f, instance, entry.Snapshot, false)
	if o.judge != nil {
		o.judge(instance, &row)
	}
	return row
}
