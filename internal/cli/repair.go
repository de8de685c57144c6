package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

func (a *app) baselineCommand() *cobra.Command {
	var request plan.BaselineRequest
	cmd := &cobra.Command{
		Use: "baseline VERSION", Short: "Record the version of a cluster that has no record, or correct a wrong one",
		Args: oneArgument("the version that the cluster runs, such as v1.2.3"),
	}
	addRevision(cmd.Flags(), &request.To.Revision)
	addReason(cmd.Flags(), &request.Reason)
	addSwitch(cmd.Flags(), &request.Replace, "replace", "correct a wrong or corrupt record, and close any open upgrade; needs --reason")
	return a.runs(cmd, func(ctx context.Context, args []string) (r result, err error) {
		if err := setVersion(&request.To, args[0]); err != nil {
			return r, err
		}
		request.ClusterName = strings.TrimSpace(a.flags.clusterName)
		return a.baseline(ctx, request)
	})
}

func (a *app) baseline(ctx context.Context, request plan.BaselineRequest) (r result, err error) {
	switch {
	case request.Replace && request.Reason == "":
		err = missingReason("--replace")
	case a.flags.dir == plan.SomeTree:
		err = plan.Usagef("put the folder of that version's tree in place of %s", plan.SomeTree)
	case a.hasTree():
		r.site, err = a.openTree(request.To.Version)
	default:
		r.site, err = a.openRecord(steps.NeedCluster)
	}
	if err != nil {
		return r, err
	}
	if r.Summary, err = a.engine(r.site).Baseline(ctx, request); err != nil {
		return r, err
	}
	if !r.Wrote {
		return r.saying("%s is already recorded. Nothing to do.", r.Record.Applied), nil
	}
	if r.site.tree == nil {
		a.warnf("there is no tree at %s, so this release's migrations, requirements and contract were not read", a.flags.dir)
	}
	return r.saying("recorded %s as applied, in %s.", r.Record.Applied, r.site.store), nil
}

type resolveOptions struct {
	chosen  map[plan.Choice]*bool
	outputs []string
	reason  string
}

func (a *app) resolveCommand() *cobra.Command {
	o := resolveOptions{chosen: map[plan.Choice]*bool{}}
	cmd := &cobra.Command{
		Use: "resolve ID", Short: "Settle one step by hand, on record",
		Args: oneArgument("a step's id, such as migrate/20-schema.sh"),
	}
	for choice, usage := range map[plan.Choice]string{
		plan.MarkDone: "record the step as done",
		plan.MarkSkip: "leave the step out",
		plan.Redo:     "have the next run run the step, even if it is done",
		plan.Accept:   "accept that the step was edited, removed or inserted; needs the tree",
	} {
		o.chosen[choice] = new(bool)
		addSwitch(cmd.Flags(), o.chosen[choice], string(choice), usage)
	}
	// A run's --skip takes ids, and its variable may well be set where a person resolves.
	cmd.Flag(string(plan.MarkSkip)).Value.(*value).sharesVariable = true
	cmd.Flags().Var(&value{kind: "key=value", accept: func(text string) error { o.outputs = append(o.outputs, text); return nil }},
		"set", "an output of the step, with --done; may be repeated")
	addReason(cmd.Flags(), &o.reason)
	return a.runs(cmd, func(ctx context.Context, args []string) (result, error) {
		request, err := o.request(parseID(args[0]))
		if err != nil {
			return result{}, err
		}
		return a.resolve(ctx, request)
	})
}

func (o resolveOptions) request(id steps.ID) (request plan.ResolveRequest, err error) {
	request = plan.ResolveRequest{ID: id, Reason: o.reason}
	count := 0
	for choice, given := range o.chosen {
		if *given {
			request.Choice = choice
			count++
		}
	}
	switch request.Outputs, err = checkpoint.ParseOutputs(strings.Join(o.outputs, "\n")); {
	case count != 1:
		err = plan.Usagef("give exactly one of --done, --skip, --redo and --accept")
	case err != nil:
		err = plan.Usagef("--set: %v", err)
	case len(o.outputs) > 0 && request.Choice != plan.MarkDone:
		err = plan.Usagef("--set goes with --done")
	case o.reason == "":
		err = missingReason("resolve")
	}
	return request, err
}

func (a *app) resolve(ctx context.Context, request plan.ResolveRequest) (r result, err error) {
	if request.Choice == plan.Accept {
		r.site, err = a.openTree(version.Version{})
	} else if r.site, err = a.openRecord(steps.NeedCluster); err == nil {
		_ = a.addWhatIsReadable(r.site) // The tree serves only to know a step that the record lacks.
	}
	if err != nil {
		return r, err
	}
	var settled checkpoint.Step
	if r.Summary, settled, err = a.engine(r.site).Resolve(ctx, request); err != nil {
		return r, err
	}
	return r.saying("%s is %s.", settled.ID, settled.State), nil
}

// addWhatIsReadable gives a repair the tree, if there is one, however faulty. It returns the settings' faults.
func (a *app) addWhatIsReadable(s *site) error {
	full, err := a.readSettings(steps.NeedAll)
	s.settings = full.settings
	s.tree, _ = steps.Open(a.flags.dir, s.settings)
	return err
}

func (a *app) abortCommand() *cobra.Command {
	var request plan.AbortRequest
	cmd := &cobra.Command{Use: "abort", Short: "Close the open upgrade without applying it", Args: noArguments}
	addSwitch(cmd.Flags(), &request.Restored, "restored", "your word that the cluster is back at the applied version; needs --reason")
	addReason(cmd.Flags(), &request.Reason)
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.abort(ctx, request) })
}

func (a *app) abort(ctx context.Context, request plan.AbortRequest) (r result, err error) {
	if request.Restored && request.Reason == "" {
		return r, missingReason("--restored")
	}
	if r.site, err = a.openRecord(steps.NeedCluster); err != nil {
		return r, err
	}
	// Faulty settings matter only if there is a hook to run with them.
	faults := a.addWhatIsReadable(r.site)
	if _, hooked := r.site.settings.Hooks[steps.HookAborted]; hooked && faults != nil {
		return r, faults
	}
	if r.Summary, err = a.engine(r.site).Abort(ctx, request); err != nil {
		return r, err
	}
	if !r.Wrote {
		return r.saying("no upgrade is open. Nothing to do."), nil
	}
	return r.saying("the upgrade to %s is aborted.", r.Record.Last.To), nil
}

type unlockOptions struct {
	force  bool
	reason string
}

func (a *app) unlockCommand() *cobra.Command {
	var o unlockOptions
	cmd := &cobra.Command{Use: "unlock", Short: "Revoke the lock, and wait for its holder to stop; progress is not touched", Args: noArguments}
	addSwitch(cmd.Flags(), &o.force, "force", "do not wait; a holder that is alive may run on for a few seconds")
	addReason(cmd.Flags(), &o.reason)
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.unlock(ctx, o) })
}

func (a *app) unlock(ctx context.Context, o unlockOptions) (r result, err error) {
	if r.site, err = a.openRecord(steps.NeedCluster); err != nil {
		return r, err
	}
	var lock *checkpoint.Lock
	switch r.Summary, lock, err = a.engine(r.site).Unlock(ctx, o.force, o.reason); {
	case err != nil:
		return r, err
	case lock == nil:
		return r.saying("the lock is free. Nothing to do."), nil
	}
	return r.saying("freed the lock of %s.", lock.Holder), nil
}
