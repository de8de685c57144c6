package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// This file reads manifests in JSON, which has escapes that the YAML parser refuses, such as \/ and surrogate pairs.

type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	line    int   // at the offset below
	counted int64 // how much of the text is before that
}

func newJSONReader(text []byte, linesAbove int) *jsonReader {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return &jsonReader{decoder: decoder, text: text, line: linesAbove + 1}
}

// lineAt takes offsets in rising order.
func (r *jsonReader) lineAt(offset int64) int {
	if offset > r.counted {
		r.line += countLines(r.text[r.counted:offset])
		r.counted = offset
	}
	return r.line
}

func (r *jsonReader) fault(err error) *Error {
	offset := int64(len(r.text))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = min(offset, syntax.Offset)
	}
	return &Error{Line: r.lineAt(offset), Text: "not valid JSON: " + err.Error()}
}

// splitJSON ends at the first fault, as nothing tells where the next value begins.
func splitJSON(text []byte, linesAbove int) []Manifest {
	var manifests []Manifest
	r := newJSONReader(text, linesAbove)
	for {
		var value json.RawMessage
		err := r.decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return manifests
		}
		if err != nil {
			fault := r.fault(err)
			return append(manifests, Manifest{Line: fault.Line, format: JSON, err: fault})
		}
		line := r.lineAt(r.decoder.InputOffset() - int64(len(value)))
		manifests = append(manifests, Manifest{Line: line, format: JSON, text: value, above: line - 1})
	}
}

// node reads the next value.
func (r *jsonReader) node() (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, r.fault(err)
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.lineAt(r.decoder.InputOffset())}
	switch token := token.(type) {
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		return n, r.readContent(n)
	case string:
		n.Value = token
		n.Style = yaml.DoubleQuotedStyle
	case nil:
		n.Value = "null"
	default:
		n.Value = fmt.Sprint(token)
	}
	return n, nil
}

// readContent reads up to and including the closing bracket.
func (r *jsonReader) readContent(n *yaml.Node) error {
	for r.decoder.More() {
		child, err := r.node()
		if err != nil {
			return err
		}
		n.Content = append(n.Content, child)
	}
	if _, err := r.decoder.Token(); err != nil {
		return r.fault(err)
	}
	return nil
}
