package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/trial/server"
	"github.com/step-upgrade/step/internal/version"
)

// Verdict is what a test says of a step.
type Verdict string

// The verdicts.
const (
	Safe   Verdict = "safe"
	Unsafe Verdict = "unsafe"
	// Wrong is a down step that does not bring back what there was before its migration.
	Wrong Verdict = "wrong"
	// Untested is a step of whose work nothing was seen: no API write, output or file.
	Untested Verdict = "untested"
	Once     Verdict = "once"
	Skipped  Verdict = "skipped"
)

// Result is all that a test has found, as far as it got.
type Result struct {
	To   version.Version `json:"to"`
	Real bool            `json:"real"`
	// Rollback is set if the steps are those of the way back.
	Rollback bool `json:"rollback,omitempty"`
	// Sampled is set if a built-in step has had only some of its trials.
	Sampled bool `json:"sampled,omitempty"`
	// Partial is set if only one step was asked about.
	Partial bool         `json:"partial,omitempty"`
	Steps   []StepResult `json:"steps"`
	// Varying are the fields of which only the form was compared, as they vary by themselves.
	Varying []string `json:"varying,omitempty"`
	// Kept is the folder of --keep.
	Kept string `json:"kept,omitempty"`
}

// StepResult is the verdict on a step, for the upgrade from one version. From is zero for an installation.
type StepResult struct {
	ID      steps.ID        `json:"id"`
	From    version.Version `json:"from"`
	Verdict Verdict         `json:"verdict"`
	Trials  int             `json:"trials"`
	// Writes is how many it made in the clean run.
	Writes int `json:"writes"`
	// Why says why it was not tried.
	Why   string `json:"why,omitempty"`
	Fault *Fault `json:"fault,omitempty"`
	Path  string `json:"-"`
}

// Fault is the first trial of a step that did not agree with the clean runs. That of a wrong step has only differences and a remedy.
type Fault struct {
	Trial int `json:"trial"`
	// Killed says in words when the step was killed. Write is nil if it had finished.
	Killed string        `json:"killed"`
	Write  *server.Write `json:"write,omitempty"`
	// It has either a Failure or Differences.
	Failure     *Failure             `json:"failure,omitempty"`
	Differences []compare.Difference `json:"differences,omitempty"`
	Remedy      string               `json:"remedy"`
	// Replay is a command line, which the caller fills in.
	Replay string `json:"replay,omitempty"`
}

// Summary says in one line what went wrong.
func (f *Fault) Summary() string {
	if f.Failure != nil {
		return "the resume failed: " + f.Failure.Message
	}
	if f.Trial == 0 {
		return "after the rollback, " + f.Differences[0].String()
	}
	return "after the resume, " + f.Differences[0].String()
}

// Failure is how a run has failed.
type Failure struct {
	Step    steps.ID `json:"step,omitempty"`
	Message string   `json:"message"`
	// Output has the last lines of what failed.
	Output []string `json:"output,omitempty"`
	Path   string   `json:"-"`
}

// RunError is the failure of a run that was not killed.
type RunError struct {
	What string
	*Failure
	Advice string
}

func (e *RunError) Error() string { return fmt.Sprintf("%s failed: %s", e.What, e.Message) }

// UnsafeError is a test that has found unsafe or wrong steps.
type UnsafeError struct{ Steps []StepResult }

func (e *UnsafeError) Error() string {
	anyWrong := slices.ContainsFunc(e.Steps, func(s StepResult) bool { return s.Verdict == Wrong })
	switch {
	case len(e.Steps) == 1 && anyWrong:
		return fmt.Sprintf("%s does not take its migration back", e.Steps[0].ID)
	case len(e.Steps) == 1:
		return fmt.Sprintf("%s is not safe to interrupt", e.Steps[0].ID)
	case anyWrong:
		return fmt.Sprintf("%d steps are wrong, or not safe to interrupt", len(e.Steps))
	}
	return fmt.Sprintf("%d steps are not safe to interrupt", len(e.Steps))
}

// RigError is a fault of the test's own machinery, which says nothing about the tree.
type RigError struct{ Cause error }

func (e *RigError) Error() string { return "the test cannot run: " + e.Cause.Error() }

// Replay asks for one trial again.
type Replay struct {
	To       version.Target
	Step     StepResult
	Rollback bool
}

// NoVersion is the word for From in an installation.
const NoVersion = "none"

// Args implements the command of an offer.
func (r Replay) Args() []string {
	args := []string{
		"test",
		"--to",
		r.To.Name(),
		"--from",
		cmp.Or(r.Step.From.String(), NoVersion),
		"--only",
		string(r.Step.ID),
		"--trial",
		strconv.Itoa(r.Step.Fault.Trial),
		"--keep",
	}
	if r.Rollback {
		args = append(args, "--rollback")
	}
	return args
}
