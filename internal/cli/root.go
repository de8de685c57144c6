package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/cli/commands"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
)

// root hands the commands to cobra.
type root struct {
	*cobra.Command
	f *factory.Factory
	// described lacks cobra's own commands, such as help.
	described map[*cobra.Command]commands.Command
	// result is that of the command that has run, as cobra itself passes on only errors.
	result commands.Result
}

func newRoot(f *factory.Factory, all []commands.Command) (*root, error) {
	r := &root{f: f}
	r.Command = &cobra.Command{
		Use:   "step",
		Short: "Upgrade software on Kubernetes in checkpointed steps that resume after a failure",
		Long: "step runs a release's prepare, migrate and apply steps, and records each finished one in the cluster.\n" +
			"The same command resumes after any failure, from any machine.\n\n" +
			"Every flag has a variable: --lock-ttl is STEP_LOCK_TTL. An empty value means unset.",
		Version:           f.Version,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: f.Program},
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: r.start,
	}
	r.described = map[*cobra.Command]commands.Command{
		r.Command: {Examples: []string{"upgrade --to v1.1", "status"}},
	}
	f.Flags.AddTo(r.PersistentFlags())
	for _, group := range commands.Groups() {
		r.AddGroup(&cobra.Group{ID: string(group), Title: string(group)})
	}
	for _, command := range all {
		r.add(command)
	}
	r.addHelp()
	return r, r.addCompletions()
}

func (r *root) add(command commands.Command) {
	cmd := &cobra.Command{
		Use:     command.Use,
		Short:   command.Short,
		GroupID: string(command.Group),
		Hidden:  command.Hidden,
		Args:    command.Args,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			r.result, err = command.Options.Run(cmd.Context(), r.f, args)
			return err
		},
	}
	if cmd.Args == nil {
		cmd.Args = commands.NoArguments
	}
	command.Options.AddFlags(cmd.Flags())
	r.described[cmd] = command
	r.AddCommand(cmd)
}

// start runs before every command.
func (r *root) start(cmd *cobra.Command, _ []string) error {
	f := r.f
	variables := f.Env
	if f.InFleet {
		variables = nil // They are the runner's, which has passed on what is meant for this cluster.
	}
	if err := flags.Fill(cmd.Flags(), f.CI, variables); err != nil {
		return err
	}
	f.Flags.Kubeconfig = cmp.Or(f.Flags.Kubeconfig, f.CI.Kubeconfig())
	f.Output.StartLog(f.Flags.LogFormat)
	if f.Flags.Output == flags.FormatPrometheus && !r.described[cmd].HasMetrics {
		return plan.Usagef("only status has the format prometheus")
	}
	if err := f.CI.Check(ci.Command{Context: f.Flags.Context, HasResults: cmd.GroupID != ""}); err != nil {
		return err
	}
	return r.described[cmd].UsePackage(cmd.Context(), f, cmd.Flags())
}
