package steps

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file finds out which values a step uses.

// Facts is what placeholders can know only of one upgrade. The zero value knows nothing.
type Facts struct {
	Versions map[values.Fact]string
	// Abandoned replaces Versions in the steps that a rollback has borrowed.
	Abandoned map[values.Fact]string
	// Images says where images are moved to. AbandonedImages replaces it in the same steps.
	Images, AbandonedImages *image.Relocation
	// Outputs gathers those of the done steps before one.
	Outputs func(before ID) map[string]string
}

// Known is false where a step is only checked.
func (f Facts) Known() bool { return f.Versions != nil }

// ImagesOf says where a step's images are moved to.
func (f Facts) ImagesOf(step Step) *image.Relocation {
	if step.Of != "" {
		return f.AbandonedImages
	}
	return f.Images
}

// Scope is what a step's placeholders stand for.
func (r *Release) Scope(step Step, facts Facts) values.Scope {
	r = r.Home(step)
	scope := values.Scope{Values: r.values, Facts: map[values.Fact]string{values.Release: r.Name}}
	if step.Kind == Helm {
		scope.Values = r.chartValues
		scope.HasNulls = true
	}
	if step.Of != "" {
		facts.Versions = facts.Abandoned
	}
	maps.Copy(scope.Facts, facts.Versions)
	if facts.Known() {
		scope.Facts[values.Registry] = string(facts.ImagesOf(step).To())
	}
	if cluster := r.Cluster(); cluster != "" {
		scope.Facts[values.Cluster] = cluster
	}
	if facts.Outputs != nil && slices.ContainsFunc(step.mentions, mention.isOutput) {
		scope.Outputs = facts.Outputs(step.ID)
	}
	return scope
}

// Replaces reports whether the step has placeholders, or their escapes, that are to be replaced.
func (s Step) Replaces() bool { return s.replaces }

// UsesValues reports whether any values are part of its digest.
func (s Step) UsesValues() bool { return s.values.digest != "" }

// SameValues reports whether two readings of a step use the same values.
func (s Step) SameValues(other Step) bool { return s.values.digest == other.values.digest }

// place is a line of a file.
type place struct {
	path string
	line int
}

// mention is a placeholder in a step, with its value if the tree alone gives that.
type mention struct {
	values.Use
	place
	names bool // it is part of an object's name, an image reference or a chart's version
}

// scalarAt is a key or a scalar of a step.
type scalarAt struct {
	text string
	place
	isCEL, names bool
}

func (m mention) isOutput() bool { return m.Source == values.FromOutputs }

// DependsOnRun reports whether the step has a placeholder for something other than a value, which its digest may not cover.
func (s Step) DependsOnRun() bool {
	return slices.ContainsFunc(s.mentions, func(m mention) bool { return m.Source != values.FromValues })
}

// Uses lists a step's placeholders, with what they stand for in a scope. One that cannot be converted counts as unknown.
func (s Step) Uses(scope values.Scope) (uses values.Uses) {
	for _, m := range s.mentions {
		use, _ := scope.Look(m.Placeholder)
		uses = append(uses, use)
	}
	return uses
}

// CheckKnown reports the placeholders that a scope cannot replace. A step with any must not start.
func (s Step) CheckKnown(scope values.Scope) error {
	var problems Problems
	for _, m := range s.mentions {
		use, err := scope.Look(m.Placeholder)
		switch {
		case err != nil:
			problems.Addf(m.path, m.line, "%v", err)
		case use.Value != nil:
		case m.isOutput():
			problems.Addf(m.path, m.line, "%s is unknown, as no earlier step of the upgrade has that output%s", m.Text,
				Suggest(values.OutputKey(strings.Join(m.Path, ".")), slices.Sorted(maps.Keys(scope.Outputs))))
		case m.IsFact(values.Cluster):
			problems.Addf(m.path, m.line, "%s is unknown; give --cluster-name", m.Text)
		default:
			problems.Addf(m.path, m.line, "%s is unknown, as the record does not say how this version came to be applied", m.Text)
		}
	}
	return problems.Err()
}

