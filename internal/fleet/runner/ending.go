package runner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/plan"
)

// This file reads how the command of one cluster has ended.

// errorKind tells the errors of exit code 5 apart.
type errorKind string

// The kinds that mean that a cluster cannot be reached.
const (
	kindUnavailable           = errorKind(store.Unavailable)
	kindCluster     errorKind = "cluster"
)

// Ending is how a command has ended.
type Ending struct {
	// State is done if it has succeeded, and running if another runner had the lock. Why is empty if it is done.
	State fleet.State
	Why   string
	// Details are further lines on that, and Commands the ways forward.
	Details, Commands []string
	// Log is a path, if its output was kept. Edits is the folder that has what it wrote into its copy of the workspace, if anything.
	Log, Edits string
	// ToRun counts the steps of a plan.
	ToRun    int
	Warnings []string
}

func notStarted(err error) Ending {
	return Ending{State: fleet.Failed, Why: "its command could not be started: " + err.Error()}
}

// result is what the runner needs of a command's JSON.
type result struct {
	Steps    []struct{ Action plan.Fate }
	Ahead    []result
	Warnings []string
	Error    struct {
		Cause             plan.Cause
		Kind              errorKind
		Message           string
		Details, Commands []string
		Evidence          []plan.Fact
	}
}

func (r result) toRun() (count int) {
	for _, s := range r.Steps {
		if s.Action == plan.Run {
			count++
		}
	}
	for _, hop := range r.Ahead {
		count += hop.toRun()
	}
	return count
}

func endingOf(state *os.ProcessState, output []byte, waitErr error) Ending {
	var r result
	if err := json.Unmarshal(output, &r); err != nil || (!state.Success() && r.Error.Message == "") {
		return Ending{State: fleet.Failed, Why: fmt.Sprint("its command has ended without a result: ", cmp.Or(waitErr, err))}
	}
	e := Ending{State: fleet.Failed, Why: r.Error.Message, Details: r.Error.Details, Commands: r.Error.Commands, ToRun: r.toRun(), Warnings: r.Warnings}
	for _, fact := range r.Error.Evidence {
		e.Details = append(e.Details, fact.Label+": "+fact.Text)
	}
	switch cause := r.Error.Cause; {
	case state.Success():
		e.State = fleet.Done
	case cause == plan.WasRolledBack:
		e.State = fleet.RolledBack
	case cause == plan.Locked:
		e.State = fleet.Running
	case cause == plan.Held || cause == plan.HeldForApproval || cause == plan.HeldForWindow:
		e.State = fleet.Held
	case r.Error.Kind == kindUnavailable || r.Error.Kind == kindCluster:
		e.State = fleet.Unreachable
	}
	return e
}
