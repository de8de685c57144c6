package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/commands"
	"github.com/step-upgrade/step/internal/cli/flags"
)

func (r *root) addCompletions() error {
	errs := []error{r.completeFlags(r.Command, r.PersistentFlags())}
	for _, cmd := range r.Commands() {
		errs = append(errs, r.completeFlags(cmd, cmd.Flags()))
		cmd.ValidArgsFunction = cobra.NoFileCompletions
		if completer := r.described[cmd].CompleteArgs; completer != nil {
			cmd.ValidArgsFunction = r.completion(completer)
		}
	}
	return errors.Join(errs...)
}

func (r *root) completeFlags(cmd *cobra.Command, own *pflag.FlagSet) error {
	var errs []error
	for name, completer := range commands.FlagCompleters() {
		if flag := own.Lookup(name); flag != nil && flag.Value.Type() != "bool" {
			errs = append(errs, cmd.RegisterFlagCompletionFunc(name, r.completion(completer)))
		}
	}
	return errors.Join(errs...)
}

func (r *root) completion(completer commands.Completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		_ = flags.Fill(cmd.Flags(), r.f.CI, r.f.Env) // Complete what can be.
		return completer(r.f, cmd), cobra.ShellCompDirectiveNoFileComp
	}
}
