package steps

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/values"
)

// A shape reads one part of a settings file and describes it as JSON Schema, so that the
// two cannot differ. Values are read as they were typed: 1.10 stays 1.10.
type shape struct {
	read   func(d *decoder, n *yaml.Node)
	schema *Schema
	// verbatim is set for a shape that replaces the placeholders in its own text.
	verbatim bool
}

// Schema is the part of JSON Schema that describes the settings files.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Additional  *Schema            `json:"additionalProperties,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	OneOf       []*Schema          `json:"oneOf,omitempty"`
	Const       string             `json:"const,omitempty"`
	Not         *Schema            `json:"not,omitempty"`
}

type decoder struct {
	path     string
	problems *Problems
	replacer *values.Replacer // nil where placeholders are not replaced
}

func (d *decoder) read(s shape, n *yaml.Node) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if d.replacer != nil && n.Kind == yaml.ScalarNode && !s.verbatim && values.Mentioned([]byte(n.Value)) {
		d.readReplaced(s, n)
	} else if n.Tag != "!!null" {
		s.read(d, n)
	}
}

// readReplaced reads what a scalar's placeholders stand for, unless that is not known yet. Placeholders within that are only text.
func (d *decoder) readReplaced(s shape, n *yaml.Node) {
	known := d.unknowns()
	if value, err := d.replacer.Scalar(n.Value); err != nil {
		d.problems.Addf(d.path, n.Line, "%v", err)
	} else if d.unknowns() == known {
		s.read(&decoder{path: d.path, problems: d.problems}, value.YAML(n.Line))
	}
}

// unknowns counts the placeholders so far whose values are not known yet.
func (d *decoder) unknowns() (count int) {
	if d.replacer == nil {
		return 0
	}
	for _, use := range d.replacer.Uses {
		if use.Value == nil {
			count++
		}
	}
	return count
}

// nonEmpty refuses a list or a map that has no entry.
func (s shape) nonEmpty() shape {
	return shape{schema: s.schema, read: func(d *decoder, n *yaml.Node) {
		s.read(d, n)
		if n.Kind != yaml.ScalarNode && !slices.ContainsFunc(n.Content, func(entry *yaml.Node) bool { return entry.Tag != "!!null" }) {
			d.problems.Addf(d.path, n.Line, "needs at least one entry")
		}
	}}
}

// oneOf reads one of some words, in any letter case, and calls its function if it has one.
func oneOf(words map[string]func()) shape {
	return scalar(func(value string) error {
		chosen, known := words[strings.ToLower(strings.TrimSpace(value))]
		if !known {
			return fmt.Errorf("expected %s", strings.Join(slices.Sorted(maps.Keys(words)), " or "))
		}
		if chosen != nil {
			chosen()
		}
		return nil
	})
}

func boolean(field *bool) shape {
	return oneOf(map[string]func(){"true": func() { *field = true }, "false": nil})
}

func (s shape) about(description string) shape {
	s.schema.Description = description
	return s
}

// first has a shape call begin before it reads a value that is given.
func (s shape) first(begin func()) shape {
	return shape{schema: s.schema, read: func(d *decoder, n *yaml.Node) {
		begin()
		s.read(d, n)
	}}
}

func scalar(set func(text string) error) shape {
	return shape{schema: &Schema{Type: []string{"string", "number", "boolean"}}, read: func(d *decoder, n *yaml.Node) {
		if n.Kind != yaml.ScalarNode {
			d.problems.Addf(d.path, n.Line, "expected a single value")
		} else if err := set(n.Value); err != nil {
			d.problems.Addf(d.path, n.Line, "%v", err)
		}
	}}
}

// list reads each entry with a fresh item. A lone value counts as a list of one.
func list(item func() shape) shape {
	items := item().schema
	types := []string{"array"}
	if items.Properties == nil {
		types = append(types, items.Type...)
	}
	return shape{schema: &Schema{Type: types, Items: items}, read: func(d *decoder, n *yaml.Node) {
		entries := n.Content
		if n.Kind != yaml.SequenceNode {
			entries = []*yaml.Node{n}
		}
		for _, entry := range entries {
			d.read(item(), entry)
		}
	}}
}

