package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// addRequest adds the flags of a run. [plan.Request.Args] writes them again, for offers.
func addRequest(set *pflag.FlagSet, request *plan.Request) {
	addTarget(set, &request.To, "the version to reach (default: the open upgrade's, then configVersion)")
	addReason(set, &request.Reason)
	addSwitch(set, &request.Install, "install", "allow a first installation, where there is no record")
	addSwitch(set, &request.Resume, "resume", "let prepare accept a partial upgrade to the same release")
	addSwitch(set, &request.ForceConflicts, "force-conflicts", "let manifests take fields from other managers, in this run")
	addSwitch(set, &request.Adopt, "adopt", "let manifests take whole objects over from kubectl and Helm, in this run")
	addSwitch(set, &request.GoBack, "go-back", "let --reason also cover going back to a superseded revision, when it stands beside --skip or --now")
	addSwitch(set, &request.Now, "now", "start although the window is closed, on record; needs --reason")
	set.Var(&value{kind: "id", accept: func(text string) error { request.StopAfter = parseID(text); return nil }}, "stop-after", "end the run after this step, without recording the version")
	if request.Verb == plan.Upgrade {
		addSwitch(set, &request.Through, "through", "upgrade to every release of the tree on the way, one after the other")
	}
	set.Var(&value{kind: "id", accept: func(text string) error {
		request.Skip = append(request.Skip, parseIDs(text)...)
		return nil
	}}, "skip", "leave this step out, on record; needs --reason; may be repeated")
}

// openRequest checks a request's flags, and opens the tree for it.
func (a *app) openRequest(request plan.Request) (r result, err error) {
	if r.asked = request; len(request.Skip) > 0 && request.Reason == "" {
		return r, missingReason("--skip")
	} else if request.Now && request.Reason == "" {
		return r, missingReason("--now")
	}
	r.site, err = a.openTree(request.To.Version)
	return r, err
}

func (a *app) runCommands() []*cobra.Command {
	return []*cobra.Command{
		a.runCommand(plan.Upgrade, "Run prepare, migrate and apply, resuming where an earlier run stopped"),
		a.runCommand(plan.Prepare, "Check the state and the version path, open the upgrade, and run prepare/"),
		a.runCommand(plan.Migrate, "Run migrate/, once prepare is complete"),
		a.runCommand(plan.Apply, "Run apply/ and record the version, once migrate is complete"),
		a.syncCommand(),
	}
}

func (a *app) runCommand(verb plan.Verb, short string) *cobra.Command {
	request := plan.Request{Verb: verb}
	cmd := &cobra.Command{Use: string(verb), Short: short, Args: noArguments}
	addRequest(cmd.Flags(), &request)
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.run(ctx, request) })
}

func (a *app) run(ctx context.Context, request plan.Request) (result, error) {
	// The wait may take hours, so the tree and the kubeconfig are read after it.
	if err := a.awaitTurn(ctx); err != nil {
		return result{}, err
	}
	r, err := a.openRequest(request)
	if err != nil {
		return r, err
	}
	if r.Summary, err = a.engine(r.site).Run(ctx, request); err != nil {
		return r, err
	}
	to, ran := r.Plan.Request.To, report.Count(len(r.Ran), "step")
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
		return r.saying("%s is already complete for %s. Nothing to do.", request.Verb, to), nil
	}
	return r.saying("%s is complete for %s. Ran %s.", request.Verb, to, ran), nil
}

type planOptions struct {
	request plan.Request
	diff    bool
}

func (a *app) planCommand() *cobra.Command {
	o := planOptions{request: plan.Request{Verb: plan.Upgrade}}
	cmd := &cobra.Command{Use: "plan", Short: "Show what upgrade would run or skip, and why; run and write nothing", Args: noArguments}
	addRequest(cmd.Flags(), &o.request)
	addSwitch(cmd.Flags(), &o.diff, "diff", "show what manifests, charts and actions would change, by server-side dry run")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.plan(ctx, o) })
}

func (a *app) plan(ctx context.Context, o planOptions) (result, error) {
	r, err := a.openRequest(o.request)
	if err != nil {
		return r, err
	}
	engine := a.engine(r.site)
	var held error
	r.Summary, held = engine.Plan(ctx, o.request)
	// These two come once there is a plan, which is still worth seeing.
	if refusal, refused := errors.AsType[*plan.Refusal](held); held != nil && !errors.As(held, new(*plan.Hold)) && (!refused || refusal.Cause != plan.FailedPreflight) {
		return r, held
	}
	var diffs map[steps.ID]string
	if o.diff {
		if diffs, err = engine.Previews(ctx, r.Plan); err != nil {
			return r, err
		}
	}
	view := report.NewPlan(r.Record, r.Plan, diffs, a.shell(a.flags, r.site, r.Record))
	drops, err := engine.Dropped(ctx, r.Record, r.Plan)
	view.AddDropped(drops)
	r.view = view
	return r, cmp.Or(held, err)
}

func (a *app) syncCommand() *cobra.Command {
	var request plan.SyncRequest
	cmd := &cobra.Command{Use: "sync", Short: "Apply the applied release's apply/ manifests again, and renew what has aged", Args: noArguments}
	addTarget(cmd.Flags(), &request.To, "refuse unless this is the applied version")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.sync(ctx, request) })
}

func (a *app) sync(ctx context.Context, request plan.SyncRequest) (r result, err error) {
	if r.site, err = a.openTree(version.Version{}); err != nil {
		return r, err
	}
	if r.Summary, err = a.engine(r.site).Sync(ctx, request); err != nil {
		return r, err
	}
	changes := "Nothing changed"
	if len(r.Changes) > 0 {
		changes = "Made " + report.Count(len(r.Changes), "change")
	}
	r = r.saying("%s is in sync. %s.", r.Record.Applied, changes)
	outcome := r.view.(*report.Outcome)
	outcome.Changes = r.Changes
	for _, renewal := range r.Renewals {
		outcome.Renewals = append(outcome.Renewals, report.Renewal{Object: renewal.Object, Due: renewal.Due, In: max(0, renewal.Due.Sub(r.site.cluster.Now())).Round(time.Second)})
	}
	return r, nil
}
