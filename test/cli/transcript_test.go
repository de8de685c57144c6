// Package cli_test drives the real binary, with the record in a state file.
package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/step-upgrade/step/test/harness"
)

func TestMain(m *testing.M) {
	harness.WithoutRaceDetector()
	os.Exit(harness.Main(m))
}

// TestTranscripts runs testdata/*.txtar. Beyond testscript's own commands, they use:
//
//	step CODE ARG...   run the binary, and expect that exit code
//	scripts NAME...    write harness.Traced scripts below upgrades/
//	ran ID...          expect just these steps to have run since the last "ran"
//	paste              run the first commands that the last screen offered
//	touch FILE         make an empty file
func TestTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, harness.Environ(t)...)
			env.Vars = append(env.Vars, "STEP_STATE_FILE="+filepath.Join(env.WorkDir, "state.json"), "ROOT="+harness.Root())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"step": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if exit, failed := errors.AsType[*exec.ExitError](ts.Exec("step", args[1:]...)); failed {
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit %d, want %s", code, args[0])
				}
			},
			"scripts": func(ts *testscript.TestScript, _ bool, args []string) {
				for _, name := range args {
					path := ts.MkAbs(filepath.Join("upgrades", name))
					ts.Check(os.MkdirAll(filepath.Dir(path), 0o755))
					ts.Check(os.WriteFile(path, []byte(harness.Traced), 0o644))
				}
			},
			"ran": func(ts *testscript.TestScript, _ bool, want []string) {
				trace, _ := os.ReadFile(ts.MkAbs("trace"))
				if got := strings.FieldsFunc(string(trace), func(r rune) bool { return r == '\n' }); !slices.Equal(got, want) {
					ts.Fatalf("ran %q, want %q", got, want)
				}
				ts.Check(os.WriteFile(ts.MkAbs("trace"), nil, 0o644))
			},
			"paste": func(ts *testscript.TestScript, _ bool, _ []string) {
				offers := harness.Offers(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
				if len(offers) == 0 {
					ts.Fatalf("no command is offered")
				}
				ts.Check(ts.Exec("sh", "-ec", offers[0]))
			},
			"touch": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), nil, 0o644))
			},
		},
	})
}
