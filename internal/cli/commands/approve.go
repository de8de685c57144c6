package commands

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

func approveCommand() Command {
	return Command{
		Use:         "approve [ID]",
		Short:       "Approve a step that waits for approval; by default the next one",
		Group:       GroupRepair,
		Options:     &approveOptions{},
		Args:        optionalArgument(anID),
		Examples:    []string{`approve --reason "compared the row counts"`},
		SharedFlags: writingFlags(),
	}
}

type approveOptions struct{ request plan.ApproveRequest }

func (o *approveOptions) AddFlags(set *pflag.FlagSet) { flags.AddReason(set, &o.request.Reason) }

func (o *approveOptions) Run(ctx context.Context, f *factory.Factory, args []string) (r Result, err error) {
	if len(args) > 0 {
		o.request.ID = flags.ParseID(args[0])
	}
	if o.request.Reason == "" {
		return r, missingReason("approve")
	}
	r.Instance, err = f.OpenRecord(steps.NeedCluster)
	if err != nil {
		return r, err
	}
	var id steps.ID
	r.Summary, id, err = f.Engine(r.Instance).Approve(ctx, o.request)
	switch {
	case err != nil:
		return r, err
	case !r.Wrote:
		return r.saying("%s is already approved. Nothing to do.", id), nil
	}
	return r.saying("%s is approved for %s.", id, r.Record.Upgrade.To), nil
}
