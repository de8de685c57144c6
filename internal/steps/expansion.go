package steps

import (
	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file measures what a release's placeholders would put in, before any of them is replaced.

// expand counts values that a step takes in at a place, and reports whether the release still has room for them.
func (l *loader) expand(r *Release, s *Step, at place, size int) bool {
	hadRoom := !r.overflows()
	r.expanded += size
	if hadRoom && r.overflows() {
		l.problems.Addf(at.path, at.line, "here the values that the release's steps take in pass %s", values.Limit)
	}
	s.faulty = s.faulty || r.overflows()
	return !r.overflows()
}

func (r *Release) overflows() bool { return r.expanded > values.MaxSize }

// expandAliases counts the placeholders below an anchor again for each of its aliases.
func (l *loader) expandAliases(r *Release, s *Step, source Source, roots []*yaml.Node) {
	known := aliasExpansions{}
	for _, root := range roots {
		document.Walk(root, func(n *yaml.Node) {
			if n.Kind == yaml.AliasNode && !r.overflows() {
				l.expand(r, s, place{source.Path, n.Line}, known.of(n, r.values))
			}
		})
	}
}

// aliasExpansions remembers what the placeholders below each node put in.
type aliasExpansions map[*yaml.Node]int

func (known aliasExpansions) of(n *yaml.Node, all *values.Value) int {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if size, measured := known[n]; measured {
		return size
	}
	known[n] = 0 // An alias within its own anchor is reported where the document is read.
	size := all.Expansion(n.Value)
	for _, child := range n.Content {
		if size <= values.MaxSize {
			size += known.of(child, all)
		}
	}
	known[n] = size
	return size
}
