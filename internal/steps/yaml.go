package steps

import (
	"cmp"
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/document"
)

// problemIn places an error of package document in a file.
func problemIn(path string, err error) *Problem {
	problem := &Problem{Path: path, Text: err.Error()}
	if fault, ok := errors.AsType[*document.Error](err); ok {
		problem.Line = fault.Line
	}
	return problem
}

// readDocument parses a settings file. It returns nil for an empty one.
func readDocument(path string) (*yaml.Node, error) {
	text, err := ReadText(path, MaxSettingsSize)
	if err != nil {
		return nil, err
	}
	root, err := document.ParseOne(text)
	if err != nil {
		return nil, problemIn(path, err)
	}
	return root, nil
}

// entryOf finds the value of a mapping's key, in any letter case. It is the zero node if there is none.
func entryOf(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return new(yaml.Node)
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if foldKey(pair[0].Value) == foldKey(key) {
			return cmp.Or(pair[1].Alias, pair[1])
		}
	}
	return new(yaml.Node)
}
