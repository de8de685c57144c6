package steps

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/steps/values"
)

// This file finds the values of a cluster that nothing uses. Such a one is most often misspelt, and a default then stands in its place.

// UnusedValues warns of each value in the cluster's own files that none of the releases uses.
func UnusedValues(releases []*Release) (warnings []string) {
	var used [][]string
	files := map[string]*values.Value{}
	for _, r := range releases {
		used = append(used, r.usedPaths()...)
		for _, file := range r.clusterValues {
			files[file.Path] = file.Values
		}
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		for _, unused := range unusedBelow(files[path], nil, used) {
			warnings = append(warnings, fmt.Sprintf("%s: nothing uses the value %s", path, unused))
		}
	}
	return warnings
}

// usedPaths lists the values that a release uses, each with all that is below it. Steps that are turned off count too.
func (r *Release) usedPaths() (paths [][]string) {
	uses := slices.Clone(r.windowUses)
	for _, s := range slices.Concat(r.Steps, r.Downs().Steps) {
		paths = append(paths, s.scriptValues...)
		for _, m := range s.mentions {
			uses = append(uses, m.Use)
		}
		if s.Options.If != nil {
			for _, read := range s.Options.If.Reads {
				paths = append(paths, read.Path)
			}
		}
	}
	for _, use := range uses {
		if use.Source == values.FromValues {
			paths = append(paths, use.Path)
		}
	}
	for _, hook := range r.settings.Hooks {
		text, _ := ReadText(hook, MaxManifestSize) // The check of the hooks reports any fault.
		if bytes.Contains(text, []byte(VarValuesFile)) {
			paths = append(paths, nil)
		}
	}
	return paths
}

// unusedBelow describes the topmost values that no path leads to. The paths are what is left of them, at a value.
func unusedBelow(value *values.Value, at []string, used [][]string) (unused []string) {
	below := map[string][][]string{}
	for _, path := range used {
		if len(path) == 0 {
			return nil
		}
		below[path[0]] = append(below[path[0]], path[1:])
	}
	for _, key := range value.Keys() {
		path := append(slices.Clip(at), key)
		if below[key] != nil {
			unused = append(unused, unusedBelow(value.At(key), path, below[key])...)
			continue
		}
		text := strings.Join(path, ".")
		for _, known := range slices.Sorted(maps.Keys(below)) {
			if IsTypo(key, known) {
				text += fmt.Sprintf("; a step uses %s", strings.Join(append(slices.Clip(at), known), "."))
				break
			}
		}
		unused = append(unused, text)
	}
	return unused
}
