package trial

import (
	"cmp"
	"encoding/json"
	"os"
	"syscall"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/upgrade"
)

// This file is the far end of a run: this same binary, with the real engine, as a process that can be killed.

// RunnerName is the argv[0] of that process. Its first argument is a [mode], and the rest is an ordinary command line.
const RunnerName = "step-trial"

// The pipes to the test.
const (
	noticeFD = 3
	answerFD = 4
)

type mode struct {
	// NoControllers is set where no controller runs.
	NoControllers bool
	// AnyConfig is set for a run toward another release than the one that the checkout is about.
	AnyConfig       bool
	NoClusterValues bool
	// Moved leads from the absolute paths in the settings to their copies.
	Moved map[string]string
	// Packed is the copy of the package that the tree comes from, if it does.
	Packed *steps.Packed
}

// notice tells the test of an attempt that is about to begin, or has ended. The runner then waits for a byte.
type notice struct {
	Step         steps.ID
	Hook         steps.Hook
	Path         string
	Script, Once bool
	// Answer and Of are as in the tree.
	Answer steps.Answer
	Of     steps.ID
	// InPair is set from the start of a step that has an undo, until that is done.
	InPair bool
	// EarlyUndo is set for an undo that follows a failure.
	EarlyUndo bool
	Ended     bool
	Failed    bool
	Outputs   checkpoint.Outputs
}

// Runner is what a process that a test has started knows of that test.
type Runner struct {
	mode
	notices *json.Encoder
	answers *os.File
}

// NewRunner takes the process's first argument.
func NewRunner(argument string) (*Runner, error) {
	syscall.CloseOnExec(noticeFD)
	syscall.CloseOnExec(answerFD)
	r := &Runner{notices: json.NewEncoder(os.NewFile(noticeFD, "notices")), answers: os.NewFile(answerFD, "answers")}
	return r, json.Unmarshal([]byte(argument), &r.mode)
}

// Adjust changes the settings that cannot hold in a test.
func (r *Runner) Adjust(s *steps.Settings) {
	delete(s.Env, steps.VarKubeconfig)
	s.MovePaths(func(path string) string { return cmp.Or(r.Moved[path], path) })
	s.KeepLog = 0
	s.SetPacked(r.Packed)
	if r.NoClusterValues {
		s.LeaveOutClusterValues()
	}
	if r.AnyConfig {
		s.ConfigVersion = steps.ConfigVersion{}
	}
	if r.NoControllers {
		// The simulated controllers cannot meet a tree's own rules, and no pod serves an aggregated API.
		always, _ := expression.Compile("true", "true")
		s.Ready = []steps.ReadyRule{{Kind: "APIService.apiregistration.k8s.io", When: always}}
	}
}

// Attach has an engine report to the test.
func (r *Runner) Attach(c *upgrade.Config) {
	c.PassHolds = true
	c.Registries = nil
	c.Witness = func(a driver.Attempt, result *driver.Result) {
		n := notice{
			Step:      a.Step.ID,
			Hook:      a.Task.Hook,
			Path:      a.Step.Path,
			Script:    a.Step.Kind == steps.Script,
			Once:      a.Step.Options.Once,
			Answer:    a.Step.Answer(),
			Of:        a.Step.Of,
			InPair:    len(a.Upgrade.InEffect()) > 0,
			EarlyUndo: a.Task.Undoes != "",
		}
		if result != nil {
			n.Ended = true
			n.Failed = result.Failure != nil || result.Interruption != nil
			n.Outputs = result.Outputs
		}
		_ = r.notices.Encode(n)
		if _, err := r.answers.Read(make([]byte, 1)); err != nil {
			os.Exit(1) // The test is gone.
		}
	}
}
