package factory

import (
	"cmp"
	"context"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/support"
)

// OpenReport has a report stand in for the cluster, if there is a path. What the flags do not name is then as the report has it.
func (f *Factory) OpenReport(ctx context.Context, path string) (err error) {
	if path == "" {
		return nil
	}
	if f.Flags.StateFile != "" {
		return plan.Usagef("--report and --state-file both name a record; give one")
	}
	f.Report, err = support.Open(path)
	if err != nil {
		return plan.Usagef("--report: %v", err)
	}
	f.Flags.Name = cmp.Or(f.Flags.Name, f.Report.Name)
	f.Flags.Namespace = f.Report.Namespace
	// Offered commands are for the cluster that the report is from.
	f.Flags.Kubeconfig = ""
	f.Flags.Context = f.Report.Context
	snapshot, err := support.Store{Report: f.Report, Name: f.Flags.Name}.Load(ctx)
	if err == nil {
		f.Flags.ClusterName = cmp.Or(f.Flags.ClusterName, snapshot.Record.ClusterName)
	}
	return err
}
