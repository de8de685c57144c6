// Package cli is the command line: commands, flags, wiring, and the one place that maps errors to exit codes.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/ci/github"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/console"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial"
	"github.com/step-upgrade/step/internal/upgrade"
)

// Process is what the program is given.
type Process struct {
	Args                  []string // including argv[0]
	Environ               []string
	Stdin, Stdout, Stderr *os.File
	// Version is set by the linker for a release. When empty, the module's version is used.
	Version string
}

// app is what every command of one invocation shares. What a command does is in its [result].
type app struct {
	Process
	flags globalFlags
	job   *github.Job // nil outside GitHub Actions
	// asAction is set when flags also come from the action's inputs.
	asAction bool
	// underTest is set in a process that step test has started.
	underTest *trial.Runner
	progress  progress.Sink
	// console has all that step itself writes, so that no checkpoint or signal waits for a reader.
	console  console.Queue
	warnings progress.Warnings
	reading  process.Reading

	// These read once, as their files may be pipes.
	kubeconfig  func() (*cluster.Kubeconfig, error)
	givenValues func() ([]steps.ValuesFile, error)

	announcer *store.Announcer // nil unless the record is in a cluster
	cleanups  []func()
	// deliver takes the result of the command that cobra chose, as cobra itself passes on only errors.
	deliver func(result)
}

// result is what a command did, whether or not it succeeded.
type result struct {
	site *site // nil if the command did not get as far as finding the record's place
	upgrade.Summary
	asked plan.Request // for a command that runs or plans steps
	view  report.View  // what to print
}

// saying is the result, with the message of a command that succeeded.
func (r result) saying(format string, args ...any) result {
	r.view = &report.Outcome{Message: string(r.site.settings.Name) + ": " + fmt.Sprintf(format, args...)}
	return r
}

// runs makes run the work of a command.
func (a *app) runs(cmd *cobra.Command, run func(ctx context.Context, args []string) (result, error)) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := run(cmd.Context(), args)
		a.deliver(r)
		return err
	}
	return cmd
}

// Main runs the program and returns its exit code.
func Main(p Process) int {
	if p.Args[0] == process.SupervisorName {
		return process.Supervise(p.Args[1:])
	}
	if os.Getpid() == 1 {
		code, err := process.RunAsInit()
		if err == nil {
			return code
		}
		fmt.Fprintf(p.Stderr, "step: running as process 1 without reaping orphans: %v\n", err)
	}
	// client-go's own log would repeat our errors in another voice.
	klog.SetLogger(logr.Discard())

	var r result
	a := &app{Process: p, deliver: func(delivered result) { r = delivered }}
	a.kubeconfig, a.givenValues = sync.OnceValues(a.loadKubeconfig), sync.OnceValues(a.readGivenValues)
	a.job = github.Detect(a.getenv)
	if p.Args[0] == trial.RunnerName && len(p.Args) > 1 {
		var err error
		if a.underTest, err = trial.NewRunner(p.Args[1]); err != nil {
			fmt.Fprintln(p.Stderr, trial.RunnerName+" is started by step itself")
			return exitUsage
		}
		a.job, a.Args = nil, append([]string{"step"}, p.Args[2:]...)
	}
	ctx := process.WithSignals(context.Background())
	a.reading.OnStuck(ctx, func(signal *process.SignalError) {
		fmt.Fprintf(p.Stderr, "Stopped by %s while reading the tree.\n", process.SignalName(signal.Signal))
		os.Exit(exitSignal + int(signal.Signal))
	})
	if a.program() == github.EntryPoint {
		a.Args = []string{"step", "action"} // The act runner puts the input "args" in place of those of action.yml.
	}
	err := a.execute(ctx, a.Args[1:])
	code := a.finish(ctx, r, err)
	for _, cleanup := range a.cleanups {
		cleanup()
	}
	return code
}

func (a *app) execute(ctx context.Context, args []string) error {
	root := a.commands()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	return root.ExecuteContext(ctx)
}

func (a *app) lookupEnv(name string) (string, bool) {
	for _, entry := range slices.Backward(a.Environ) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

func (a *app) getenv(name string) string {
	value, _ := a.lookupEnv(name)
	return value
}

// program is the name that the binary goes by, which need not be "step".
func (a *app) program() string { return filepath.Base(a.Args[0]) }

func (a *app) commands() *cobra.Command {
	root := &cobra.Command{
		Use:   "step",
		Short: "Upgrade software on Kubernetes in checkpointed steps that resume after a failure",
		Long: "step runs a release's prepare, migrate and apply steps, and records each finished one in the cluster.\n" +
			"The same command resumes after any failure, from any machine.\n\n" +
			"Every flag has a variable: --lock-ttl is STEP_LOCK_TTL. An empty value means unset.",
		Version:           a.build().Version,
		Annotations:       map[string]string{cobra.CommandDisplayNameAnnotation: a.program()},
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.start(cmd) },
	}
	a.flags.add(root.PersistentFlags())
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Upgrade:", append([]*cobra.Command{a.planCommand()}, a.runCommands()...)},
		{"Look:", []*cobra.Command{a.statusCommand(), a.historyCommand(), a.checkCommand()}},
		{"Repair:", []*cobra.Command{a.resolveCommand(), a.approveCommand(), a.undoCommand(), a.abortCommand(), a.unlockCommand(), a.rerunCommand()}},
		{"Set up:", []*cobra.Command{a.initCommand(), a.validateCommand(), a.renderCommand(), a.testCommand(), a.baselineCommand(), a.generateCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand(), a.actionCommand(), a.cloneCommand())
	a.addCompletions(root)
	a.addHelp(root)
	return root
}

// start runs before every command.
func (a *app) start(cmd *cobra.Command) error {
	if err := a.fillFlags(cmd.Flags()); err != nil {
		return err
	}
	a.flags.kubeconfig = cmp.Or(a.flags.kubeconfig, tekton.Kubeconfig(a.getenv))
	a.progress = a.warnings.Collect(progress.Log(a.logger()))
	if a.flags.output == formatPrometheus && cmd.Name() != "status" && cmd.Name() != "action" {
		return plan.Usagef("only status has the format prometheus")
	}
	if err := a.checkContext(); err != nil {
		return err
	}
	if a.job != nil && cmd.GroupID != "" {
		return a.job.CheckFiles()
	}
	return nil
}
