package commands

import (
	"context"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/report"
)

func historyCommand() Command {
	return Command{
		Use:         "history",
		Short:       "Show who did what, when and why",
		Group:       GroupLook,
		Options:     &historyOptions{},
		Examples:    []string{"history --name platform"},
		SharedFlags: lookingFlags("state-file"),
	}
}

type historyOptions struct{ report reportFlag }

func (o *historyOptions) AddFlags(set *pflag.FlagSet) { o.report.addFlag(set) }

func (o *historyOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	if err := f.OpenReport(ctx, o.report.path); err != nil {
		return Result{}, err
	}
	instance, snapshot, err := f.ReadRecord(ctx)
	r := Result{Instance: instance}
	if err != nil {
		return r, err
	}
	r.Record = snapshot.Record
	r.View = report.NewHistory(snapshot.Record)
	return r, nil
}
