package tekton

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/plan"
)

// The names of the results that say why a run has not succeeded.
const (
	ResultFailedStep = "failed-step"
	ResultHeld       = "held"
)

// maxResult keeps all results within a container's share of the termination message, even if JSON escapes many of their characters.
const maxResult = 700

// ReportsHold keeps the last status of a run that has failed from passing off an earlier run's hold as its own.
func (t Task) ReportsHold(situation plan.Situation) bool {
	return !inFinally(t.Env) || situation.HasHeld(t.Actor().PipelineRun)
}

// Report writes every result that has a path, without a final newline, which Tekton would keep.
func (t Task) Report(_ io.Writer, outcome ci.Outcome) error {
	return errors.Join(
		t.writeResult(varResultPhase, string(outcome.Results.Phase)),
		t.writeResult(varResultVersion, outcome.Results.Version),
		t.writeResult(varResultFailedStep, outcome.Results.FailedStep),
		t.writeResult(varResultHeld, outcome.Results.Held),
		t.writeResult(varResultPackage, outcome.Results.Package),
	)
}

func (t Task) writeResult(variable, value string) error {
	path := t.Env.Get(variable)
	if path == "" {
		return nil
	}
	return os.WriteFile(path, []byte(shortened(value)), 0o644)
}

func shortened(value string) string {
	if fits(value) {
		return value
	}
	for !fits(value) {
		value = strings.ToValidUTF8(value[:len(value)*9/10], "")
	}
	return value + "..."
}

func fits(value string) bool {
	encoded, err := json.Marshal(value)
	return err == nil && len(encoded) <= maxResult
}
