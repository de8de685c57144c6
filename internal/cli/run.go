package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
)

// addRequest adds the flags of a run to cmd. It returns what reads them, and opens the tree.
func (a *app) addRequest(cmd *cobra.Command, verb plan.Verb) func() (*site, error) {
	request := plan.Request{Verb: verb}
	set := cmd.Flags()
	a.flags.addTarget(set, "the version to reach (default: the open upgrade's, then configVersion)")
	a.flags.addReason(set)
	addSwitch(set, &request.Install, "install", "allow a first installation, where there is no record")
	addSwitch(set, &request.Resume, "resume", "let prepare accept a partial upgrade to the same release")
	addSwitch(set, &a.flags.forceConflicts, "force-conflicts", "let manifests take fields from other managers, in this run")
	set.Var(&value{kind: "id", accept: func(text string) error {
		request.Skip = append(request.Skip, parseIDs(text)...)
		return nil
	}}, "skip", "leave this step out, on record; needs --reason; may be repeated")
	return func() (*site, error) {
		request.To, request.Reason = a.flags.to, a.flags.reason
		a.asked = request
		if err := a.flags.needReason("--skip"); err != nil && len(request.Skip) > 0 {
			return nil, err
		}
		return a.openTree()
	}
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
	cmd := &cobra.Command{Use: string(verb), Short: short, Args: noArguments}
	open := a.addRequest(cmd, verb)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := open()
		if err != nil {
			return err
		}
		if a.summary, err = a.writer(s).Run(cmd.Context(), a.asked); err != nil {
			if failure, ok := errors.AsType[*upgrade.StepError](err); ok && failure.Hook == steps.HookCheck {
				a.again = a.asked.Command(a.summary.Plan.To)
			}
			return err
		}
		ran := report.Count(len(a.summary.Ran), "step")
		switch p := a.summary.Plan; {
		case p.Upgrade == nil:
			a.sayf("%s is already applied. Nothing to do.", p.To)
		case p.Applies:
			a.sayf("%s is applied. Ran %s.", p.To, ran)
		case p.Idle():
			a.sayf("%s is already complete for %s. Nothing to do.", verb, p.To)
		default:
			a.sayf("%s is complete for %s. Ran %s.", verb, p.To, ran)
		}
		return nil
	}
	return cmd
}

// sayf sets the result of a command that succeeded.
func (a *app) sayf(format string, args ...any) *report.Outcome {
	outcome := &report.Outcome{Message: string(a.site.name) + ": " + fmt.Sprintf(format, args...)}
	a.view = outcome
	return outcome
}

func noArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flags().Lookup("to") != nil:
		return plan.Usagef("%s takes no arguments; did you mean --to %s?", cmd.Name(), args[0])
	}
	return plan.Usagef("%s takes no arguments, but got %q", cmd.Name(), args[0])
}

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "plan", Short: "Show what upgrade would run or skip, and why; run and write nothing", Args: noArguments}
	open := a.addRequest(cmd, plan.Upgrade)
	var diff bool
	addSwitch(cmd.Flags(), &diff, "diff", "show what manifests would change, by server-side dry run")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := open()
		if err != nil {
			return err
		}
		runner, machine := a.reader(s), a.machine(s)
		runner.Executor = machine
		a.summary, err = runner.Plan(cmd.Context(), a.asked)
		if _, held := errors.AsType[*plan.Hold](err); err != nil && !held {
			return err
		}
		var diffs map[steps.ID]string
		p := a.summary.Plan
		if diff {
			var failure error
			if diffs, failure = machine.Diffs(cmd.Context(), p); failure != nil {
				return failure
			}
		}
		a.view = report.NewPlan(a.summary.Record, p, a.asked.Command(p.To), diffs, a.shell())
		return err
	}
	return cmd
}

func (a *app) syncCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sync", Short: "Apply the applied release's apply/ manifests again, and renew what has aged", Args: noArguments}
	a.flags.addTarget(cmd.Flags(), "refuse unless this is the applied version")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.openTree()
		if err != nil {
			return err
		}
		runner, machine := a.writerAndMachine(s)
		var synced upgrade.Synced
		a.again = plan.Command{"sync"}
		if a.summary, synced, err = runner.Sync(cmd.Context(), machine, a.flags.to); err != nil {
			return err
		}
		changes := "Nothing changed"
		if len(synced.Changes) > 0 {
			changes = "Made " + report.Count(len(synced.Changes), "change")
		}
		outcome := a.sayf("%s is in sync. %s.", a.summary.Record.Applied, changes)
		outcome.Changes = synced.Changes
		for _, o := range synced.Objects {
			if !o.Due.IsZero() {
				outcome.Renewals = append(outcome.Renewals, report.Renewal{Object: o.Name, Due: o.Due, In: max(0, o.Due.Sub(s.cluster.Now())).Round(time.Second)})
			}
		}
		return nil
	}
	return cmd
}
