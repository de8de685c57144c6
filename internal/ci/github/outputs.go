package github

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/step-upgrade/step/internal/ci"
)

// The variables that name the runner's files.
const (
	varOutput  = "GITHUB_OUTPUT"
	varSummary = "GITHUB_STEP_SUMMARY"
)

const (
	// maxSummary is below the 1 MiB past which GitHub drops a summary whole.
	maxSummary = 900 << 10
	// maxAnnotations is how many GitHub keeps for a step.
	maxAnnotations = 10
)

// Check refuses to start a command whose outputs or summary could not be written.
func (j *Job) Check(command ci.Command) error {
	if !command.HasResults {
		return nil
	}
	return errors.Join(j.appendTo(varOutput, ""), j.appendTo(varSummary, ""))
}

// Report writes the annotations, the summary and the outputs. A "run" step that only asks for the version, say, gets none.
func (j *Job) Report(log io.Writer, outcome ci.Outcome) error {
	if !j.asAction && !outcome.OfComponent && len(outcome.Errors) == 0 {
		return nil
	}
	for _, annotation := range outcome.Errors[:min(len(outcome.Errors), maxAnnotations)] {
		j.annotate(log, annotation)
	}
	outputs := output("phase", string(outcome.Results.Phase)) +
		output("version", outcome.Results.Version) +
		output("failed-step", outcome.Results.FailedStep) +
		output("held", outcome.Results.Held) +
		output("exit-code", strconv.Itoa(outcome.ExitCode))
	if outcome.Results.Package != "" {
		outputs += output("package", outcome.Results.Package)
	}
	return errors.Join(j.appendTo(varSummary, shortened(outcome.Summary())), j.appendTo(varOutput, outputs))
}

// output is one entry of the file of outputs.
func output(name, value string) string {
	if strings.ContainsAny(value, "\r\n") {
		return fmt.Sprintf("%s<<%s\n%s\n%[2]s\n", name, rand.Text(), value)
	}
	return name + "=" + value + "\n"
}

func shortened(summary string) string {
	if len(summary) <= maxSummary {
		return summary
	}
	lastBreak := strings.LastIndexByte(summary[:maxSummary], '\n')
	return summary[:lastBreak+1] + "\nThe rest is in the log.\n"
}

func (j *Job) appendTo(variable, text string) error {
	path := j.Env.Get(variable)
	if path == "" {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = f.WriteString(text)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write %s (a container action has to run as root): %w", variable, err)
	}
	return nil
}
