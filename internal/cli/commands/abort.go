package commands

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

func abortCommand() Command {
	return Command{
		Use:         "abort",
		Short:       "Close the open upgrade without applying it",
		Group:       GroupRepair,
		Options:     &abortOptions{},
		Examples:    []string{"abort", `abort --restored --reason "restored the snapshot of 02:00"`},
		SharedFlags: writingFlags(),
	}
}

type abortOptions struct{ request plan.AbortRequest }

func (o *abortOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddSwitch(set, &o.request.Restored, "restored", "your word that the cluster is back at the applied version; needs --reason")
	flags.AddReason(set, &o.request.Reason)
}

func (o *abortOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (r Result, err error) {
	if o.request.Restored && o.request.Reason == "" {
		return r, missingReason("--restored")
	}
	r.Instance, err = f.OpenRecord(steps.NeedCluster)
	if err != nil {
		return r, err
	}
	// Faulty settings matter only if there is a hook to run with them.
	faults := f.AddWhatIsReadable(r.Instance)
	if _, hooked := r.Instance.Settings.Hooks[steps.HookAborted]; hooked && faults != nil {
		return r, faults
	}
	var closed *checkpoint.Upgrade
	r.Summary, closed, err = f.Engine(r.Instance).Abort(ctx, o.request)
	switch {
	case err != nil:
		return r, err
	case !r.Wrote:
		return r.saying("no upgrade is open. Nothing to do."), nil
	}
	return r.saying("%s is aborted.", closed.Title()), nil
}
