package steps

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file parses YAML, and words its errors.

var yamlErrorLine = regexp.MustCompile(`(?s)yaml: (?:unmarshal errors:\s*)?line ([0-9]+): (.*)$`)

// quotesValue matches the part of a YAML error that repeats the document, which may be secret.
var quotesValue = regexp.MustCompile("(?s)(unknown anchor|invalid map key|cannot decode|unsupported map key|unsupported value).*")

// YAMLProblem places a YAML library's error in a file, given the lines above the text that was parsed.
func YAMLProblem(path string, linesAbove int, err error) *Problem {
	p := &Problem{Path: path, Line: linesAbove + 1, Text: strings.TrimPrefix(err.Error(), "yaml: ")}
	if m := yamlErrorLine.FindStringSubmatch(err.Error()); m != nil {
		line, _ := strconv.Atoi(m[1])
		p.Line, p.Text = linesAbove+line, m[2]
	}
	switch p.Text = quotesValue.ReplaceAllString(p.Text, "$1"); {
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
	return parseDocument(path, text)
}

func parseDocument(path string, text []byte) (*yaml.Node, error) {
	if at := pastedSpace.FindIndex(text); at != nil {
		return nil, &Problem{Path: path, Line: 1 + bytes.Count(text[:at[1]], []byte("\n")), Text: "has a no-break space, as from a web page, where YAML needs a plain one"}
	}
	switch documents, err := parseStream(text); {
	case err != nil:
		return nil, YAMLProblem(path, 0, err)
	case len(documents) > 1:
		return nil, &Problem{Path: path, Line: documents[1].Line, Text: "expected one YAML document, but a second begins here"}
	case len(documents) == 1:
		return documents[0], nil
	}
	return nil, nil
}

// parseStream parses a text's documents, and leaves out the empty ones. On error, it also returns those before the fault.
func parseStream(text []byte) (documents []*yaml.Node, err error) {
	for parser := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, err
		}
		if document.Content[0].Tag != "!!null" {
			documents = append(documents, document.Content[0])
		}
	}
}

// entryOf finds the value of a mapping's key, in any letter case. It is the zero node if there is none.
func entryOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if value := mapping.Content[i+1]; foldKey(mapping.Content[i].Value) == foldKey(key) {
			return cmp.Or(value.Alias, value)
		}
	}
	return new(yaml.Node)
}
