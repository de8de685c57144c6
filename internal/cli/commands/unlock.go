package commands

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/steps"
)

func unlockCommand() Command {
	return Command{
		Use:         "unlock",
		Short:       "Revoke the lock, and wait for its holder to stop; progress is not touched",
		Group:       GroupRepair,
		Options:     &unlockOptions{},
		Examples:    []string{`unlock --reason "the runner hangs"`},
		SharedFlags: lookingFlags("cluster-name"),
	}
}

type unlockOptions struct {
	force  bool
	reason string
}

func (o *unlockOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddSwitch(set, &o.force, "force", "do not wait; a holder that is alive may run on for a few seconds")
	flags.AddReason(set, &o.reason)
}

func (o *unlockOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (r Result, err error) {
	r.Instance, err = f.OpenRecord(steps.NeedCluster)
	if err != nil {
		return r, err
	}
	var freed *checkpoint.Lock
	r.Summary, freed, err = f.Engine(r.Instance).Unlock(ctx, o.force, o.reason)
	switch {
	case err != nil:
		return r, err
	case freed == nil:
		return r.saying("the lock is free. Nothing to do."), nil
	}
	return r.saying("freed the lock of %s.", freed.Holder), nil
}
