package steps

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A shape reads one part of a settings file and describes it as JSON Schema, so that the
// two cannot differ. Values are read as they were typed: 1.10 stays 1.10.
type shape struct {
	read   func(d *decoder, n *yaml.Node)
	schema *Schema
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
	Not         *Schema            `json:"not,omitempty"`
}

type decoder struct {
	path     string
	problems *Problems
}

func (d *decoder) read(s shape, n *yaml.Node) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Tag != "!!null" {
		s.read(d, n)
	}
}

func (s shape) about(description string) shape {
	s.schema.Description = description
	return s
}

// first has a shape call begin before it reads a value that is given.
func (s shape) first(begin func()) shape {
	return shape{schema: s.schema, read: func(d *decoder, n *yaml.Node) { begin(); s.read(d, n) }}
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

func foldKey(key string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(strings.TrimSpace(key)))
}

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

var yamlErrorLine = regexp.MustCompile(`(?s)yaml: (?:unmarshal errors:\s*)?line ([0-9]+): (.*)$`)

// YAMLProblem places a YAML library's error in a file, given the lines above the text that was parsed.
func YAMLProblem(path string, linesAbove int, err error) *Problem {
	p := &Problem{Path: path, Line: linesAbove + 1, Text: strings.TrimPrefix(err.Error(), "yaml: ")}
	if m := yamlErrorLine.FindStringSubmatch(err.Error()); m != nil {
		line, _ := strconv.Atoi(m[1])
		p.Line, p.Text = linesAbove+line, m[2]
	}
	switch {
	case strings.Contains(p.Text, "cannot start any token"), strings.Contains(p.Text, "tab character"):
		p.Text += " (indent with spaces, and quote a value that begins with a sign)"
	case strings.Contains(p.Text, "expected comment or line break"), strings.Contains(p.Text, "alphabetic or numeric"):
		p.Text += ` (quote a value that begins with > or *, as in ">=v1.2")`
	}
	p.Text = "not valid YAML: " + p.Text
	return p
}

var pastedSpace = regexp.MustCompile(`(?m)^ *([\w-]+:|-)?\x{a0}`)

// readDocument parses a settings file. It returns nil for an empty one.
func readDocument(path string) (*yaml.Node, error) {
	text, err := ReadText(path, MaxSettingsSize)
	if err != nil {
		return nil, err
	}
	if at := pastedSpace.FindIndex(text); at != nil {
		return nil, &Problem{Path: path, Line: 1 + bytes.Count(text[:at[1]], []byte("\n")), Text: "has a no-break space, as from a web page, where YAML needs a plain one"}
	}
	var root *yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, YAMLProblem(path, 0, err)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, &Problem{Path: path, Line: document.Line, Text: "expected one YAML document, but a second begins here"}
		default:
			root = document.Content[0]
		}
	}
}

func decodeFile(path string, s shape, problems *Problems) {
	root, err := readDocument(path)
	problems.Add(err)
	if root != nil {
		(&decoder{path: path, problems: problems}).read(s, root)
	}
}

// Schemas returns the JSON Schemas of step.yaml and release.yaml, by file name.
func Schemas() map[string]*Schema {
	schemas := map[string]*Schema{
		"step.schema.json":    object(new(Settings).fields(nil)).about("Settings of an upgrade tree.").schema,
		"release.schema.json": new(Release).shape().about("Settings of one release.").schema,
	}
	for _, s := range schemas {
		s.Dialect = "http://json-schema.org/draft-07/schema#"
	}
	return schemas
}
