package report

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// History is what happened to a component, oldest first.
type History struct {
	Name    steps.Component `json:"name"`
	Events  []Event         `json:"events"`
	Trimmed int             `json:"trimmed"`
}

// Event is one line of history.
type Event struct {
	At       time.Time            `json:"at"`
	Event    checkpoint.EventKind `json:"event"`
	By       string               `json:"by"`
	Account  string               `json:"account,omitempty"`
	AskedBy  string               `json:"askedBy,omitempty"`
	Version  string               `json:"version,omitempty"`
	Revision string               `json:"revision,omitempty"`
	Build    string               `json:"build,omitempty"`
	Step     steps.ID             `json:"step,omitempty"`
	ExitCode int                  `json:"exitCode,omitempty"`
	Detail   string               `json:"detail,omitempty"`
	Reason   string               `json:"reason,omitempty"`
	Commit   string               `json:"commit,omitempty"`
	Package  digest.Digest        `json:"package,omitempty"`
	Dirty    bool                 `json:"dirty"`
	// StepVersion is that of the program.
	StepVersion string `json:"stepVersion,omitempty"`
	// Outputs are those of the upgrade that a rollback has abandoned.
	Outputs checkpoint.Outputs `json:"outputs,omitempty"`

	who, origin, details string
}

// NewHistory describes a record's history.
func NewHistory(r *checkpoint.Record) *History {
	h := &History{Name: r.Name, Events: []Event{}, Trimmed: r.Trimmed}
	for _, e := range r.History {
		h.Events = append(h.Events, Event{
			At: e.At, Event: e.Kind, By: e.By.String(), Version: e.Target.Version.String(), Revision: e.Target.Revision, Build: e.Target.Build,
			Step: e.Step, ExitCode: e.Exit, Detail: e.Detail, Reason: e.Reason, Outputs: e.Outputs,
			Account: e.By.Account, AskedBy: e.By.AskedBy, who: e.By.Whole(), details: e.Details(),
			Commit: e.Commit, Package: e.Package, Dirty: e.Dirty, StepVersion: e.Runner, origin: e.Tree(),
		})
	}
	return h
}

// Print implements [View].
func (h *History) Print(p Printer) {
	if len(h.Events) == 0 {
		p.Linef("%s has no history.", h.Name)
		return
	}
	if h.Trimmed > 0 {
		p.Linef("(%s trimmed)", Count(h.Trimmed, "older event"))
	}
	rows := [][]string{{"WHEN", "EVENT", "VERSION", "BY", "TREE", "DETAIL"}}
	for _, e := range h.Events {
		rows = append(rows, []string{e.At.UTC().Format(time.RFC3339), string(e.Event), e.Version, e.who, e.origin, e.details})
		for _, key := range slices.Sorted(maps.Keys(e.Outputs)) {
			rows = append(rows, []string{"", "", "", "", "", fmt.Sprintf("output %s=%s", key, e.Outputs[key])})
		}
	}
	p.table("", 2, withoutEmpty(rows, "TREE"))
}