// pairs visits a mapping's entries, and reports two keys that fold to the same one.
func (d *decoder) pairs(n *yaml.Node, fold func(string) string, visit func(key, value *yaml.Node)) {
	if n.Kind != yaml.MappingNode {
		d.problems.Addf(d.path, n.Line, `expected "key: value" entries`)
		return
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if line, twice := lines[fold(key.Value)]; twice {
			d.problems.Addf(d.path, key.Line, "key %.60q is already set on line %d", key.Value, line)
			continue
		}
		lines[fold(key.Value)] = key.Line
		visit(key, pair[1])
	}
}

// dictionary reads entries whose keys the user chooses.
func dictionary(fold func(string) string, entry func(key string) shape) shape {
	return shape{schema: &Schema{Type: []string{"object"}, Additional: entry("").schema}, read: func(d *decoder, n *yaml.Node) {
		d.pairs(n, fold, func(key, value *yaml.Node) {
			if value.Tag == "!!null" {
				value = &yaml.Node{Kind: yaml.ScalarNode, Line: key.Line}
			}
			d.read(entry(fold(key.Value)), value)
		})
	}}
}

var keySigns = strings.NewReplacer("-", "", "_", "")

func foldKey(key string) string { return keySigns.Replace(strings.ToLower(strings.TrimSpace(key))) }

// object reads fixed keys, in any letter case.
func object(fields map[string]shape, required ...string) shape {
	names := slices.Sorted(maps.Keys(fields))
	schema := &Schema{Type: []string{"object"}, Properties: map[string]*Schema{}, Required: required, Additional: &Schema{Not: &Schema{}}}
	for name, field := range fields {
		schema.Properties[name] = field.schema
	}
	return shape{schema: schema, read: func(d *decoder, n *yaml.Node) {
		given := map[string]bool{}
		d.pairs(n, foldKey, func(key, value *yaml.Node) {
			i := slices.IndexFunc(names, func(name string) bool { return foldKey(name) == foldKey(key.Value) })
			if i < 0 {
				d.problems.Addf(d.path, key.Line, "unknown key %.60q%s", key.Value, Suggest(key.Value, names))
				return
			}
			given[names[i]] = value.Tag != "!!null"
			d.read(fields[names[i]], value)
		})
		for _, name := range required {
			if !given[name] && n.Kind == yaml.MappingNode {
				d.problems.Addf(d.path, n.Line, "key %q is missing", name)
			}
		}
	}}
}

func decodeFile(path string, s shape, problems *Problems) {
	root, err := readDocument(path)
	problems.Add(err)
	if root != nil {
		(&decoder{path: path, problems: problems}).read(s, root)
	}
}

// Schemas returns the JSON Schemas of step.yaml, release.yaml, fleet.yaml and actions, by file name.
func Schemas() map[string]*Schema {
	schemas := map[string]*Schema{
		"step.schema.json":    object(new(Settings).fields()).about("Settings of an upgrade tree.").schema,
		"release.schema.json": new(Release).shape().about("Settings of one release.").schema,
		"fleet.schema.json":   new(Fleet).shape().about("The waves in which a fleet is upgraded.").schema,
	}
	actions := &Schema{Description: "One built-in action."}
	readers := actionReaders("")
	for _, kind := range slices.Sorted(maps.Keys(readers)) {
		_, fields := readers[kind]()
		one := fields.schema
		one.Properties["apiVersion"] = &Schema{Const: ActionVersion}
		one.Properties["kind"] = &Schema{Const: kind}
		one.Required = append(one.Required, "apiVersion", "kind")
		actions.OneOf = append(actions.OneOf, one)
	}
	schemas["action.schema.json"] = actions
	for _, s := range schemas {
		s.Dialect = "http://json-schema.org/draft-07/schema#"
	}
	return schemas
}
