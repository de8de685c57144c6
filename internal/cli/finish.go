package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/actions"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/tekton"
)

// maxAnnotations is how many GitHub keeps for a step.
const maxAnnotations = 10

// finish prints a command's result, hands it to the CI system, and returns the exit code.
// Every path through the program ends here, so results are written on every path.
func (a *app) finish(ctx context.Context, err error) int {
	status, known := a.view.(*report.Status)
	if !known && a.summary.Record != nil {
		hold, _ := errors.AsType[*plan.Hold](err)
		status = report.NewStatus(a.summary.Record, report.Sight{Hold: hold}, a.shell())
	}
	var problem *report.Problem
	code := 0
	if err != nil {
		problem = a.problem(ctx, err)
		code = problem.ExitCode
		if a.view == nil {
			a.view = &report.Outcome{}
		}
	}
	switch view := a.view.(type) {
	case *report.Outcome:
		view.Status, view.Error, view.Ran = status, problem, append([]steps.ID{}, a.summary.Ran...)
	case *report.Plan:
		view.Error = problem
	}

	switch out := a.printer(a.Stdout, a.flags.output); {
	case a.view == nil:
	case a.flags.output == formatJSON:
		out.JSON(a.view)
	default:
		a.view.Print(out)
	}
	switch {
	case problem == nil:
	case a.flags.logFormat == formatJSON:
		log := a.logger()
		log.Error().Int("exitCode", code).Strs("details", problem.Details).Strs("commands", problem.Commands).Msg(problem.Message)
	default:
		problem.Print(a.printer(a.Stderr, formatText))
	}

	if err := a.tellCI(status, problem, code); err != nil {
		a.printer(a.Stderr, formatText).Linef("Warning: %v", err)
	}
	return code
}

func (a *app) tellCI(status *report.Status, problem *report.Problem, code int) error {
	var results tekton.Results
	if status != nil {
		results.Phase, results.FailedStep = status.Phase, status.Stopped()
		if status.Applied != nil {
			results.Version = status.Applied.String()
		}
	}
	err := results.Write(a.getenv)
	if a.job == nil || (a.site == nil && problem == nil && !a.asAction) {
		return err
	}

	if problem != nil {
		for _, place := range problem.Places[:min(len(problem.Places), maxAnnotations)] {
			a.job.Annotate(a.scriptStream(), place.Path, place.Line, place.Text)
		}
		if len(problem.Places) == 0 {
			a.job.Annotate(a.scriptStream(), "", 0, problem.Label+": "+problem.Message)
		}
	}
	var summary strings.Builder
	page := a.printer(a.Stdout, formatText)
	page.Out = &summary
	if planned, ok := a.view.(*report.Plan); ok {
		page.MarkdownPlan(planned)
		status = nil
	}
	page.Markdown(status, problem)
	return errors.Join(err, a.job.WriteSummary(summary.String()), a.job.WriteOutputs(
		actions.Output{Name: "phase", Value: string(results.Phase)},
		actions.Output{Name: "version", Value: results.Version},
		actions.Output{Name: "failed-step", Value: string(results.FailedStep)},
		actions.Output{Name: "exit-code", Value: strconv.Itoa(code)},
	))
}
