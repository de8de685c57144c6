package commands

import (
	"fmt"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/upgrade"
)

// Result is what a command did, whether or not it succeeded.
type Result struct {
	Instance *factory.Instance // nil if the command did not get as far as finding the record's place
	upgrade.Summary
	Asked plan.Request // for a command that runs or plans steps
	View  report.View  // what to print
}

// saying is the result, with the message of a command that succeeded.
func (r Result) saying(format string, args ...any) Result {
	r.View = r.outcome(format, args...)
	return r
}

func (r Result) outcome(format string, args ...any) *report.Outcome {
	return &report.Outcome{Message: string(r.Instance.Settings.Name) + ": " + fmt.Sprintf(format, args...)}
}

// FailedError is work outside the record that did not succeed, such as a followed PipelineRun.
type FailedError struct{ error }

// UnreadError is a command on many records, some of which could not be read.
type UnreadError struct{ error }
