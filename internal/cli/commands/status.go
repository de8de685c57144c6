package commands

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
)

func statusCommand() Command {
	return Command{
		Use:         "status",
		Short:       "Show where the upgrade stands, and what to do next",
		Group:       GroupLook,
		Options:     &statusOptions{},
		HasMetrics:  true,
		Examples:    []string{"status --log", "status --all --all-contexts"},
		SharedFlags: lookingFlags("state-file"),
	}
}

type statusOptions struct {
	scope  scope
	log    bool
	report reportFlag
}

func (o *statusOptions) AddFlags(set *pflag.FlagSet) {
	o.scope.addFlags(set, "show")
	o.report.addFlag(set)
	flags.AddSwitch(set, &o.log, "log", "show the failed step's last lines, as keepLog kept them")
}

func (o *statusOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	if err := f.OpenReport(ctx, o.report.path); err != nil {
		return Result{}, err
	}
	switch {
	case f.Report != nil && o.scope.allContexts:
		return Result{}, plan.Usagef("a report is of one cluster, so --report does not go with --all-contexts")
	case f.CI.CloneFailed() || (f.Flags.Package != "" && f.Packed == nil):
		return o.showWithoutTree(ctx, f)
	case o.scope.many():
		return o.showMany(ctx, f)
	}
	return o.showOne(ctx, f)
}

func (o *statusOptions) showOne(ctx context.Context, f *factory.Factory) (Result, error) {
	instance, snapshot, err := f.ReadRecord(ctx)
	r := Result{Instance: instance}
	if err != nil {
		return r, err
	}
	if snapshot.Record.Phase() == checkpoint.Unknown && namesNoRecord(f, instance) {
		if r, found, err := o.showWhatIsThere(ctx, f, instance); found {
			return r, err
		}
	}
	o.log = o.log || (f.Report != nil && f.Report.Log != nil)
	status := describe(ctx, f, instance, snapshot, o.log)
	r.Record = snapshot.Record
	r.View = status
	switch {
	case r.Record.Phase() == checkpoint.Unknown:
		for _, fact := range instance.Nearby(ctx) {
			status.Warnings = append(status.Warnings, fact.Label+" "+fact.Text)
		}
		advice := fmt.Sprintf(`to begin, record the version that runs with "%s baseline", or install with --install`, f.Program)
		status.Warnings = append(status.Warnings, advice)
	case o.log && status.WhyNoLog() != "":
		status.Warnings = append(status.Warnings, "no lines were kept"+status.WhyNoLog())
	case o.log:
		limited, cancel := context.WithTimeout(ctx, factory.HintTimeout)
		defer cancel()
		tail, err := instance.Store.KeptLog(limited)
		status.Log = string(tail)
		if err != nil {
			status.Warnings = append(status.Warnings, "cannot read the kept lines: "+err.Error())
		}
	}
	return r, nil
}

// namesNoRecord reports a command that is run away from any tree, and has no flag that says which record it means.
func namesNoRecord(f *factory.Factory, instance *factory.Instance) bool {
	return !f.HasTree() && instance.Settings.Path == "" && f.Flags.Name == "" && f.Report == nil
}

// showWhatIsThere shows the cluster's record if it has only one. It changes the flags, so that suggested commands lead to that record too.
func (o *statusOptions) showWhatIsThere(ctx context.Context, f *factory.Factory, instance *factory.Instance) (r Result, found bool, err error) {
	configMaps, inCluster := instance.Store.(*store.ConfigMapStore)
	if !inCluster {
		return r, false, nil
	}
	limited, cancel := context.WithTimeout(ctx, factory.HintTimeout)
	defer cancel()
	var listed []store.Listed
	if f.Flags.Namespace == "" {
		listed, _, err = configMaps.ListEverywhere(limited)
	} else {
		listed, err = configMaps.List(limited)
	}
	if err != nil || len(listed) != 1 {
		return r, false, nil //nolint:nilerr // The status of the record that is not there says where it has looked.
	}
	f.Flags.Name = listed[0].Name
	f.Flags.Namespace = listed[0].Namespace
	r, err = o.showOne(ctx, f)
	return r, true, err
}

