package commands

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/version"
)

func syncCommand() Command {
	return Command{
		Use:         "sync",
		Short:       "Apply the applied release's apply/ manifests again, and renew what has aged",
		Group:       GroupUpgrade,
		Options:     &syncOptions{},
		Examples:    []string{"sync", "sync --to v1.1 --wait 10m"},
		SharedFlags: treeAndRecordFlags("wait", "log-format"),
	}
}

type syncOptions struct{ request plan.SyncRequest }

func (o *syncOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddTarget(set, &o.request.To, "refuse unless this is the applied version")
}

func (o *syncOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (r Result, err error) {
	r.Instance, err = f.OpenTree(version.Version{})
	if err != nil {
		return r, err
	}
	r.Summary, err = f.Engine(r.Instance).Sync(ctx, o.request)
	if err != nil {
		return r, err
	}
	changes := "Nothing changed"
	if len(r.Changes) > 0 {
		changes = "Made " + report.Count(len(r.Changes), "change")
	}
	outcome := r.outcome("%s is in sync. %s.", r.Record.Applied, changes)
	outcome.Changes = r.Changes
	for _, renewal := range r.Renewals {
		left := max(0, renewal.Due.Sub(r.Instance.Cluster.Now()))
		outcome.Renewals = append(outcome.Renewals, report.Renewal{Object: renewal.Object, Due: renewal.Due, In: left.Round(time.Second)})
	}
	r.View = outcome
	return r, nil
}
