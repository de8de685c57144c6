// Package values has a tree's values, and replaces the placeholders that name them. It does no I/O, and its errors never quote a value.
package values

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/document"
)

// Value is a scalar, a list or a map. It is never changed once made.
type Value struct {
	tag   tag
	text  string // a scalar as it was typed, so that 1.10 stays 1.10 within text
	plain any    // a scalar as JSON has it

	items   []*Value
	entries map[string]*Value

	given bool // some of it comes from the caller
}

// tag is a value's YAML type.
type tag string

const (
	nullTag  tag = "!!null"
	textTag  tag = "!!str"
	boolTag  tag = "!!bool"
	intTag   tag = "!!int"
	floatTag tag = "!!float"
	listTag  tag = "!!seq"
	mapTag   tag = "!!map"
)

// Text makes a value of text.
func Text(text string) *Value { return &Value{tag: textTag, text: text, plain: text} }

// FromYAML reads a parsed node, whose aliases are known to be within bounds.
func FromYAML(n *yaml.Node) (*Value, error) {
	return reader{anchored: map[*yaml.Node]*Value{}}.read(n)
}

// GivenFromYAML is [FromYAML] for values that come from the caller.
func GivenFromYAML(n *yaml.Node) (*Value, error) {
	return reader{anchored: map[*yaml.Node]*Value{}, given: true}.read(n)
}

// reader makes one value for an anchor and all its aliases, so that they take no memory.
type reader struct {
	anchored map[*yaml.Node]*Value
	given    bool
}

func (r reader) read(n *yaml.Node) (*Value, error) {
	n = cmp.Or(n.Alias, n)
	if v := r.anchored[n]; v != nil {
		return v, nil
	}
	v, err := r.convert(n)
	if err != nil {
		return nil, err
	}
	v.given = r.given
	if n.Anchor != "" {
		r.anchored[n] = v
	}
	return v, nil
}

func (r reader) convert(n *yaml.Node) (*Value, error) {
	switch {
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		return nil, &document.Error{Line: n.Line, Text: "has a YAML tag, which is not read; put a value that begins with ! in quotes"}
	case n.Kind == yaml.MappingNode:
		return r.readMap(n)
	case n.Kind == yaml.ScalarNode:
		return scalarFromYAML(n), nil
	}
	list := &Value{tag: listTag, items: make([]*Value, len(n.Content))}
	for i, item := range n.Content {
		var err error
		if list.items[i], err = r.read(item); err != nil {
			return nil, err
		}
	}
	return list, nil
}

var wholeNumber = regexp.MustCompile(`^[-+]?[0-9_]+$`)

// scalarFromYAML takes for text whatever a JSON number cannot hold, such as a date or an id of 30 digits.
func scalarFromYAML(n *yaml.Node) *Value {
	var whole int64
	var fraction float64
	var truth bool
	word, isWord := document.BooleanWord(n)
	t := tag(n.ShortTag())
	switch {
	case t == nullTag:
		return &Value{tag: t}
	case t == boolTag && n.Decode(&truth) == nil:
		return &Value{tag: t, text: n.Value, plain: truth}
	case t == textTag && isWord:
		return &Value{tag: boolTag, text: n.Value, plain: word}
	case t == intTag && n.Decode(&whole) == nil:
		return &Value{tag: t, text: n.Value, plain: whole}
	case t == floatTag && !wholeNumber.MatchString(n.Value) && n.Decode(&fraction) == nil && !math.IsInf(fraction, 0) && !math.IsNaN(fraction):
		return &Value{tag: t, text: n.Value, plain: fraction}
	}
	return Text(n.Value)
}

func (r reader) readMap(n *yaml.Node) (*Value, error) {
	m := &Value{tag: mapTag, entries: map[string]*Value{}}
	lines := map[string]int{}
	var merged []*Value
	for pair := range slices.Chunk(n.Content, 2) {
		key := cmp.Or(pair[0].Alias, pair[0])
		value, err := r.read(pair[1])
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode:
			return nil, &document.Error{Line: key.Line, Text: "has a key that is not text; put a value that begins with { in quotes"}
		case key.ShortTag() == "!!merge":
			merged = append(append(merged, value), value.items...)
		case lines[key.Value] != 0:
			return nil, &document.Error{Line: key.Line, Text: fmt.Sprintf("has a key that is already set on line %d", lines[key.Value])}
		default:
			m.entries[key.Value] = value
			lines[key.Value] = key.Line
		}
	}
	for _, other := range merged {
		for key, value := range other.entries {
			m.entries[key] = cmp.Or(m.entries[key], value)
		}
	}
	return m, nil
}

// IsMap reports whether the value has "key: value" entries.
func (v *Value) IsMap() bool { return v.tag == mapTag }

func (v *Value) isScalar() bool { return v.tag != mapTag && v.tag != listTag }

// Empty reports a map that has no entries. A nil value is one.
func (v *Value) Empty() bool { return v == nil || len(v.entries) == 0 }

// Merge puts one value over another, which may be nil. Maps are merged key by key, a null removes its key, and all else is replaced.
func Merge(base, over *Value) *Value {
	if !over.IsMap() {
		return over
	}
	merged := &Value{tag: mapTag, entries: map[string]*Value{}, given: base.Given() || over.given}
	if base != nil {
		maps.Copy(merged.entries, base.entries)
	}
	for key, value := range over.entries {
		merged.entries[key] = Merge(merged.entries[key], value)
		if value.tag == nullTag {
			delete(merged.entries, key)
		}
	}
	return merged
}

// At finds the value at a path of keys and list positions, or nil.
func (v *Value) At(path ...string) *Value {
	if v == nil || v.tag == nullTag {
		return nil
	} else if len(path) == 0 {
		return v
	}
	if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(v.items) {
		return v.items[i].At(path[1:]...)
	}
	return v.entries[path[0]].At(path[1:]...)
}

// Keys lists a map's keys in order. Anything else has none.
func (v *Value) Keys() []string {
	if v == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(v.entries))
}

// Plain is a fresh copy in the types of decoded JSON.
func (v *Value) Plain() any {
	switch v.tag {
	case mapTag:
		entries := make(map[string]any, len(v.entries))
		for key, value := range v.entries {
			entries[key] = value.Plain()
		}
		return entries
	case listTag:
		items := make([]any, len(v.items))
		for i, item := range v.items {
			items[i] = item.Plain()
		}
		return items
	default:
		return v.plain
	}
}

// JSON is the value with its keys in order. A nil value is an empty map.
func (v *Value) JSON() []byte {
	if v == nil {
		return []byte("{}\n")
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v.Plain()) // It holds only what JSON can.
	return text.Bytes()
}

// YAML is the value as a parsed node, all of which stands at one line.
func (v *Value) YAML(line int) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: string(v.tag), Value: v.text, Line: line}
	if v.tag == textTag {
		n.Style = yaml.DoubleQuotedStyle
	} else if _, isWord := document.BooleanWord(n); isWord {
		n.Tag = string(textTag) // As the parser has it.
	}
	for _, item := range v.items {
		n.Content = append(n.Content, item.YAML(line))
	}
	for _, key := range v.Keys() {
		n.Content = append(n.Content, Text(key).YAML(line), v.entries[key].YAML(line))
	}
	if !v.isScalar() {
		n.Kind = map[tag]yaml.Kind{mapTag: yaml.MappingNode, listTag: yaml.SequenceNode}[v.tag]
	}
	return n
}
