package steps

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file tells the values that may be shown from those that have to be masked.

// UsedValue is a text or a number among the values, as one step uses it.
type UsedValue struct {
	values.Leaf
	Placeholder string
	// Public is set if the settings say so, or if a step has it in an object's name, an image reference or a chart's version.
	Public bool
	// InChart is set if it goes to a chart, which may put it anywhere.
	InChart bool
}

// UsedValues lists, by the paths of the steps, the values that they use. For a script it has only those that the caller gave.
func (r *Release) UsedValues() map[string][]UsedValue {
	inNames := map[string]bool{}
	inCharts := pathSet{}
	for _, s := range r.Steps {
		for _, m := range s.mentions {
			if m.Source == values.FromValues {
				path := strings.Join(m.Path, ".")
				inNames[path] = inNames[path] || m.names
				inCharts[path] = inCharts[path] || s.Kind == Helm
			}
		}
	}
	all := map[string][]UsedValue{}
	for _, s := range r.Steps {
		for _, p := range s.valuePlaceholders() {
			for leaf := range r.Home(s).values.Leaves(p.Path) {
				if s.Kind == Script && !leaf.Given {
					continue
				}
				all[s.Path] = append(all[s.Path], UsedValue{
					Leaf:        leaf,
					Placeholder: placeholderOf(leaf, p),
					Public:      inNames[leaf.Path] || r.Home(s).settings.public.covers(leaf.Path),
					InChart:     inCharts.covers(leaf.Path),
				})
			}
		}
	}
	return all
}

// pathSet has dotted paths of values, each with all that is below it.
type pathSet map[string]bool

func (set pathSet) covers(path string) bool {
	for i, c := range path {
		if c == '.' && set[path[:i]] {
			return true
		}
	}
	return set[path]
}

// valuePlaceholders lists the placeholders of values that a step has, each once. Those of a script have only their paths.
func (s Step) valuePlaceholders() (list []values.Placeholder) {
	for _, path := range s.scriptValues {
		list = append(list, values.Placeholder{Path: path})
	}
	listed := map[string]bool{}
	for _, m := range s.mentions {
		if m.Source == values.FromValues && !listed[m.Text] {
			listed[m.Text] = true
			list = append(list, m.Placeholder)
		}
	}
	return list
}

func placeholderOf(leaf values.Leaf, p values.Placeholder) string {
	if p.Text != "" && leaf.Path == strings.Join(p.Path, ".") {
		return p.Text
	}
	return "${values." + leaf.Path + "}"
}

func (s *Settings) publicPath() shape {
	return scalar(func(text string) error {
		path, valid := values.ParsePath(strings.TrimSpace(text))
		if !valid {
			return errors.New("expected the path of a value, such as web.host")
		}
		if s.public == nil {
			s.public = pathSet{}
		}
		s.public[strings.Join(path, ".")] = true
		return nil
	})
}

var (
	imageKey = regexp.MustCompile(`(?i)image(_?name)?$`)
	// notInImage matches what a URL, a command or a file has, and no image reference.
	notInImage = regexp.MustCompile(`://|[\s=?]`)
)

// HoldsImage reports whether an entry of an object is an image reference.
func HoldsImage(key, text string) bool {
	return imageKey.MatchString(key) && !notInImage.MatchString(text)
}

// namingNodes finds the scalars of a document that are an object's name, an image reference or a chart's version.
func namingNodes(root *yaml.Node, kind Kind) map[*yaml.Node]bool {
	found := map[*yaml.Node]bool{}
	add := func(n *yaml.Node, keys ...string) {
		for _, key := range keys {
			found[entryOf(n, key)] = true
		}
	}
	if kind != Manifest && isAction(root) {
		add(root, "release", "namespace", "version", "crd")
		objects := entryOf(root, "objects")
		for _, choice := range append([]*yaml.Node{objects}, objects.Content...) {
			add(choice, "name", "namespace")
		}
	}
	document.Walk(root, func(n *yaml.Node) {
		if n.Kind != yaml.MappingNode {
			return
		}
		if entryOf(n, "kind").Kind != 0 {
			add(entryOf(n, "metadata"), "name", "namespace")
		}
		for pair := range slices.Chunk(n.Content, 2) {
			if HoldsImage(pair[0].Value, pair[1].Value) {
				found[pair[1]] = true
			}
		}
	})
	return found
}
