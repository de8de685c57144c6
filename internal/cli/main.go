// Package cli is the command line. It runs one of the commands, prints its result, and is the one place that maps errors to exit codes.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/ci/github"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/cli/commands"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/fleet/runner"
	"github.com/step-upgrade/step/internal/kind/helm/renderer"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/trial"
)

// Process is what the program is given.
type Process struct {
	Args                  []string // including argv[0]
	Environ               []string
	Stdin, Stdout, Stderr *os.File
	// Version is set by the linker for a release. When empty, the module's version is used.
	Version string
}

// Main runs the program and returns its exit code.
func Main(p Process) int {
	if p.Args[0] == process.SupervisorName {
		return process.Supervise(p.Args[1:])
	}
	if p.Args[0] == renderer.ProcessName {
		return serveCharts(p)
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

	line := ci.CommandLine{Program: filepath.Base(p.Args[0]), Args: p.Args[1:]}
	system := detect(p.Environ)
	var underTest *trial.Runner
	if p.Args[0] == trial.RunnerName && len(p.Args) > 1 {
		tested, err := trial.NewRunner(p.Args[1])
		if err != nil {
			fmt.Fprintln(p.Stderr, trial.RunnerName+" is started by step itself")
			return exitUsage
		}
		underTest = tested
		line = ci.CommandLine{Program: "step", Args: p.Args[2:]}
		system = ci.Shell{Env: p.Environ} // Only the test itself takes part in a CI run.
	}
	inFleet := p.Args[0] == runner.ProcessName
	if inFleet {
		line.Program = "step"
		system = ci.InFleet{Shell: ci.Shell{Env: p.Environ}, Runner: system}
	}

	f := factory.New(p.Environ, system, factory.Streams{Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr})
	f.Version = cmp.Or(p.Version, moduleVersion(), "(devel)")
	f.UnderTest = underTest
	f.InFleet = inFleet

	ctx := process.WithSignals(context.Background())
	f.Reading.OnStuck(ctx, func(signal *process.SignalError) {
		fmt.Fprintf(p.Stderr, "Stopped by %s while reading the tree.\n", process.SignalName(signal.Signal))
		os.Exit(exitCodeFor(signal))
	})
	result, err := execute(ctx, f, line)
	f.KeepWritten()
	code := finish(ctx, f, result, err)
	f.Close()
	if err := system.Close(); err != nil {
		fmt.Fprintf(p.Stderr, "Warning: %v\n", err)
	}
	return code
}

func serveCharts(p Process) int {
	if err := renderer.Serve(p.Stdin, p.Stdout); err != nil {
		fmt.Fprintf(p.Stderr, "%s: %v\n", renderer.ProcessName, err)
		return exitUsage
	}
	return 0
}

// detect is the one place that knows which CI systems there are.
func detect(env ci.Environment) ci.System {
	if task, found := tekton.Detect(env); found {
		return task
	}
	if job, found := github.Detect(env); found {
		return job
	}
	return ci.Shell{Env: env}
}

func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}

func execute(ctx context.Context, f *factory.Factory, given ci.CommandLine) (commands.Result, error) {
	all := commands.All()
	var names []string
	for _, command := range all {
		if !command.Hidden {
			names = append(names, command.Name())
		}
	}
	line, err := f.CI.Enter(given, names)
	f.Program = line.Program
	if err != nil {
		return commands.Result{}, err
	}
	r, err := newRoot(f, all)
	if err != nil {
		return commands.Result{}, err
	}
	r.SetArgs(append([]string{}, line.Args...)) // For nil, cobra would take the process's own.
	r.SetOut(f.Output.Stdout)
	r.SetErr(f.Output.Stderr)
	err = r.ExecuteContext(ctx)
	return r.result, err
}
