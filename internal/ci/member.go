package ci

import (
	"github.com/step-upgrade/step/internal/checkpoint"
)

// InFleet is the [System] of one cluster's command in a fleet. The fleet's runner takes part in the CI run, and lends it only its name.
type InFleet struct {
	Shell
	Runner System
}

// Actor is the runner.
func (f InFleet) Actor() checkpoint.Actor { return f.Runner.Actor() }
