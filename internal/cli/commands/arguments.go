package commands

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
)

const anID = "a step's id, such as migrate/20-schema.sh"

// NoArguments is the check for a command that takes none.
func NoArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flags().Lookup("to") != nil:
		return plan.Usagef("%s takes no arguments; did you mean --to %s?", cmd.Name(), args[0])
	}
	return plan.Usagef("%s takes no arguments, but got %q", cmd.Name(), args[0])
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return plan.Usagef("%s takes one argument: %s", cmd.Name(), what)
		}
		return nil
	}
}

func someArguments(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return plan.Usagef("%s takes at least one argument: %s", cmd.Name(), what)
		}
		return nil
	}
}

func optionalArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return oneArgument(what)(cmd, args)
	}
}

func missingReason(what string) error {
	return plan.Usagef("%s is kept in the history, so say why with --reason", what)
}

func checkReasons(request plan.Request) error {
	switch {
	case len(request.Skip) > 0 && request.Reason == "":
		return missingReason("--skip")
	case request.Now && request.Reason == "":
		return missingReason("--now")
	}
	return nil
}

// parseOutputs reads the values of --set.
func parseOutputs(entries []string) (checkpoint.Outputs, error) {
	outputs, err := checkpoint.ParseOutputs(strings.Join(entries, "\n"))
	if err != nil {
		return nil, plan.Usagef("--set: %v", err)
	}
	return outputs, nil
}
