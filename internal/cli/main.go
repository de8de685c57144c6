// Package cli is the command line: commands, flags, wiring, and the one place that maps errors to exit codes.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/step-upgrade/step/internal/actions"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/script"
	"github.com/step-upgrade/step/internal/tekton"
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

// app is the state of one invocation.
type app struct {
	Process
	flags flags
	job   *actions.Job // nil outside GitHub Actions
	// asAction is set when flags also come from the action's inputs.
	asAction bool
	log      zerolog.Logger

	loaded   *cluster.Kubeconfig // read once, as it may be a pipe
	site     *site               // where the record is, once known
	summary  upgrade.Summary
	asked    plan.Request // for a command that runs steps
	again    plan.Command // offered after a failure that left no trace of what was asked
	view     report.View  // what to print
	cleanups []func()
}

// Main runs the program and returns its exit code.
func Main(p Process) int {
	if p.Args[0] == script.SupervisorName {
		return script.Supervise(p.Args[1:])
	}
	if os.Getpid() == 1 {
		code, err := script.RunAsInit()
		if err == nil {
			return code
		}
		fmt.Fprintf(p.Stderr, "step: running as process 1 without reaping orphans: %v\n", err)
	}
	// client-go's own log would repeat our errors in another voice.
	klog.SetLogger(logr.Discard())

	// The live heap is a few MiB, so the collector would run every few checkpoints. This counts
	// toward its goal without being resident, and unlike GOGC does not grow with a large manifest.
	defer runtime.KeepAlive(make([]byte, 16<<20))

	a := &app{Process: p, log: zerolog.Nop()}
	a.job = actions.Detect(a.getenv)
	ctx := script.WithSignals(context.Background())
	code := a.finish(ctx, a.execute(ctx, p.Args[1:]))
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
	a.flags.addGlobal(root.PersistentFlags())
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Upgrade:", append([]*cobra.Command{a.planCommand()}, a.runCommands()...)},
		{"Look:", []*cobra.Command{a.statusCommand(), a.historyCommand(), a.checkCommand()}},
		{"Repair:", []*cobra.Command{a.resolveCommand(), a.abortCommand(), a.unlockCommand(), a.rerunCommand()}},
		{"Set up:", []*cobra.Command{a.initCommand(), a.validateCommand(), a.baselineCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.versionCommand(), a.actionCommand(), a.cloneCommand())
	a.addCompletions(root)
	return root
}

// start runs before every command.
func (a *app) start(cmd *cobra.Command) error {
	if err := a.fillFlags(cmd.Flags()); err != nil {
		return err
	}
	a.flags.kubeconfig = cmp.Or(a.flags.kubeconfig, tekton.Kubeconfig(a.getenv))
	a.log = a.logger()
	if a.job != nil && cmd.GroupID != "" {
		return a.job.CheckFiles()
	}
	return nil
}
