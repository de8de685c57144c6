package github

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/test/harness"
)

func job(env ...string) *Job {
	j, _ := Detect(ci.Environment{"GITHUB_ACTIONS=true"}.With(env...))
	return j
}

func enter(j *Job, line string) (string, error) {
	words := strings.Fields(line)
	got, err := j.Enter(ci.CommandLine{Program: words[0], Args: words[1:]}, []string{"upgrade", "baseline", "resolve"})
	return strings.Join(append([]string{got.Program}, got.Args...), "|"), err
}

func TestTheCommandLineComesFromTheInputs(t *testing.T) {
	for _, c := range []struct {
		name, given, want string
		env               []string
	}{
		{"a run step", "step status", "step|status", []string{"INPUT_COMMAND=baseline", "INPUT_ARGUMENT=v1"}},
		{"the default", "step-action action", "step|upgrade", []string{"INPUT_ARGUMENT="}},
		{"one argument a line", "step-action a b", "step|resolve|a b|--done", []string{"INPUT_COMMAND=Resolve", "INPUT_ARGS= a b\r\n\n--done"}},
		{"a docker image", "step action v1.0", "step|baseline|v1.0", []string{"INPUT_COMMAND=baseline", "INPUT_ARGS=action v1.0"}},
		{"a kubeconfig's path", "step action", "step|upgrade|--kubeconfig|github.go", []string{"INPUT_KUBECONFIG=github.go"}},
	} {
		got, err := enter(job(c.env...), c.given)
		harness.Must(t, err)
		harness.Equal(t, c.name, got, c.want)
	}
}

func TestWrongInputsAreRefused(t *testing.T) {
	for input, want := range map[string]string{
		"INPUT_ARGUMENT=v1.0":       "put its value in the input args",
		"INPUT_COMMAND=clone":       `"clone" is not a command`,
		"INPUT_KUBECONFIG=c2VjcmV0": "neither the path",
	} {
		_, err := enter(job(input), "step action")
		harness.Contains(t, fmt.Sprint(err), want)
	}
}

func TestAKubeconfigsContentIsPrivateAndRemoved(t *testing.T) {
	j := job("INPUT_KUBECONFIG={clusters: []}")
	line, err := j.Enter(ci.CommandLine{Program: "step-action"}, []string{"upgrade"})
	harness.Must(t, err)
	path := line.Args[len(line.Args)-1]
	info, err := os.Stat(path)
	harness.Must(t, err)
	harness.Equal(t, "its mode", info.Mode().Perm(), 0o600)
	harness.Equal(t, "what scripts see", j.ScriptEnvironment().Get("INPUT_KUBECONFIG"), "")
	harness.Equal(t, "whether it can be offered", j.FilesLast(), false)

	harness.Must(t, j.Close())
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Close: %v", err)
	}
}

func TestARunStepHasNoInputs(t *testing.T) {
	j := job("INPUT_TO=v1.1")
	_, err := enter(j, "step upgrade")
	harness.Must(t, err)
	harness.Equal(t, "the input", j.Input("to"), "")
	harness.Equal(t, "what scripts see", j.ScriptEnvironment().Get("INPUT_TO"), "v1.1")
}

func TestTheActorNamesALaterAttempt(t *testing.T) {
	for attempt, want := range map[string]string{"1": "", "2": "/attempts/2"} {
		j := job("GITHUB_SERVER_URL=https://github.example", "GITHUB_REPOSITORY=o/r", "GITHUB_RUN_ID=7", "GITHUB_RUN_ATTEMPT="+attempt)
		harness.Equal(t, "the run", j.Actor().Workflow, "https://github.example/o/r/actions/runs/7"+want)
	}
}

func TestAReportKeepsWithinGitHubsLimits(t *testing.T) {
	s := harness.NewSite(t)
	j := job("GITHUB_OUTPUT="+s.Path("outputs"), "GITHUB_STEP_SUMMARY="+s.Path("summary"), "GITHUB_WORKSPACE="+s.Dir)
	var log strings.Builder
	harness.Must(t, j.Report(&log, ci.Outcome{}))
	harness.Equal(t, "the outputs of a command such as version", s.Read("outputs"), "")

	harness.Must(t, j.Report(&log, ci.Outcome{
		ExitCode: 6,
		Results:  ci.Results{Held: "one\nversion=forged"},
		Errors:   slices.Repeat([]ci.Annotation{{File: s.Path("a,b.sh"), Line: 3, Message: "100%\nwrong"}}, 11),
		Summary:  func() string { return strings.Repeat("a line\n", 1<<18) },
	}))
	harness.Equal(t, "the log", log.String(), strings.Repeat("::error file=a%2Cb.sh,title=step,line=3::100%25%0Awrong\n", 10))
	outputs := regexp.MustCompile(`^phase=\nversion=\nfailed-step=\nheld<<(\w+)\none\nversion=forged\n(\w+)\nexit-code=6\n$`)
	if m := outputs.FindStringSubmatch(s.Read("outputs")); m == nil || m[1] != m[2] {
		t.Errorf("the outputs:\n%s", s.Read("outputs"))
	}
	if summary := s.Read("summary"); len(summary) >= 1<<20 || !strings.HasSuffix(summary, "a line\n\nThe rest is in the log.\n") {
		t.Errorf("the summary has %d bytes, or is not cut at a line's end", len(summary))
	}
}

func TestInertText(t *testing.T) {
	var text, document bytes.Buffer
	fmt.Fprint(job().Inert(&text, false), " ::error::a\nb ##[error]\n")
	harness.Equal(t, "text", text.String(), " :\\:error::a\nb ##\\[error]\n")

	fmt.Fprint(job().Inert(&document, true), `"##[error]"`)
	harness.Equal(t, "a command in JSON", strings.Contains(document.String(), "##["), false)
	var decoded string
	harness.Must(t, json.Unmarshal(document.Bytes(), &decoded))
	harness.Equal(t, "the decoded JSON", decoded, "##[error]")
}
