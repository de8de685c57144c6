package commands

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func rollbackCommand() Command {
	return Command{
		Use:     "rollback",
		Short:   "Go back to the version before the last upgrade, resuming where an earlier run stopped",
		Group:   GroupRepair,
		Options: &rollbackOptions{request: plan.Request{Verb: plan.Rollback}},
		Examples: []string{
			`rollback --reason "checkout fails for half of the users"`,
			`rollback --keep migrate/20-index.sh --reason "checkout fails"`,
			"rollback   # resumes the open rollback",
		},
		SharedFlags: runningFlags(),
	}
}

type rollbackOptions struct{ request plan.Request }

func (o *rollbackOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddTarget(set, &o.request.To, "refuse unless the rollback leads to this version")
	flags.AddRun(set, &o.request)
	flags.AddRollback(set, &o.request)
}

func (o *rollbackOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	if err := f.CI.AwaitTurn(ctx, f.Output.Progress); err != nil {
		return Result{}, err
	}
	r, err := openRequest(f, o.request)
	if err != nil {
		return r, err
	}
	engine := f.Engine(r.Instance)
	if o.request.Restored {
		var ids []steps.ID
		r.Summary, ids, err = engine.ForgetKept(ctx, o.request)
		if err != nil {
			return r, err
		}
		if ids != nil {
			return r.saying("%s. The next upgrade runs %s again.", report.AppliedPhrase(r.Record.Applied), report.List(ids)), nil
		}
	}
	r.Summary, err = engine.Run(ctx, o.request)
	if err != nil {
		return r, err
	}
	to := r.Plan.Request.To
	ran := report.Count(len(r.Ran), "step")
	switch {
	case r.Plan.Mode == plan.AlreadyApplied:
		return r.saying("%s. Nothing to do.", report.AppliedPhrase(r.Record.Applied)), nil
	case r.Plan.Stops():
		return r.saying("stopped after %s, so %s is not recorded yet. Ran %s.", r.Plan.Request.StopAfter, to, ran), nil
	}
	if kept := len(r.Plan.Upgrade.Rollback.Kept); kept > 0 {
		ran += ", and kept " + report.Count(kept, "migration")
	}
	return r.saying("%s. Ran %s.", report.AppliedPhrase(r.Record.Applied), ran), nil
}

func (*rollbackOptions) goesBack() bool { return true }
