package document

import (
	"bytes"
	"errors"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
)

// What aliases may add to one file.
const (
	maxAliasedBytes = 32 << 20
	tooMuch         = maxAliasedBytes + 1
	nodeSize        = 32 // what a node counts for, beside its text
)

// ErrAliases is YAML that would fill the memory of whoever expands it.
var ErrAliases = errors.New("its YAML aliases expand to more than the limit of 1,000,000 values or 32 MiB")

// CheckAliases guards a file that another library is about to read, and which need not be YAML at all.
func CheckAliases(data []byte) error {
	var meter aliasMeter
	meter.measureText(data)
	if meter.added > maxAliasedBytes {
		return ErrAliases
	}
	return nil
}

func mayHaveAliases(text []byte) bool {
	return bytes.Contains(text, []byte("&")) && bytes.Contains(text, []byte("*"))
}

// aliasBudget is shared by the documents of one file, which may be read at the same time.
type aliasBudget struct{ spent atomic.Int64 }

func (b *aliasBudget) spend(roots []*yaml.Node) error {
	var meter aliasMeter
	for _, root := range roots {
		meter.measure(root, "")
	}
	if b.spent.Add(int64(meter.added)) > maxAliasedBytes {
		return ErrAliases
	}
	return nil
}

// aliasMeter measures what aliases stand for, without expanding them.
type aliasMeter struct {
	sizes map[*yaml.Node]int // of anchored nodes, expanded
	added int
}

func (m *aliasMeter) measureText(text []byte) {
	if !mayHaveAliases(text) {
		return
	}
	roots, _ := decode(text) // Whoever expands the text stops at the same fault.
	for _, root := range roots {
		m.measure(root, "")
	}
}

// measure gives the expanded size of a node, which is the value of a key or an item in it.
func (m *aliasMeter) measure(n *yaml.Node, key string) int {
	if n.Kind == yaml.AliasNode {
		size, measured := m.sizes[n.Alias]
		if !measured {
			size = tooMuch // It lies within its own anchor.
		}
		m.added = min(m.added+size, tooMuch)
		return size
	}
	if holdsYAML(key) {
		m.measureText([]byte(n.Value))
	}
	size := nodeSize + len(n.Value)
	for i, child := range n.Content {
		childKey := key
		if n.Kind == yaml.MappingNode {
			childKey = ""
			if i%2 == 1 {
				childKey = n.Content[i-1].Value
			}
		}
		size = min(size+m.measure(child, childKey), tooMuch)
	}
	if n.Anchor != "" {
		if m.sizes == nil {
			m.sizes = map[*yaml.Node]int{}
		}
		m.sizes[n] = size
	}
	return size
}

// holdsYAML reports the keys under which a kustomization has YAML as text.
func holdsYAML(key string) bool {
	return strings.HasPrefix(key, "patch") || key == "transformers" || key == "generators" || key == "validators"
}
