package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Traced is a script that notes that it ran. It fails with exit 7 while a file fail-<its name>
// is in the working folder, and waits while a file hold-<its name> is.
const Traced = `#!/bin/sh
name=${STEP_ID##*/}
echo "$STEP_ID" >>trace
while [ -e "hold-$name" ]; do sleep 0.05; done
[ ! -e "fail-$name" ] || exit 7
`

// Site is a working folder from which a test runs the binary.
type Site struct {
	T         testing.TB
	Dir       string
	Env       []string
	Namespace string
	Binary    string // what Start and Step run

	traced int // lines of the trace that Ran has already judged
}

// NewSite makes an empty workspace with no cluster.
func NewSite(t testing.TB) *Site {
	return &Site{T: t, Dir: t.TempDir(), Env: Environ(t), Binary: binaryOf(t)}
}

// FileSite makes a workspace whose record is in a state file.
func FileSite(t testing.TB) *Site {
	s := NewSite(t)
	s.Env = append(s.Env, "STEP_STATE_FILE="+s.Path("state.json"))
	return s
}

// With is the same workspace, with more variables.
func (s *Site) With(env ...string) *Site {
	other := *s
	other.Env = append(slices.Clone(s.Env), env...)
	return &other
}

// Elsewhere is an empty workspace that shares the record.
func (s *Site) Elsewhere() *Site {
	return &Site{T: s.T, Dir: s.T.TempDir(), Env: slices.Clone(s.Env), Namespace: s.Namespace, Binary: s.Binary}
}

// Path is a path in the workspace.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Write writes a file. It has no execute bit, as in a ConfigMap volume.
func (s *Site) Write(name, content string) {
	s.T.Helper()
	Must(s.T, os.MkdirAll(filepath.Dir(s.Path(name)), 0o755))
	Must(s.T, os.WriteFile(s.Path(name), []byte(content), 0o644))
}

// Read reads a file, or returns "" if there is none.
func (s *Site) Read(name string) string {
	data, _ := os.ReadFile(s.Path(name))
	return string(data)
}

// Remove removes a file.
func (s *Site) Remove(name string) {
	s.T.Helper()
	Must(s.T, os.Remove(s.Path(name)))
}

// Copy copies a folder of the repository into the workspace.
func (s *Site) Copy(folder string) {
	s.T.Helper()
	Must(s.T, os.CopyFS(s.Dir, os.DirFS(filepath.Join(Root(), folder))))
}

// Scripts writes traced scripts below upgrades/.
func (s *Site) Scripts(names ...string) {
	s.T.Helper()
	for _, name := range names {
		s.Write("upgrades/"+name, Traced)
	}
}

// Script writes a traced script with further lines at its top.
func (s *Site) Script(name, lines string) {
	s.T.Helper()
	s.Write("upgrades/"+name, strings.Replace(Traced, "\n", "\n"+lines+"\n", 1))
}

// Ran checks which steps ran since the last check.
func (s *Site) Ran(ids ...string) {
	s.T.Helper()
	all := strings.Fields(s.Read("trace"))
	if got := all[s.traced:]; !slices.Equal(got, ids) {
		s.T.Fatalf("ran %q, want %q", got, ids)
	}
	s.traced = len(all)
}

// AwaitStep waits until a step has started since the last check.
func (s *Site) AwaitStep(id string) {
	s.T.Helper()
	Eventually(s.T, id+" to start", func() bool { return slices.Contains(strings.Fields(s.Read("trace"))[s.traced:], id) })
}

// Status is the public JSON of step status.
type Status struct {
	Name, Phase, Applied, Target, Next string
	Lock                               *struct{ Holder string }
	Steps                              []StepStatus
}

// StepStatus is one step in a [Status].
type StepStatus struct {
	ID, State, Kind, Why string
	Attempts             int
}

// Step finds a step, or returns the zero value.
func (s Status) Step(id string) StepStatus {
	if i := slices.IndexFunc(s.Steps, func(step StepStatus) bool { return step.ID == id }); i >= 0 {
		return s.Steps[i]
	}
	return StepStatus{}
}

// Status asks the binary.
func (s *Site) Status(args ...string) Status {
	s.T.Helper()
	var status Status
	Must(s.T, json.Unmarshal([]byte(s.Step(0, append([]string{"status", "-o", "json"}, args...)...).Stdout), &status))
	return status
}
