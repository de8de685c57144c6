package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addHelp gives the commands their examples, and keeps the flags that do not matter out of their help. Those are still completed.
func (r *root) addHelp() {
	standard := r.HelpFunc()
	r.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		command := r.described[cmd]
		if len(command.Examples) > 0 {
			prompt := "  " + r.f.Program + " "
			cmd.Example = prompt + strings.Join(command.Examples, "\n"+prompt)
		}
		r.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
			flag.Hidden = !slices.Contains(command.SharedFlags, flag.Name)
		})
		for _, name := range command.IdleFlags {
			cmd.Flag(name).Hidden = true
		}
		standard(cmd, args)
	})
}
