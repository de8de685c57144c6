package steps

import (
	"bytes"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// What aliases may add to one YAML text.
const (
	maxAliasedBytes = 32 << 20
	nodeSize        = 32 // what a node counts for, beside its text
)

// ErrAliases is YAML that would fill the memory of whoever expands it.
var ErrAliases = errors.New("its YAML aliases expand to more than the limit of 1,000,000 values or 32 MiB")

// CheckAliases measures what a text's aliases stand for, without expanding them. Text that is no YAML passes.
func CheckAliases(text []byte) error {
	if !bytes.Contains(text, []byte("&")) || !bytes.Contains(text, []byte("*")) {
		return nil
	}
	m := aliasMeter{sizes: map[*yaml.Node]int{}}
	if m.measureText(text); m.added > maxAliasedBytes {
		return ErrAliases
	}
	return nil
}

type aliasMeter struct {
	sizes map[*yaml.Node]int // of anchored nodes, expanded
	added int
}

func (m *aliasMeter) measureText(text []byte) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return
		}
		m.measure(&document, "")
	}
}

func (m *aliasMeter) measure(n *yaml.Node, key string) int {
	const tooMuch = maxAliasedBytes + 1
	if n.Kind == yaml.AliasNode {
		size, measured := m.sizes[n.Alias]
		if !measured {
			size = tooMuch // It lies within its own anchor.
		}
		m.added = min(m.added+size, tooMuch)
		return size
	}
	// A kustomization has YAML inside these, as text.
	if (strings.HasPrefix(key, "patch") || key == "transformers" || key == "generators" || key == "validators") && strings.Contains(n.Value, "&") && strings.Contains(n.Value, "*") {
		m.measureText([]byte(n.Value))
	}
	size := nodeSize + len(n.Value)
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode {
			if key = ""; i%2 == 1 {
				key = n.Content[i-1].Value
			}
		}
		size = min(size+m.measure(child, key), tooMuch)
	}
	if n.Anchor != "" {
		m.sizes[n] = size
	}
	return size
}
