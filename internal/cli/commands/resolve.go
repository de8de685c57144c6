package commands

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

func resolveCommand() Command {
	return Command{
		Use:          "resolve ID…",
		Short:        "Mark steps by hand as done, skipped, accepted or to be run again",
		Group:        GroupRepair,
		Options:      &resolveOptions{},
		Args:         someArguments(anID),
		CompleteArgs: completeRecordedIDs,
		Examples: []string{
			`resolve migrate/10-backup.sh --done --reason "took the backup by hand"`,
			`resolve migrate/20-schema.sh --redo --reason "safe to run again"`,
		},
		SharedFlags: writingFlags("values"),
	}
}

type resolveOptions struct {
	done, skip, redo, accept bool
	outputs                  []string
	reason                   string
}

func (o *resolveOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddSwitch(set, &o.done, string(plan.MarkDone), "record the step as done")
	skip := flags.AddSwitch(set, &o.skip, string(plan.MarkSkip), "leave the step out")
	skip.SharesVariable = true // A run's --skip takes ids, and its variable may well be set where a person resolves.
	flags.AddSwitch(set, &o.redo, string(plan.Redo), "have the next run run the step, even if it is done")
	flags.AddSwitch(set, &o.accept, string(plan.Accept), "accept that the step, or what it has read or made, has changed; needs the tree")
	set.Var(flags.Repeated("key=value", &o.outputs), "set", "an output of the step, with --done; may be repeated")
	flags.AddReason(set, &o.reason)
}

func (o *resolveOptions) Run(ctx context.Context, f *factory.Factory, args []string) (r Result, err error) {
	request, err := o.request(args)
	if err != nil {
		return r, err
	}
	r.Instance, err = o.open(f)
	if err != nil {
		return r, err
	}
	var settled []checkpoint.Step
	r.Summary, settled, err = f.Engine(r.Instance).Resolve(ctx, request)
	if err != nil {
		return r, err
	}
	var states []string
	for _, s := range settled {
		states = append(states, fmt.Sprintf("%s is %s", s.ID, s.State))
	}
	return r.saying("%s.", strings.Join(states, ", ")), nil
}

func (o *resolveOptions) request(args []string) (plan.ResolveRequest, error) {
	var ids []steps.ID
	for _, arg := range args {
		ids = append(ids, flags.ParseID(arg))
	}
	var chosen []plan.Choice
	for choice, given := range map[plan.Choice]bool{plan.MarkDone: o.done, plan.MarkSkip: o.skip, plan.Redo: o.redo, plan.Accept: o.accept} {
		if given {
			chosen = append(chosen, choice)
		}
	}
	outputs, err := parseOutputs(o.outputs)
	switch {
	case len(chosen) != 1:
		return plan.ResolveRequest{}, plan.Usagef("give exactly one of --done, --skip, --redo and --accept")
	case err != nil:
		return plan.ResolveRequest{}, err
	case len(o.outputs) > 0 && !o.done:
		return plan.ResolveRequest{}, plan.Usagef("--set goes with --done")
	case len(o.outputs) > 0 && len(ids) > 1:
		return plan.ResolveRequest{}, plan.Usagef("--set gives the outputs of one step, so resolve each by itself")
	case o.reason == "":
		return plan.ResolveRequest{}, missingReason("resolve")
	}
	return plan.ResolveRequest{IDs: ids, Choice: chosen[0], Reason: o.reason, Outputs: outputs}, nil
}

func (o *resolveOptions) open(f *factory.Factory) (*factory.Instance, error) {
	if o.accept {
		return f.OpenTree(version.Version{})
	}
	instance, err := f.OpenRecord(steps.NeedCluster)
	if err != nil {
		return instance, err
	}
	_ = f.AddWhatIsReadable(instance) // The tree serves only to know a step that the record lacks.
	return instance, nil
}
