// Package fleet decides which clusters of a fleet may start. It goes by the fleet's file and the clusters' records, and keeps no state.
package fleet

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/steps"
)

// Wave has its contexts, in the order in which they start.
type Wave struct {
	steps.Wave
	Contexts []string
}

// Waves are a whole fleet.
type Waves []Wave

// Contexts lists those of all waves.
func (waves Waves) Contexts() (all []string) {
	for _, w := range waves {
		all = append(all, w.Contexts...)
	}
	return all
}

// Named finds a wave, in any letter case, or is -1.
func (waves Waves) Named(name string) int {
	return slices.IndexFunc(waves, func(w Wave) bool { return strings.EqualFold(w.Name, name) })
}

// Of finds the wave of a context, or is -1.
func (waves Waves) Of(context string) int {
	return slices.IndexFunc(waves, func(w Wave) bool { return slices.Contains(w.Contexts, context) })
}

// IsPattern reports an entry that may stand for several contexts.
func IsPattern(e steps.FleetEntry) bool { return strings.ContainsAny(e.Text, "*?[") }

// Resolve finds a file's contexts among those of a kubeconfig. A pattern takes only those that no earlier entry has.
func Resolve(file *steps.Fleet, known []string) (Waves, error) {
	var problems steps.Problems
	var waves Waves
	takenOn := map[string]int{}
	isKnown := map[string]bool{}
	for _, name := range known {
		isKnown[name] = true
	}
	for _, written := range file.Waves {
		w := Wave{Wave: written}
		for _, e := range written.Entries {
			found, err := matching(e, known, isKnown)
			free := slices.DeleteFunc(slices.Clone(found), func(name string) bool { return takenOn[name] > 0 })
			switch {
			case err != nil:
				problems.Addf(file.Path, e.Line, "%v", err)
			case len(free) > 0:
			case IsPattern(e):
				problems.Addf(file.Path, e.Line, "%q matches only contexts that an earlier entry has, such as %s on line %d", e.Text, found[0], takenOn[found[0]])
			default:
				problems.Addf(file.Path, e.Line, "%q is named twice, as the pattern on line %d matches it", e.Text, takenOn[e.Text])
			}
			for _, name := range free {
				takenOn[name] = e.Line
			}
			w.Contexts = append(w.Contexts, free...)
		}
		waves = append(waves, w)
	}
	return waves, problems.Err()
}

// matching returns at least one context, or an error.
func matching(e steps.FleetEntry, known []string, isKnown map[string]bool) (found []string, err error) {
	if isKnown[e.Text] {
		return []string{e.Text}, nil
	}
	if !IsPattern(e) {
		return nil, fmt.Errorf("the kubeconfig has no context %q%s", e.Text, steps.Suggest(e.Text, known))
	}
	// A slash is a letter like any other here. The names of EKS clusters have one.
	flat := strings.NewReplacer("/", "\x00").Replace
	for _, name := range known {
		matches, err := path.Match(flat(e.Text), flat(name))
		if err != nil {
			return nil, fmt.Errorf("%q is no valid pattern", e.Text)
		}
		if matches {
			found = append(found, name)
		}
	}
	if found == nil {
		return nil, fmt.Errorf("%q matches no context of the kubeconfig", e.Text)
	}
	return found, nil
}
