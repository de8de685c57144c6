package steps

import "time"

// Kind says how a step is run. Each kind has a driver.
type Kind string

// The kinds of step.
const (
	Script   Kind = "script"
	Manifest Kind = "manifest"
)

// Traits are what the loader and the planner have to know about a kind.
type Traits struct {
	// Timeout limits a step when neither it nor the settings give a limit. 0 is none.
	Timeout time.Duration
	// Options are those that only some kinds take.
	Options []string
	// Declarative steps describe objects, so sync can apply them again, and a stage cleans up after them.
	Declarative bool
	// NeedsCluster is set for a kind that cannot run with a state file alone.
	NeedsCluster bool
}

// Traits describes the kind. One that this build does not know has none.
func (k Kind) Traits() Traits {
	if k == Manifest {
		return Traits{Timeout: 10 * time.Minute, Options: []string{"force-conflicts", "no-wait", "adopt"}, Declarative: true, NeedsCluster: true}
	}
	return Traits{}
}

func kindOf(e entry) Kind {
	if e.folder || IsManifestName(e.name) {
		return Manifest
	}
	return Script
}