// findPlaceholders checks and notes the placeholders of an action or a manifest step.
func (l *loader) findPlaceholders(r *Release, s *Step, sources []Source) {
	replaced := s.Kind != Manifest || l.settings.ReplacesInManifests()
	for _, source := range sources {
		if !values.Mentioned(source.Text) && (!source.Built || s.build.withPlaceholders == nil) {
			continue
		}
		roots := rootsOf(source, s.Kind)
		for _, scalar := range scalarsOf(source, roots, s.Kind) {
			switch {
			case !replaced:
				r.unreplaced = cmp.Or(r.unreplaced, scalar.place)
			case r.overflows():
				s.faulty = true
			case l.expand(r, s, scalar.place, r.values.Expansion(scalar.text)):
				l.notePlaceholders(r, s, source, scalar)
			}
		}
		if replaced {
			l.expandAliases(r, s, source, roots)
		}
	}
	var uses values.Uses
	for _, m := range s.mentions {
		uses = append(uses, m.Use)
	}
	s.values = r.setOf(uses)
}

func (l *loader) notePlaceholders(r *Release, s *Step, source Source, scalar scalarAt) {
	replacer := values.Replacer{Scope: r.Scope(*s, Facts{})}
	var err error
	if scalar.isCEL && s.Kind == Actions {
		_, err = replacer.Expression(scalar.text)
	} else {
		_, err = replacer.Scalar(scalar.text)
	}
	s.replaces = true
	locate := func(p values.Placeholder) place { return s.locate(source, scalar.place, scalar.text, p.Text) }
	for _, use := range replacer.Uses {
		s.mentions = append(s.mentions, mention{use, locate(use.Placeholder), scalar.names})
	}
	unset, isUnset := errors.AsType[*values.UnsetError](err)
	fault, isFault := errors.AsType[*values.Fault](err)
	switch {
	case err == nil || (isUnset && r.valuesUnread):
	case isUnset:
		l.problems.Add(r.unsetAt(locate(unset.Placeholder), "", unset.Placeholder))
	case isFault:
		at := locate(fault.Placeholder)
		l.problems.Addf(at.path, at.line, "%v", fault)
	default:
		l.problems.Addf(scalar.path, scalar.line, "%v", err)
	}
	s.faulty = s.faulty || err != nil
}

// setOf leaves the versions out: a target that moves runs apply/ again anyway, and must not disturb a done migration.
func (r *Release) setOf(uses values.Uses) valueSet {
	var fixed values.Uses
	given := false
	for _, use := range uses {
		if use.Source == values.FromValues || use.IsFact(values.Cluster) {
			fixed = append(fixed, use)
		}
		given = given || (use.Source == values.FromValues && r.values.At(use.Path...).Given())
	}
	return newValueSet([]byte(fixed.Fingerprint()), given)
}

func newValueSet(fingerprint []byte, given bool) valueSet {
	if len(fingerprint) == 0 {
		return valueSet{}
	}
	return valueSet{digestSources([]Source{{Text: fingerprint}}), given}
}

func (r *Release) unsetAt(at place, prefix string, p values.Placeholder) *Problem {
	return &Problem{Path: at.path, Line: at.line, Text: prefix + r.explainUnset(p), About: p.Text}
}

func (r *Release) explainUnset(p values.Placeholder) string {
	if len(r.valuesFiles) == 0 {
		return p.Text + ` is not set, as no file is named under "values" in step.yaml, or with --values`
	}
	known := 0
	for r.values.At(p.Path[:known+1]...) != nil {
		known++
	}
	hint := Suggest(p.Path[known], r.values.At(p.Path[:known]...).Keys())
	return fmt.Sprintf("%s is not set in %s%s", p.Text, strings.Join(r.valuesFiles, " or "), hint)
}

// locate finds the line of a placeholder within a scalar or, for a kustomization, in the files that it was built from.
func (s Step) locate(source Source, at place, scalar, placeholder string) place {
	if !source.Built {
		before, _, _ := strings.Cut(scalar, placeholder)
		return place{at.path, at.line + strings.Count(before, "\n")}
	}
	for _, path := range s.build.withPlaceholders {
		text, _ := os.ReadFile(path) // It was read a moment ago.
		if before, _, found := bytes.Cut(text, []byte(placeholder)); found {
			if relative, err := filepath.Rel(RealPath(s.Path), path); err == nil {
				path = filepath.Join(s.Path, relative)
			}
			return place{path, 1 + bytes.Count(before, []byte("\n"))}
		}
	}
	return place{path: at.path}
}

// rootsOf parses a source as its step's driver will. That reports the faults, so here a bad document is only left out.
func rootsOf(source Source, kind Kind) []*yaml.Node {
	if kind != Manifest {
		roots, _ := document.Parse(source.Text)
		return roots
	}
	var roots []*yaml.Node
	for _, manifest := range document.Split(source.Text, source.format()) {
		if root, err := manifest.Root(); err == nil && root != nil {
			roots = append(roots, root)
		}
	}
	return roots
}

