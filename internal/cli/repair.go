package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return plan.Usagef("%s takes one argument: %s", cmd.Name(), what)
		}
		return nil
	}
}

func (a *app) baselineCommand() *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use: "baseline VERSION", Short: "Record the version of a cluster that has no record, or correct a wrong one",
		Args: oneArgument("the version that the cluster runs, such as v1.2.3"),
	}
	a.flags.addRevision(cmd.Flags())
	a.flags.addReason(cmd.Flags())
	addSwitch(cmd.Flags(), &replace, "replace", "correct a wrong or corrupt record, and close any open upgrade; needs --reason")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.flags.setVersion(args[0]); err != nil {
			return err
		}
		if err := a.flags.needReason("--replace"); err != nil && replace {
			return err
		}
		open := a.openTree
		if !a.hasTree() {
			open = func() (*site, error) { return a.openRecord(steps.NeedCluster) }
		}
		s, err := open()
		if err != nil {
			return err
		}
		if a.summary, err = a.writer(s).Baseline(cmd.Context(), s.name, a.flags.to, replace, a.flags.reason); err != nil {
			return err
		}
		if applied := a.summary.Record.Applied; a.summary.Wrote {
			if applied.Unlisted && s.tree == nil {
				a.log.Warn().Msgf("there is no tree at %s, so this release's migrations, requirements and contract were not read", a.flags.dir)
			}
			a.sayf("recorded %s as applied, in %s.", applied, s.store)
		} else {
			a.sayf("%s is already recorded. Nothing to do.", applied)
		}
		return nil
	}
	return cmd
}

func (a *app) resolveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resolve ID", Short: "Settle one step by hand, on record",
		Args: oneArgument("a step's id, such as migrate/20-schema.sh"),
	}
	chosen := map[plan.Action]*bool{}
	for action, usage := range map[plan.Action]string{
		plan.MarkDone: "record the step as done",
		plan.MarkSkip: "leave the step out",
		plan.Redo:     "have the next run run the step, even if it is done",
		plan.Accept:   "accept that the step was edited, removed or inserted; needs the tree",
	} {
		chosen[action] = new(bool)
		addSwitch(cmd.Flags(), chosen[action], string(action), usage)
	}
	var lines []string
	cmd.Flags().Var(&value{kind: "key=value", accept: func(text string) error { lines = append(lines, text); return nil }},
		"set", "an output of the step, with --done; may be repeated")
	a.flags.addReason(cmd.Flags())

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		res := plan.Resolution{ID: parseID(args[0]), Reason: a.flags.reason}
		count := 0
		for action, given := range chosen {
			if *given {
				res.Action = action
				count++
			}
		}
		switch res.Outputs, err = checkpoint.ParseOutputs(strings.Join(lines, "\n")); {
		case count != 1:
			return plan.Usagef("give exactly one of --done, --skip, --redo and --accept")
		case err != nil:
			return plan.Usagef("--set: %v", err)
		case len(lines) > 0 && res.Action != plan.MarkDone:
			return plan.Usagef("--set goes with --done")
		}
		if err := a.flags.needReason("resolve"); err != nil {
			return err
		}
		var s *site
		if res.Action == plan.Accept {
			s, err = a.openTree()
		} else if s, err = a.openRecord(steps.NeedCluster); err == nil {
			_ = a.addWhatIsReadable(s) // The tree serves only to know a step that the record lacks.
		}
		if err != nil {
			return err
		}
		if a.summary, err = a.writer(s).Resolve(cmd.Context(), res); err == nil {
			a.sayf("%s is %s.", res.ID, a.summary.Record.Upgrade.Step(res.ID).State)
		}
		return err
	}
	return cmd
}

// addWhatIsReadable gives a repair the tree, if there is one, however faulty. It returns the settings' faults.
func (a *app) addWhatIsReadable(s *site) error {
	full, err := a.readSettings(steps.NeedAll)
	s.settings = full.settings
	s.tree, _ = steps.Load(a.flags.dir, s.settings)
	return err
}

func (a *app) abortCommand() *cobra.Command {
	var restored bool
	cmd := &cobra.Command{Use: "abort", Short: "Close the open upgrade without applying it", Args: noArguments}
	addSwitch(cmd.Flags(), &restored, "restored", "your word that the cluster is back at the applied version; needs --reason")
	a.flags.addReason(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.flags.needReason("--restored"); err != nil && restored {
			return err
		}
		s, err := a.openRecord(steps.NeedCluster)
		if err != nil {
			return err
		}
		// Faulty settings matter only if there is a hook to run with them.
		faults := a.addWhatIsReadable(s)
		if _, hooked := s.settings.Hooks[steps.HookAborted]; hooked && faults != nil {
			return faults
		}
		// Once the cluster is restored, resuming would take undone steps for done.
		if a.again = (plan.Command{"abort"}); restored {
			a.again = append(a.again, "--restored", "--reason", a.flags.reason)
		}
		if a.summary, err = a.writer(s).Abort(cmd.Context(), restored, a.flags.reason); err != nil {
			return err
		}
		if a.summary.Wrote {
			a.sayf("the upgrade to %s is aborted.", a.summary.Record.Last.To)
		} else {
			a.sayf("no upgrade is open. Nothing to do.")
		}
		return nil
	}
	return cmd
}

func (a *app) unlockCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{Use: "unlock", Short: "Revoke the lock, and wait for its holder to stop; progress is not touched", Args: noArguments}
	addSwitch(cmd.Flags(), &force, "force", "do not wait; a holder that is alive may run on for a few seconds")
	a.flags.addReason(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.openRecord(steps.NeedCluster)
		if err != nil {
			return err
		}
		runner := a.reader(s)
		runner.Locker.Self = a.actor()
		var lock *checkpoint.Lock
		switch a.summary, lock, err = runner.Unlock(cmd.Context(), force, a.flags.reason); {
		case err != nil:
		case lock == nil:
			a.sayf("the lock is free. Nothing to do.")
		default:
			a.sayf("freed the lock of %s.", lock.Holder)
		}
		return err
	}
	return cmd
}
