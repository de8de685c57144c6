package catalog

import (
	"slices"
	"strings"
	"time"
	"unicode"

	fleets "github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/plan"
)

// This file writes a Pipeline and a workflow for the waves of one fleet.

const (
	// maxMatrix is how many jobs a matrix may have, on GitHub and by default on Tekton.
	maxMatrix = 256
	// gateAllowance is how long a gate waits beyond the soaks before it.
	gateAllowance = 10 * time.Minute
)

// Fleet is what they are written from.
type Fleet struct {
	Waves fleets.Waves
	// Dir and File are the flags --dir and --fleet-file, or are empty.
	Dir, File string
}

// wave is one as a template takes it.
type wave struct {
	fleets.Wave
	// Number counts from 1. Before is that of the wave before, or 0.
	Number, Before int
	// GateWait is how long its gate waits. FollowsFailures is set if the wave before may have some.
	GateWait        time.Duration
	FollowsFailures bool
	// Limit is 0 if all of its clusters may run at once.
	Limit int
}

func (f Fleet) waves() ([]wave, error) {
	var list []wave
	var soak time.Duration
	for i, w := range f.Waves {
		if len(w.Contexts) > maxMatrix {
			return nil, plan.Usagef("the wave %s has %d clusters, and a matrix takes %d; split it", w.Name, len(w.Contexts), maxMatrix)
		}
		one := wave{Wave: w, Number: i + 1, Before: i, GateWait: soak + gateAllowance, FollowsFailures: i > 0 && f.Waves[i-1].MayFail > 0}
		if w.AtOnce < len(w.Contexts) {
			one.Limit = w.AtOnce
		}
		list = append(list, one)
		soak = max(soak, w.Soak)
	}
	for _, text := range append(f.Waves.Contexts(), f.Dir, f.File) {
		if strings.Contains(text, "$") || strings.ContainsFunc(text, unicode.IsControl) {
			return nil, plan.Usagef("%q has a sign that a CI system would not take as text; rename it", text)
		}
	}
	return list, nil
}

// FleetPipeline is the Pipeline, and the rights that it needs beyond those of [Installation.Resources].
func (i Installation) FleetPipeline(f Fleet) (string, error) {
	return i.writeFleet(f, file{template: "waves.tmpl", own: waves})
}

// FleetWorkflow is the workflow for GitHub Actions.
func (i Installation) FleetWorkflow(f Fleet) (string, error) {
	return i.writeFleet(f, file{template: "workflow.tmpl"})
}

func (i Installation) writeFleet(f Fleet, one file) (text string, err error) {
	one.Fleet = f
	one.Waves, err = f.waves()
	if err != nil {
		return "", err
	}
	texts, err := i.write([]file{one})
	return strings.Join(texts, ""), err
}

// TakesTurns reports whether any wave has a limit.
func (f file) TakesTurns() bool {
	return slices.ContainsFunc(f.Waves, func(w wave) bool { return w.Limit > 0 })
}

// GateParams are those that a gate takes as they are. It has a wait of its own.
func (f file) GateParams() []param {
	return slices.DeleteFunc(f.Params(), func(row param) bool { return row.Name == "wait" })
}
