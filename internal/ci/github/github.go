// Package github is step's side of GitHub Actions: who is running, inputs, outputs, and a
// log in which only step's own commands are obeyed.
package github

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
)

// maxSummary is below the 1 MiB past which GitHub drops a summary whole.
const maxSummary = 900 << 10

// EntryPoint is the name under which action.yml starts the binary.
const EntryPoint = "step-action"

// Job is the workflow job that this process runs in.
type Job struct{ getenv func(string) string }

// Detect returns nil outside GitHub Actions.
func Detect(getenv func(string) string) *Job {
	if getenv("GITHUB_ACTIONS") != "true" {
		return nil
	}
	return &Job{getenv: getenv}
}

// Actor is the workflow run.
func (j *Job) Actor() checkpoint.Actor {
	url := fmt.Sprintf("%s/%s/actions/runs/%s", j.getenv("GITHUB_SERVER_URL"), j.getenv("GITHUB_REPOSITORY"), j.getenv("GITHUB_RUN_ID"))
	if attempt := j.getenv("GITHUB_RUN_ATTEMPT"); attempt != "" && attempt != "1" {
		url += "/attempts/" + attempt
	}
	return checkpoint.Actor{Workflow: url}
}

// Input is an action input. The runner keeps hyphens in the variable's name.
func (j *Job) Input(name string) string {
	return strings.TrimSpace(j.getenv("INPUT_" + strings.ToUpper(name)))
}

// CheckFiles reports output and summary files that cannot be written.
func (j *Job) CheckFiles() error {
	return errors.Join(j.appendTo("GITHUB_OUTPUT", ""), j.appendTo("GITHUB_STEP_SUMMARY", ""))
}

// Output is one output of the action.
type Output struct{ Name, Value string }

// WriteOutputs sets the step's outputs.
func (j *Job) WriteOutputs(outputs ...Output) error {
	var text strings.Builder
	for _, o := range outputs {
		if strings.ContainsAny(o.Value, "\r\n") {
			fmt.Fprintf(&text, "%s<<%s\n%s\n%[2]s\n", o.Name, rand.Text(), o.Value)
		} else {
			fmt.Fprintf(&text, "%s=%s\n", o.Name, o.Value)
		}
	}
	return j.appendTo("GITHUB_OUTPUT", text.String())
}

// WriteSummary adds Markdown to the step's summary.
func (j *Job) WriteSummary(markdown string) error {
	if len(markdown) > maxSummary {
		markdown = markdown[:strings.LastIndexByte(markdown[:maxSummary], '\n')+1] + "\nThe rest is in the log.\n"
	}
	return j.appendTo("GITHUB_STEP_SUMMARY", markdown)
}

func (j *Job) appendTo(variable, text string) error {
	path := j.getenv(variable)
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

func escapeData(text string) string {
	return strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(text)
}

func escapeProperty(text string) string {
	return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escapeData(text))
}

// Group opens a log group in which the runner obeys no commands, and returns what closes it.
// All of the group's output has to go to w: the runner does not keep the order between streams.
func Group(w io.Writer, title string) (end func()) {
	token := rand.Text()
	fmt.Fprintf(w, "::group::%s\n::stop-commands::%s\n", escapeData(title), token)
	// The script's last line may be unfinished.
	return func() { fmt.Fprintf(w, "\n::%s::\n::endgroup::\n", token) }
}

// Annotate marks an error, on a file and a line where those are given.
func (j *Job) Annotate(w io.Writer, file string, line int, message string) {
	properties := "title=step"
	if file != "" {
		absolute, _ := filepath.Abs(file)
		if relative, err := filepath.Rel(j.getenv("GITHUB_WORKSPACE"), absolute); err == nil && filepath.IsLocal(relative) {
			file = relative
		}
		properties = "file=" + escapeProperty(file) + "," + properties
	}
	if line > 0 {
		properties += fmt.Sprintf(",line=%d", line)
	}
	fmt.Fprintf(w, "::error %s::%s\n", properties, escapeData(message))
}

var leadingColons = regexp.MustCompile(`(?m)^([\s\pZ]*):(:)`)

// Inert wraps a stream of whole lines so that no text in it reads as a command. In JSON the
// change is an escape, which decodes to the same text.
func Inert(w io.Writer, json bool) io.Writer {
	if json {
		return inert{w: w, legacy: `#\u0023[`}
	}
	return inert{w: w, legacy: `##\[`}
}

type inert struct {
	w      io.Writer
	legacy string // stands in for "##[", which the runner obeys anywhere in a line
}

func (i inert) Write(p []byte) (int, error) {
	text := leadingColons.ReplaceAllString(strings.ReplaceAll(string(p), "##[", i.legacy), `$1:\$2`)
	_, err := io.WriteString(i.w, text)
	return len(p), err
}
