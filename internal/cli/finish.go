package cli

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/step-upgrade/step/internal/cli/commands"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	// timeoutAfterSignal is how long output and Kubernetes Events are waited for after a signal.
	timeoutAfterSignal = 500 * time.Millisecond
	// timeoutForEvents is how long Events are waited for otherwise.
	timeoutForEvents = 2 * time.Second
)

// ending is all that there is to say about a command that has ended.
type ending struct {
	commands.Result
	status  *report.Status  // nil if no single record was read
	problem *report.Problem // nil if the command succeeded
	shell   report.Shell
}

func (e ending) exitCode() int {
	if e.problem == nil {
		return 0
	}
	return e.problem.ExitCode
}

// finish prints a command's result, hands it to the CI system, and returns the exit code.
// Every path through the program ends here, so results are written on every path.
func finish(ctx context.Context, f *factory.Factory, r commands.Result, err error) int {
	if ctx.Err() != nil {
		f.FlushEvents(timeoutAfterSignal)
	} else {
		f.FlushEvents(timeoutForEvents)
	}
	e := ending{Result: r, shell: f.Shell(r.Instance, r.Record)}
	if status, shown := r.View.(*report.Status); shown {
		e.status = status
	} else if r.Record != nil {
		hold, _ := errors.AsType[*plan.Hold](err)
		e.status = report.NewStatus(plan.NewSituation(r.Record, "", hold), e.shell)
	}
	if err != nil {
		e.problem = problemOf(ctx, r, err, e.shell)
		if e.View == nil {
			e.View = &report.Outcome{}
		}
	}
	e.completeView(f)
	e.printView(f)

	stderr := f.Output.Printer(f.Output.Stderr, flags.FormatText, e.shell)
	e.printProblem(f, stderr)
	log := f.Output.Console.Writer(f.Output.ScriptStream(f.Flags.Output))
	code := e.exitCode()
	// Later tasks would take a missing result for an empty one, such as "not held".
	if err := f.CI.Report(log, e.outcome(f)); err != nil {
		stderr.Linef("Error: the command has ended, but its results for the CI system could not be written: %v.", err)
		code = cmp.Or(code, exitFailed)
	}
	return flush(ctx, f.Output, code, stderr)
}

// completeView adds what a view's JSON has about the command as a whole.
func (e ending) completeView(f *factory.Factory) {
	warnings := f.Output.Warnings.All()
	switch view := e.View.(type) {
	case *report.Outcome:
		view.Status = e.status
		view.Error = e.problem
		view.Ran = append([]steps.ID{}, e.Ran...)
		view.Warnings = warnings
	case *report.Test:
		view.Error = e.problem
		view.Warnings = warnings
	case *report.Fleet:
		view.Error = e.problem
	case *report.FleetCheck:
		view.Error = e.problem
	case *report.Plan:
		view.Error = e.problem
		if f.Flags.Output == flags.FormatJSON {
			view.Warnings = append(view.Warnings, warnings...)
		}
	}
}

func (e ending) printView(f *factory.Factory) {
	if e.View == nil {
		return
	}
	out := f.Output.Printer(f.Output.Stdout, f.Flags.Output, e.shell)
	switch f.Flags.Output {
	case flags.FormatJSON:
		out.JSON(e.View)
	case flags.FormatPrometheus:
		out.Metrics(e.rows(f.Flags.Context))
	default:
		e.View.Print(out)
	}
}

// rows is the result of status, as the metrics take it. A record that cannot be read has a row too, so that an alert can fire on that.
func (e ending) rows(contextName string) report.Overview {
	switch view := e.View.(type) {
	case report.Overview:
		return view
	case *report.Status:
		return report.Overview{{Context: contextName, Namespace: e.Instance.Namespace, Name: view.Name, Status: view}}
	}
	if e.problem == nil || e.Instance == nil {
		return nil
	}
	return report.Overview{{Context: contextName, Namespace: e.Instance.Namespace, Name: e.Instance.Settings.Name, Error: e.problem.Message}}
}

func (e ending) printProblem(f *factory.Factory, stderr report.Printer) {
	switch {
	case e.problem == nil:
	case f.Flags.LogFormat == flags.FormatJSON:
		log := f.Output.Logger(flags.FormatJSON)
		log.Error().
			Int("exitCode", e.problem.ExitCode).
			Strs("details", e.problem.Details).
			Strs("commands", e.problem.Commands).
			Msg(e.problem.Message)
	default:
		e.problem.Print(stderr)
	}
}

// flush waits until the output is written, but not for long after a signal. A result that was not written is no success.
func flush(ctx context.Context, out *factory.Output, code int, stderr report.Printer) int {
	written := func() bool {
		last, cancel := context.WithCancel(context.Background())
		defer cancel()
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(timeoutAfterSignal, cancel) })
		defer stop()
		return out.Console.Flush(last)
	}
	if !written() {
		signal, _ := errors.AsType[*process.SignalError](context.Cause(ctx))
		return cmp.Or(code, exitCodeFor(signal))
	}
	// A reader that has gone away, as head does, has had all that it wanted.
	if err := out.Console.Err(out.Stdout); err != nil && !errors.Is(err, syscall.EPIPE) {
		stderr.Linef("Error: the command has ended, but its result could not be written: %v.", err)
		written()
		return cmp.Or(code, exitFailed)
	}
	return code
}
