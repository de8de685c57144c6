package commands

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

func baselineCommand() Command {
	return Command{
		Use:          "baseline VERSION",
		Short:        "Record the version of a cluster that has no record, or correct a wrong one",
		Group:        GroupSetUp,
		Options:      &baselineOptions{},
		Args:         oneArgument("the version that the cluster runs, such as v1.2.3"),
		CompleteArgs: completeVersions,
		Examples:     []string{"baseline v1.4.2", `baseline v1.4.1 --replace --reason "the version was mistyped"`},
		SharedFlags:  treeAndRecordFlags("state-file", "wait"),
	}
}

type baselineOptions struct{ request plan.BaselineRequest }

func (o *baselineOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddRevision(set, &o.request.To.Revision)
	flags.AddReason(set, &o.request.Reason)
	flags.AddSwitch(set, &o.request.Replace, "replace", "correct a wrong or corrupt record, and close any open upgrade; needs --reason")
}

func (o *baselineOptions) Run(ctx context.Context, f *factory.Factory, args []string) (r Result, err error) {
	if err := flags.SetVersion(&o.request.To, args[0]); err != nil {
		return r, err
	}
	o.request.ClusterName = strings.TrimSpace(f.Flags.ClusterName)
	switch {
	case o.request.Replace && o.request.Reason == "":
		return r, missingReason("--replace")
	case f.Flags.Dir == plan.SomeTree:
		return r, plan.Usagef("put the folder of that version's tree in place of %s", plan.SomeTree)
	case f.HasTree():
		r.Instance, err = f.OpenTree(o.request.To.Version)
	default:
		r.Instance, err = f.OpenRecord(steps.NeedCluster)
	}
	if err != nil {
		return r, err
	}
	r.Summary, err = f.Engine(r.Instance).Baseline(ctx, o.request)
	if err != nil {
		return r, err
	}
	if !r.Wrote {
		return r.saying("%s is already recorded. Nothing to do.", r.Record.Applied), nil
	}
	for _, kept := range r.Record.Applied.Kept {
		f.Output.Warnf("migrations of %s stay kept, so no upgrade runs them again; if you have restored the data from before them, run: %s", kept.By,
			f.Shell(r.Instance, r.Record).Line(plan.Request{Verb: plan.Rollback, Restored: true, Reason: plan.SomeRestore}))
	}
	if r.Instance.Tree == nil {
		f.Output.Warnf("there is no tree at %s, so this release's migrations, requirements and contract were not read", f.Flags.Dir)
	}
	return r.saying("recorded %s as applied, in %s.", r.Record.Applied, r.Instance.Store), nil
}
