package document

import (
	"encoding/json"
	"errors"
	"runtime"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
)

// Format is the syntax of a file of manifests.
type Format int

// The formats.
const (
	YAML Format = iota // documents, with --- between them
	JSON               // values, one after another
)

// Manifest is one document of a file of manifests. As in kubectl, each is read by itself: a fault in one does not hide
// the others, and they share no anchors. Its numbers, and those of its errors, are lines of the file.
type Manifest struct {
	// Line is the first that has content.
	Line int
	// SecondKind is the line of a second "kind" at the top level of a YAML document, or 0.
	SecondKind int

	format Format
	text   []byte
	above  int   // how many lines precede the text
	err    error // why the file could not be split from here on
}

// Converted is a manifest as JSON, or the reason why it cannot be.
type Converted struct {
	Manifest
	JSON []byte
	Err  error
}

// Convert turns each document of a file into JSON, with the meaning that kubectl gives it. Its own error is [ErrAliases].
func Convert(text []byte, format Format) ([]Converted, error) {
	manifests := Split(text, format)
	converted := make([]Converted, len(manifests))
	var budget aliasBudget
	// This is most of the time that a large bundle takes to read.
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i, m := range manifests {
		group.Go(func() error {
			data, err := m.toJSON(&budget)
			if errors.Is(err, ErrAliases) {
				return err
			}
			converted[i] = Converted{Manifest: m, JSON: data, Err: err}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return converted, nil
}

// Root parses the manifest. It returns nil for an empty one.
func (m Manifest) Root() (*yaml.Node, error) { return m.root(new(aliasBudget)) }

func (m Manifest) root(budget *aliasBudget) (*yaml.Node, error) {
	if m.err != nil {
		return nil, m.err
	}
	if m.format == JSON {
		return newJSONReader(m.text, m.above).node()
	}
	root, err := parseOne(m.text, budget)
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.Line += m.above
	}
	if root != nil {
		restoreBareTags(root, m.text)
		Walk(root, func(n *yaml.Node) { n.Line += m.above })
	}
	return root, err
}

func (m Manifest) toJSON(budget *aliasBudget) ([]byte, error) {
	if m.format == JSON {
		return m.text, m.err
	}
	root, err := m.root(budget)
	if err != nil {
		return nil, err
	}
	if root == nil {
		return []byte("null"), nil
	}
	value, err := jsonValue(root)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}
