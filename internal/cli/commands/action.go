package commands

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/plan"
)

// actionCommand is reached only outside GitHub Actions. There, the action's inputs have taken the word's place by now.
func actionCommand() Command {
	return Command{
		Use:     "action",
		Short:   "Run the command that a GitHub action's inputs describe",
		Hidden:  true,
		Options: actionOptions{},
		Args:    cobra.ArbitraryArgs,
	}
}

type actionOptions struct{ noFlags }

func (actionOptions) Run(context.Context, *factory.Factory, []string) (Result, error) {
	return Result{}, plan.Usagef("action runs only in GitHub Actions, as the first argument")
}
