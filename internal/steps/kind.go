package steps

import (
	"cmp"
	"slices"
	"time"
)

// Kind says how a step is run. Each kind has a driver.
type Kind string

// The kinds of step.
const (
	Script   Kind = "script"
	Manifest Kind = "manifest"
	Actions  Kind = "action"
	Helm     Kind = "helm"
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
	const timeout = 10 * time.Minute
	switch k {
	case Script:
		return Traits{Options: []string{"values"}}
	case Manifest:
		return Traits{Timeout: timeout, Options: []string{"force-conflicts", "no-wait", "adopt"}, Declarative: true, NeedsCluster: true}
	case Actions:
		return Traits{Timeout: timeout, Options: []string{"no-wait"}, NeedsCluster: true}
	case Helm:
		return Traits{Timeout: timeout, Options: []string{"force-conflicts", "no-wait", "adopt"}, NeedsCluster: true}
	}
	return Traits{}
}

// takers lists the kinds that take an option, or none if all do.
func takers(option string) (kinds []Kind) {
	return slices.DeleteFunc([]Kind{Manifest, Actions, Helm, Script}, func(k Kind) bool { return !slices.Contains(k.Traits().Options, option) })
}

// kindOf goes by the name. Reading a manifest may show that it holds actions.
func kindOf(e entry) Kind {
	if e.folder || IsManifestName(e.name) {
		return Manifest
	}
	return Script
}

// WithArticle is the kind as a sentence has it.
func (k Kind) WithArticle() string {
	return cmp.Or(map[Kind]string{Actions: "an action", Helm: "a Helm step"}[k], "a "+string(k))
}
