package document

import (
	"bytes"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const nullTag = "!!null"

// Parse reads the documents of a YAML text, and leaves out the empty ones. An alias may name an anchor of an earlier
// document. On error, it also returns the documents before the fault, whose aliases are not safe to expand.
func Parse(text []byte) ([]*yaml.Node, error) { return parse(text, new(aliasBudget)) }

var pastedSpace = regexp.MustCompile(`(?m)^ *([\w-]+:|-)?\x{a0}`)

// ParseOne reads a file of settings or values, which has one document. It returns nil for an empty one.
func ParseOne(text []byte) (*yaml.Node, error) {
	if at := pastedSpace.FindIndex(text); at != nil {
		line := 1 + countLines(text[:at[1]])
		return nil, &Error{Line: line, Text: "has a no-break space, as from a web page, where YAML needs a plain one"}
	}
	return parseOne(text, new(aliasBudget))
}

func parseOne(text []byte, budget *aliasBudget) (*yaml.Node, error) {
	roots, err := parse(text, budget)
	if err != nil || len(roots) == 0 {
		return nil, err
	}
	if len(roots) > 1 {
		return nil, &Error{Line: roots[1].Line, Text: "expected one YAML document, but a second begins here"}
	}
	return roots[0], nil
}

func parse(text []byte, budget *aliasBudget) ([]*yaml.Node, error) {
	roots, err := decode(text)
	if err != nil {
		return roots, syntaxError(text, err)
	}
	if mayHaveAliases(text) {
		return roots, budget.spend(roots)
	}
	return roots, nil
}

// decode is the one call of the YAML parser.
func decode(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return roots, err
		}
		if root := document.Content[0]; root.Tag != nullTag {
			roots = append(roots, root)
		}
	}
}

// Walk visits a node and all below it, in the order of the text. It does not follow aliases.
func Walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		Walk(child, visit)
	}
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
