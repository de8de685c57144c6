package commands

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/version"
)

// prepare, migrate and apply are upgrade, held to one stage.

func upgradeCommand() Command {
	return Command{
		Use:         "upgrade",
		Short:       "Run prepare, migrate and apply, resuming where an earlier run stopped",
		Group:       GroupUpgrade,
		Options:     &upgradeOptions{request: plan.Request{Verb: plan.Upgrade}},
		Examples:    []string{"upgrade --to v1.1", "upgrade   # resumes the open upgrade"},
		SharedFlags: runningFlags(),
		IdleFlags:   []string{"resume"},
	}
}

func prepareCommand() Command {
	return Command{
		Use:         "prepare",
		Short:       "Check the state and the version path, open the upgrade, and run prepare/",
		Group:       GroupUpgrade,
		Options:     &upgradeOptions{request: plan.Request{Verb: plan.Prepare}},
		Examples:    []string{"prepare --to v1.1"},
		SharedFlags: runningFlags(),
	}
}

func migrateCommand() Command {
	return Command{
		Use:         "migrate",
		Short:       "Run migrate/, once prepare is complete",
		Group:       GroupUpgrade,
		Options:     &upgradeOptions{request: plan.Request{Verb: plan.Migrate}},
		Examples:    []string{"migrate --to v1.1", "migrate --stop-after migrate/20-schema.sh"},
		SharedFlags: runningFlags(),
		IdleFlags:   []string{"resume", "install", "go-back"},
	}
}

func applyCommand() Command {
	return Command{
		Use:         "apply",
		Short:       "Run apply/ and record the version, once migrate is complete",
		Group:       GroupUpgrade,
		Options:     &upgradeOptions{request: plan.Request{Verb: plan.Apply}},
		Examples:    []string{"apply --to v1.1"},
		SharedFlags: runningFlags(),
		IdleFlags:   []string{"resume", "install", "go-back"},
	}
}

type upgradeOptions struct{ request plan.Request }

func (o *upgradeOptions) AddFlags(set *pflag.FlagSet) { flags.AddRequest(set, &o.request) }

func (o *upgradeOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	// The wait may take hours, so the tree and the kubeconfig are read after it.
	if err := f.CI.AwaitTurn(ctx, f.Output.Progress); err != nil {
		return Result{}, err
	}
	o.request.InFleet = f.InFleet
	r, err := openRequest(f, o.request)
	if err != nil {
		return r, err
	}
	r.Summary, err = f.Engine(r.Instance).Run(ctx, o.request)
	if err != nil {
		return r, err
	}
	to := r.Plan.Request.To
	ran := report.Count(len(r.Ran), "step")
	switch {
	case r.Plan.Mode == plan.AlreadyApplied:
		return r.saying("%s is already applied. Nothing to do.", to), nil
	case plan.Has[plan.Finish](r.Plan) && len(r.Passed) > 0:
		return r.saying("%s is applied. Ran %s in %d upgrades.", to, ran, len(r.Passed)+1), nil
	case r.Plan.Stops():
		return r.saying("stopped after %s, so %s is not recorded yet. Ran %s.", r.Plan.Request.StopAfter, to, ran), nil
	case plan.Has[plan.Finish](r.Plan):
		return r.saying("%s is applied. Ran %s.", to, ran), nil
	case r.Plan.Idle():
		return r.saying("%s is already complete for %s. Nothing to do.", o.request.Verb, to), nil
	}
	return r.saying("%s is complete for %s. Ran %s.", o.request.Verb, to, ran), nil
}

// openRequest checks a request's flags, and opens the tree for it.
func openRequest(f *factory.Factory, request plan.Request) (r Result, err error) {
	r.Asked = request
	if err := checkReasons(request); err != nil {
		return r, err
	}
	named := request.To.Version
	if request.Verb == plan.Rollback {
		named = version.Version{} // That release may come from another tree.
	}
	r.Instance, err = f.OpenTree(named)
	return r, err
}
