package steps

import (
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
	// HelmTest has no file of its own. It runs the tests of a Helm step's chart.
	HelmTest Kind = "helm-test"
	// Off is a step that its option "if" turns off on this cluster. Whatever its file holds, it has no objects and does nothing.
	Off Kind = "off"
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

// definition is all that the tree has to know about a kind. Its driver is listed in package kind.
type definition struct {
	kind  Kind
	title string // as a sentence has it
	Traits
	// document, if set, is the kind in step's own API group that makes a file such a step. It stands alone in that file.
	document string
	// read gives a new document of that kind, and the shape that fills it in.
	read func(namespace string) (Action, shape)
}

func definitions() []definition {
	const timeout = 10 * time.Minute
	applying := []string{"force-conflicts", "no-wait", "adopt", "drops-fields"}
	return []definition{
		{kind: Manifest, title: "a manifest", Traits: Traits{Timeout: timeout, Options: applying, Declarative: true, NeedsCluster: true}},
		{kind: Actions, title: "an action", Traits: Traits{Timeout: timeout, Options: []string{"no-wait"}, NeedsCluster: true}},
		{kind: Helm, title: "a Helm step", Traits: Traits{Timeout: timeout, Options: applying, NeedsCluster: true}, document: "Helm", read: readHelm},
		{kind: HelmTest, title: "a chart's tests", Traits: Traits{Timeout: timeout, NeedsCluster: true}},
		{kind: Off, title: "a step that is turned off"},
		{kind: Script, title: "a script", Traits: Traits{Options: []string{"values"}}},
	}
}

// AppliesObjects reports a kind whose steps describe objects, themselves or through a chart.
func (k Kind) AppliesObjects() bool { return k == Manifest || k == Helm }

// Kinds lists the kinds of step.
func Kinds() []Kind {
	var kinds []Kind
	for _, d := range definitions() {
		kinds = append(kinds, d.kind)
	}
	return kinds
}

// definition has no traits for a kind that this build does not know, as a newer record may name.
func (k Kind) definition() definition {
	for _, d := range definitions() {
		if d.kind == k {
			return d
		}
	}
	return definition{kind: k, title: "a " + string(k)}
}

// Traits describes the kind.
func (k Kind) Traits() Traits { return k.definition().Traits }

// takers lists the kinds that take an option, or none if all do.
func takers(option string) []Kind {
	return slices.DeleteFunc(Kinds(), func(k Kind) bool { return !slices.Contains(k.Traits().Options, option) })
}

// kindOf goes by the name. Reading a manifest may show that it holds actions.
func kindOf(e entry) Kind {
	if e.folder || IsManifestName(e.name) {
		return Manifest
	}
	return Script
}

// WithArticle is the kind as a sentence has it.
func (k Kind) WithArticle() string { return k.definition().title }
