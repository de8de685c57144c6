package commands

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func planCommand() Command {
	return Command{
		Use:         "plan",
		Short:       "Show what upgrade would run or skip, and why; run and write nothing",
		Group:       GroupUpgrade,
		Options:     &planOptions{request: plan.Request{Verb: plan.Upgrade}},
		Examples:    []string{"plan --to v1.1", "plan --to v1.1 --diff", "plan --rollback"},
		SharedFlags: treeAndRecordFlags("state-file"),
		IdleFlags:   []string{"resume"},
	}
}

type planOptions struct {
	request     plan.Request
	rollback    bool
	diff        bool
	showSecrets bool
	report      reportFlag
}

func (o *planOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddRequest(set, &o.request)
	flags.AddSwitch(set, &o.rollback, "rollback", "show what rollback would do instead")
	flags.AddRollback(set, &o.request)
	o.report.addFlag(set)
	flags.AddSwitch(set, &o.diff, "diff", "show what manifests, charts and actions would change, by server-side dry run")
	flags.AddSwitch(set, &o.showSecrets, "show-secrets", "with --diff, do not mask Secrets and the values from --values")
}

func (o *planOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	if err := cmp.Or(o.chooseVerb(), f.OpenReport(ctx, o.report.path)); err != nil {
		return Result{}, err
	}
	if f.Report != nil && o.diff {
		return Result{}, plan.Usagef("--diff asks the cluster, so it does not go with --report")
	}
	r, err := o.plan(ctx, f)
	if f.Report != nil && r.View == nil {
		// A support desk may lack the site's tree or values. Why the upgrade has stopped is worth seeing all the same.
		standing, _ := new(statusOptions).showOne(ctx, f) // The plan's error is the one to tell.
		r.View = standing.View
	}
	return r, err
}

func (o *planOptions) plan(ctx context.Context, f *factory.Factory) (Result, error) {
	o.request.InFleet = f.InFleet
	r, err := openRequest(f, o.request)
	if err != nil {
		return r, err
	}
	engine := f.Engine(r.Instance)
	var obstacle error
	r.Summary, obstacle = engine.Plan(ctx, o.request)
	if obstacle != nil && !leavesAPlan(obstacle) {
		return r, obstacle
	}
	var previews map[steps.ID][]change.Change
	if o.diff {
		previews, err = engine.Previews(ctx, r.Plan, o.showSecrets)
		if err != nil {
			return r, err
		}
	}
	view := report.NewPlan(r.Record, r.Plan, previews, f.Shell(r.Instance, r.Record))
	drops, err := engine.Dropped(ctx, r.Record, r.Plan)
	view.AddDropped(drops)
	r.View = view
	return r, cmp.Or(obstacle, err)
}

func (o *planOptions) chooseVerb() error {
	request := &o.request
	switch {
	case o.rollback && (request.Install || request.Through || request.GoBack || request.Now):
		return plan.Usagef("--install, --through, --go-back and --now are for an upgrade, and do not go with --rollback")
	case o.rollback:
		request.Verb = plan.Rollback
		request.Resume = false
	case len(request.Keep) > 0 || request.Restored || request.Previous != "" || request.PreviousValues != nil:
		return plan.Usagef("--keep, --restored, --previous and --previous-values go with --rollback")
	}
	return nil
}

// leavesAPlan reports the errors that come once there is a plan, which is still worth seeing.
func leavesAPlan(err error) bool {
	if refusal, ok := errors.AsType[*plan.Refusal](err); ok && refusal.Cause == plan.FailedPreflight {
		return true
	}
	return errors.As(err, new(*plan.Hold))
}

func (o *planOptions) goesBack() bool { return o.rollback }