func (o *statusOptions) showMany(ctx context.Context, f *factory.Factory) (Result, error) {
	instance, rows, err := overview{scope: o.scope, need: steps.NeedRecord}.read(ctx, f)
	r := Result{Instance: instance}
	if err != nil {
		return r, err
	}
	r.View = rows
	if len(rows) == 0 {
		r.View = &report.NoRecords{Place: instance.Looked, Elsewhere: instance.Nearby(ctx)[1:]}
	}
	return r, nil
}

// showWithoutTree is the last status of a run when git or the registry is down. The settings that name the record are not at hand,
// so it looks for the record that names this run. It changes the flags, so that offered commands lead to that record too.
func (o *statusOptions) showWithoutTree(ctx context.Context, f *factory.Factory) (Result, error) {
	// What an earlier run has left in the workspace may name another record.
	f.Flags.Dir = flags.DefaultDir
	f.Flags.Settings = ""
	f.Flags.NoSettings = true
	if o.scope.allContexts {
		f.Output.Warnf("without the tree, this shows the records that the params name, or else all")
		o.scope.all = f.Flags.Name == ""
		return o.showMany(ctx, f)
	}
	if f.Flags.Name != "" && f.Flags.Namespace != "" {
		return o.showOne(ctx, f)
	}
	namespaces, err := namespacesToSearch(ctx, f)
	if err != nil {
		return Result{}, err
	}
	for _, namespace := range namespaces {
		f.Flags.Namespace = namespace
		instance, err := f.OpenRecord(steps.NeedRecord)
		if err != nil {
			return Result{}, err
		}
		listed, _ := store.ReadAll(ctx, instance.Store) // The run has used only a namespace that it may read.
		for _, entry := range listed {
			wanted := f.Flags.Name == "" || f.Flags.Name == entry.Name
			if wanted && entry.Err == nil && entry.Record.Names(f.CI.Actor().PipelineRun) {
				f.Flags.Name = entry.Name
				return o.showOne(ctx, f)
			}
		}
	}
	message := "The tree could not be cloned, and no record names this run. To have a status without git, give the params name and namespace."
	if f.Flags.Package != "" {
		message = "The package could not be opened, and no record names this run. To have a status without it, give the params name and namespace."
	}
	return Result{View: &report.Outcome{Message: message}}, nil
}

func namespacesToSearch(ctx context.Context, f *factory.Factory) ([]string, error) {
	instance, err := f.OpenRecord(steps.NeedRecord)
	if err != nil {
		return nil, err
	}
	configMaps, inCluster := instance.Store.(*store.ConfigMapStore)
	if !inCluster || f.Flags.Namespace != "" {
		return []string{f.Flags.Namespace}, nil
	}
	likely := []string{flags.DefaultNamespace, f.CI.Namespace()}
	return slices.AppendSeq(likely, maps.Keys(configMaps.Elsewhere(ctx))), nil
}

// describe is a record's status. The factory has the flags that select the record, for the commands that it offers.
func describe(ctx context.Context, f *factory.Factory, instance *factory.Instance, snapshot store.Snapshot, logShown bool) *report.Status {
	engine := upgrade.New(f.EngineConfig(instance))
	defer engine.Close()
	situation, err := engine.Situation(ctx, snapshot)
	situation.LogShown = logShown
	status := report.NewStatus(situation, f.Shell(instance, snapshot.Record))
	if f.Report != nil && f.Report.Name == status.Name {
		status.Report = &f.Report.Facts
	}
	if err != nil {
		status.Warnings = append(status.Warnings, "cannot tell whether other components hold it: "+err.Error())
	}
	return status
}
