package document

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// This file gives YAML nodes the meaning that kubectl gives them, which is that of YAML 1.1.

// BooleanWord reads a scalar such as yes or off, which is true or false to kubectl and Helm, but text to the parser.
func BooleanWord(n *yaml.Node) (value, ok bool) {
	if n.Style != 0 && n.Tag != "!!bool" {
		return false, false
	}
	switch n.Value {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

// restoreBareTags makes text of a scalar such as "! 12". The parser drops that tag, but the node still begins where it stood.
func restoreBareTags(root *yaml.Node, text []byte) {
	if !bytes.Contains(text, []byte(" ! ")) {
		return
	}
	lines := bytes.Split(text, []byte("\n"))
	Walk(root, func(n *yaml.Node) {
		if n.Kind != yaml.ScalarNode || n.Style != 0 || n.Value == "" || n.Line > len(lines) {
			return
		}
		if line := bytes.Runes(lines[n.Line-1]); n.Column <= len(line) && line[n.Column-1] == '!' {
			n.Tag = "!!str"
			n.Style = yaml.TaggedStyle
		}
	})
}

// jsonValue converts a node, whose aliases are known to be within bounds, to what encoding/json writes.
func jsonValue(n *yaml.Node) (any, error) {
	switch n.Kind {
	case yaml.AliasNode:
		return jsonValue(n.Alias)
	case yaml.MappingNode:
		object := make(map[string]any, len(n.Content)/2)
		return object, setEntries(object, n)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, child := range n.Content {
			item, err := jsonValue(child)
			if err != nil {
				return nil, err
			}
			items[i] = item
		}
		return items, nil
	}
	value, err := scalarValue(n)
	if number, ok := value.(float64); ok && (math.IsInf(number, 0) || math.IsNaN(number)) {
		return nil, invalidYAML(n.Line, "JSON has no infinity and no NaN; put the value in quotes")
	}
	return value, err
}

func scalarValue(n *yaml.Node) (any, error) {
	if truth, ok := BooleanWord(n); ok {
		return truth, nil
	}
	if n.Tag == "!!str" || n.Tag == "!!timestamp" {
		return n.Value, nil
	}
	var value any
	if n.Decode(&value) != nil {
		return nil, invalidYAML(n.Line, "cannot decode a value as its tag says") // The library's message quotes it.
	}
	return value, nil
}

// setEntries puts a mapping's entries in an object. The later of two keys wins, even if it comes from a merge.
func setEntries(object map[string]any, mapping *yaml.Node) error {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Tag == "!!merge" {
			if err := merge(object, pair[1]); err != nil {
				return err
			}
			continue
		}
		key, err := jsonKey(pair[0])
		if err != nil {
			return err
		}
		value, err := jsonValue(pair[1])
		if err != nil {
			return err
		}
		object[key] = value
	}
	return nil
}

// merge takes the value of a << key. In a list of mappings, the earlier ones win.
func merge(object map[string]any, value *yaml.Node) error {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range slices.Backward(sources) {
		mapping := cmp.Or(source.Alias, source)
		if mapping.Kind != yaml.MappingNode {
			return invalidYAML(source.Line, "map merge requires map or sequence of maps as the value")
		}
		if err := setEntries(object, mapping); err != nil {
			return err
		}
	}
	return nil
}

// jsonKey spells a key by its meaning: on is "true", and 0x10 is "16".
func jsonKey(n *yaml.Node) (string, error) {
	scalar := cmp.Or(n.Alias, n)
	if scalar.Kind != yaml.ScalarNode {
		return "", invalidYAML(n.Line, "invalid map key")
	}
	value, err := scalarValue(scalar)
	if err != nil {
		return "", err
	}
	switch key := value.(type) {
	case string:
		return key, nil
	case bool:
		return strconv.FormatBool(key), nil
	case int:
		return strconv.Itoa(key), nil
	case int64:
		return strconv.FormatInt(key, 10), nil
	case float64:
		return floatKey(key), nil
	}
	return "", invalidYAML(n.Line, "unsupported map key")
}

// floatKey has 32 bits of precision, as in kubectl.
func floatKey(number float64) string {
	switch text := strconv.FormatFloat(number, 'g', -1, 32); text {
	case "+Inf":
		return ".inf"
	case "-Inf":
		return "-.inf"
	case "NaN":
		return ".nan"
	default:
		return text
	}
}
