package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/step-upgrade/step/internal/ci/github"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	// maxAnnotations is how many GitHub keeps for a step.
	maxAnnotations = 10
	// lastWords is how long output is waited for after a signal.
	lastWords = 500 * time.Millisecond
	// lastEvents is how long Kubernetes Events are waited for otherwise.
	lastEvents = 2 * time.Second
)

// finish prints a command's result, hands it to the CI system, and returns the exit code.
// Every path through the program ends here, so results are written on every path.
func (a *app) finish(ctx context.Context, r result, err error) int {
	if a.announcer != nil && ctx.Err() != nil {
		a.announcer.Close(lastWords)
	} else if a.announcer != nil {
		a.announcer.Close(lastEvents)
	}
	shell := a.shell(a.flags, r.site, r.Record)
	status, known := r.view.(*report.Status)
	if !known && r.Record != nil {
		hold, _ := errors.AsType[*plan.Hold](err)
		status = report.NewStatus(plan.NewSituation(r.Record, "", hold), shell)
	}
	var failure *report.Problem
	code := 0
	if err != nil {
		failure = problem(ctx, r, err, shell)
		if code = failure.ExitCode; r.view == nil {
			r.view = &report.Outcome{}
		}
	}
	switch view := r.view.(type) {
	case *report.Outcome:
		view.Status, view.Error, view.Ran = status, failure, append([]steps.ID{}, r.Ran...)
		view.Warnings = a.warnings.All()
	case *report.Test:
		view.Error, view.Warnings = failure, a.warnings.All()
	case *report.FleetCheck:
		view.Error = failure
	case *report.Plan:
		if view.Error = failure; a.flags.output == formatJSON {
			view.Warnings = append(view.Warnings, a.warnings.All()...)
		}
	}

	switch out := a.printer(a.Stdout, a.flags.output, shell); {
	case r.view == nil:
	case a.flags.output == formatJSON:
		out.JSON(r.view)
	case a.flags.output == formatPrometheus:
		out.Metrics(a.asRows(r, failure))
	default:
		r.view.Print(out)
	}
	stderr := a.printer(a.Stderr, formatText, shell)
	switch {
	case failure == nil:
	case a.flags.logFormat == formatJSON:
		log := a.logger()
		log.Error().Int("exitCode", code).Strs("details", failure.Details).Strs("commands", failure.Commands).Msg(failure.Message)
	default:
		failure.Print(stderr)
	}

	if err := a.tellCI(r, status, failure, code, shell); err != nil {
		stderr.Linef("Warning: %v", err)
	}
	return a.flush(ctx, code, stderr)
}

// flush waits until the output is written, but not for long after a signal. A result that was not written is no success.
func (a *app) flush(ctx context.Context, code int, stderr report.Printer) int {
	written := func() bool {
		last, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWords, cancel) })()
		return a.console.Flush(last)
	}
	if !written() {
		signal, _ := errors.AsType[*process.SignalError](context.Cause(ctx))
		return cmp.Or(code, exitSignal+int(signal.Signal))
	}
	// A reader that has gone away, as head does, has had all that it wanted.
	if err := a.console.Err(a.Stdout); err != nil && !errors.Is(err, syscall.EPIPE) {
		stderr.Linef("Error: the command has ended, but its result could not be written: %v.", err)
		written()
		return cmp.Or(code, exitFailed)
	}
	return code
}

func (a *app) tellCI(r result, status *report.Status, problem *report.Problem, code int, shell report.Shell) error {
	var results tekton.Results
	whyHeld := func(s *report.Status) string {
		if tekton.InFinally(a.getenv) && !s.Situation().HasHeld(a.actor().PipelineRun) {
			return ""
		}
		return s.WhyHeld()
	}
	if status != nil {
		results.Phase, results.FailedStep, results.Held = status.Phase, string(status.Stopped()), whyHeld(status)
		if status.Applied != nil {
			results.Version = status.Applied.String()
		}
	}
	if rows, many := r.view.(report.Overview); many {
		results.FailedStep, results.Held = rows.Each(func(s *report.Status) string { return string(s.Stopped()) }), rows.Each(whyHeld)
	}
	err := results.Write(a.getenv)
	if a.job == nil || (r.site == nil && problem == nil && !a.asAction) {
		return err
	}

	if problem != nil {
		for _, place := range problem.Places[:min(len(problem.Places), maxAnnotations)] {
			a.job.Annotate(a.console.Writer(a.scriptStream()), place.Path, place.Line, place.Text)
		}
		if len(problem.Places) == 0 {
			a.job.Annotate(a.console.Writer(a.scriptStream()), "", 0, problem.Label+": "+problem.Message)
		}
	}
	var summary strings.Builder
	page := a.printer(a.Stdout, formatText, shell)
	page.Out = &summary
	switch view := r.view.(type) {
	case *report.Plan:
		page.MarkdownScreen("Plan", view)
		status = nil
	case *report.Test:
		page.MarkdownScreen("Test of "+view.To.String(), view)
	}
	page.Markdown(status, problem)
	return errors.Join(err, a.job.WriteSummary(summary.String()), a.job.WriteOutputs(
		github.Output{Name: "phase", Value: string(results.Phase)},
		github.Output{Name: "version", Value: results.Version},
		github.Output{Name: "failed-step", Value: results.FailedStep},
		github.Output{Name: "held", Value: results.Held},
		github.Output{Name: "exit-code", Value: strconv.Itoa(code)},
	))
}
