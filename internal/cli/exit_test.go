package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/internal/cli/commands"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
	"github.com/step-upgrade/step/test/harness"
)

func TestErrorsHaveTheirExitCodes(t *testing.T) {
	wrote := commands.Result{Summary: upgrade.Summary{Wrote: true}}
	unknown := errors.New("odd")
	for _, c := range []struct {
		result commands.Result
		err    error
		want   string
	}{
		{wrote, &upgrade.StepError{Step: "apply/10-a.sh", Cause: unknown}, "1 step-failed"},
		{wrote, unknown, "1 error"},
		{commands.Result{}, unknown, "2 usage"},
		{wrote, plan.Usagef("no"), "2 usage"},
		{commands.Result{}, &steps.Problem{Path: "step.yaml", Text: "bad"}, "2 bad-tree"},
		{commands.Result{}, fmt.Errorf("wrapped: %w", &plan.Refusal{Cause: plan.Drift}), "3 drift"},
		{commands.Result{}, &cluster.Error{Doing: "read the record", Cause: unknown}, "5 record"},
		{wrote, &process.SignalError{Signal: syscall.SIGTERM}, "143 signal"},
	} {
		p := problemOf(t.Context(), c.result, c.err, report.Shell{})
		harness.Equal(t, c.err.Error(), fmt.Sprint(p.ExitCode, " ", p.Cause), c.want)
	}
}

func TestASignalDecidesTheExitCodeAndKeepsTheMessage(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(&process.SignalError{Signal: syscall.SIGINT})
	p := problemOf(ctx, commands.Result{}, errors.New("first\n\n  second"), report.Shell{})
	harness.Equal(t, "the problem", fmt.Sprint(p.ExitCode, " ", p.Message, " ", p.Details), "130 first [second]")
}