// scalarsOf lists the keys and scalars of a source that have placeholders. Its comments do not count.
func scalarsOf(source Source, roots []*yaml.Node, kind Kind) (found []scalarAt) {
	for _, root := range roots {
		naming := namingNodes(root, kind)
		document.Walk(root, func(n *yaml.Node) {
			if n.Kind != yaml.ScalarNode || !values.Mentioned([]byte(n.Value)) {
				return
			}
			at := place{source.Path, n.Line}
			if n.Style&yaml.LiteralStyle != 0 {
				at.line++
			}
			isCEL := n == entryOf(root, "until") || n == entryOf(root, "failIf")
			found = append(found, scalarAt{text: n.Value, place: at, isCEL: isCEL, names: naming[n]})
		})
		if !source.Built || entryOf(root, "kind").Value != "Secret" {
			continue
		}
		// kustomize has encoded what its secretGenerator was given.
		for pair := range slices.Chunk(entryOf(root, "data").Content, 2) {
			if plain, err := base64.StdEncoding.DecodeString(pair[len(pair)-1].Value); err == nil && values.Mentioned(plain) {
				found = append(found, scalarAt{text: string(plain), place: place{path: source.Path}})
			}
		}
	}
	return found
}

// findScriptValues counts all values as used by a script that names their file, unless its "values" option says which.
func (l *loader) findScriptValues(r *Release, s *Step, line int) {
	s.scriptValues = s.Options.Values
	var fingerprint []byte
	size := 0
	for _, path := range s.Options.Values {
		value := r.values.At(path...)
		size += value.Size()
		if size > values.MaxSize {
			s.faulty = true
			l.problems.Addf(s.Path, line, `option "values": these pass %s`, values.Limit)
			return
		}
		if value == nil && path != nil && !r.valuesUnread {
			s.faulty = true
			l.problems.Add(r.unsetAt(place{s.Path, line}, `option "values": `, values.Placeholder{Text: strings.Join(path, "."), Path: path}))
		}
		fingerprint = append(fingerprint, value.JSON()...)
	}
	if s.Options.Values == nil && !r.values.Empty() {
		read, _ := findInputs(filepath.Dir(s.Path), s.Options.Inputs) // Digesting them reports any fault.
		namesFile := func(path string) bool {
			text, _ := ReadText(path, MaxManifestSize)
			return bytes.Contains(text, []byte(VarValuesFile))
		}
		inSettings := strings.Contains(fmt.Sprint(l.settings.Env, l.settings.Args[s.ID.Stage()]), VarValuesFile)
		paths := append(slices.Collect(maps.Values(read.files)), s.Path)
		if inSettings || slices.ContainsFunc(paths, namesFile) {
			fingerprint = r.ValuesJSON()
			s.scriptValues = [][]string{{}}
		}
	}
	given := slices.ContainsFunc(s.scriptValues, func(path []string) bool { return r.values.At(path...).Given() })
	s.values = newValueSet(fingerprint, given)
}

// checkUnreplaced refuses a placeholder that would reach the cluster as text, although there are values for it.
func (l *loader) checkUnreplaced(r *Release) {
	if r.unreplaced != (place{}) && len(r.valuesFiles) > 0 {
		l.problems.Addf(r.unreplaced.path, r.unreplaced.line, `this placeholder would be applied as text. To have it replaced, add "values: []" to step.yaml. `+
			`Then write $${ wherever you mean the text ${`)
	}
}

// MissingOutput is the first placeholder of an output that a scope does not have, or "".
func (s Step) MissingOutput(scope values.Scope) string {
	for _, m := range s.mentions {
		if use, _ := scope.Look(m.Placeholder); m.isOutput() && use.Value == nil {
			return m.Text
		}
	}
	return ""
}

// OutputKeys lists the outputs that the step's placeholders stand for.
func (s Step) OutputKeys() (keys []string) {
	for _, m := range s.mentions {
		if m.isOutput() {
			keys = append(keys, values.OutputKey(strings.Join(m.Path, ".")))
		}
	}
	return keys
}

// placeholderWarnings names the outputs that only a person could give, with resolve.
func (r *Release) placeholderWarnings() (warnings []string) {
	for _, s := range r.Steps {
		if s.Kind == Script {
			break
		}
		if i := slices.IndexFunc(s.mentions, mention.isOutput); i >= 0 && !s.Options.Verify && s.Kind != Off {
			warnings = append(warnings, fmt.Sprintf("%s: no script runs before it that could write %s", s.Path, s.mentions[i].Text))
		}
	}
	return warnings
}
