package steps

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strings"
	"unicode"

	goyaml "go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"
)

// This file splits a file of YAML or JSON into documents.

// Document is one document of a source, as JSON.
type Document struct {
	JSON []byte
	Line int // 0 in a source that was built
}

// Documents splits a source. With an error, which has a problem for each bad document, it still returns the others.
func (s Source) Documents() ([]Document, error) {
	var p splitter
	p.source(s)
	return p.documents, p.problems.Err()
}

type splitter struct {
	documents []Document
	problems  Problems
}

func (p *splitter) document(data []byte, line int) {
	p.documents = append(p.documents, Document{data, line})
}

func (p *splitter) source(source Source) {
	if (!source.Rendered && strings.HasSuffix(strings.ToLower(source.Path), ".json")) || beginsWithJSON(source.Text) {
		p.jsonStream(source)
	} else if err := CheckAliases(source.Text); err != nil {
		p.problems.Addf(source.Path, 0, "%v", err)
	} else {
		p.yamlStream(source)
	}
}

// beginsWithJSON recognises the output of jq in a .yaml file: one JSON value, and then another.
func beginsWithJSON(text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	var first, second json.RawMessage
	return decoder.Decode(&first) == nil && decoder.Decode(&second) == nil
}

// trailing finds text after a document's first node, which the YAML library would drop in silence.
// Only a node that is indented or in brackets can end before its document does.
func trailing(document []byte, firstLine []byte) error {
	if unicode.IsLetter(rune(firstLine[0])) {
		return nil
	}
	decoder := goyaml.NewDecoder(bytes.NewReader(document))
	var node goyaml.Node
	for {
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (p *splitter) jsonStream(source Source) {
	line, counted := 1, int64(0)
	lineAt := func(offset int64) int {
		if offset < counted {
			line, counted = 1, 0
		}
		line, counted = line+bytes.Count(source.Text[counted:offset], []byte("\n")), offset
		return line
	}
	for decoder := json.NewDecoder(bytes.NewReader(source.Text)); ; {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			offset := int64(len(source.Text))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				offset = min(offset, syntax.Offset)
			}
			p.problems.Addf(source.Path, lineAt(offset), "not valid JSON: %v", err)
			return
		}
		p.document(document, lineAt(decoder.InputOffset()-int64(len(document))))
	}
}

// yamlDocument is one document of a file. Its numbers are lines of that file.
type yamlDocument struct {
	text, firstLine []byte
	above           int // how many lines precede it
	first           int // the first with content
	secondKind      int // that of a second top-level kind, or 0

	asJSON []byte
	err    error
}

func (p *splitter) yamlStream(source Source) {
	documents := splitYAML(source.Text)
	// This is most of the time that a large bundle takes to read.
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i := range documents {
		group.Go(func() error {
			d := &documents[i]
			if d.asJSON, d.err = yaml.YAMLToJSON(d.text); d.err == nil {
				d.err = trailing(d.text, d.firstLine)
			}
			return nil
		})
	}
	_ = group.Wait()
	for _, d := range documents {
		// YAML would let the later keys win, and the earlier object vanish.
		if d.secondKind > 0 && !source.Rendered {
			p.problems.Addf(source.Path, d.secondKind, `a second "kind" in one document; is a "---" missing above it?`)
		}
		if source.Built {
			d.first = 0
		}
		if d.err != nil {
			p.problems.Add(YAMLProblem(source.Path, d.above, d.err))
		} else {
			p.document(d.asJSON, d.first)
		}
	}
}

// splitYAML finds the documents that have content.
func splitYAML(text []byte) (documents []yamlDocument) {
	var d yamlDocument
	number, kinds := 0, 0
	flush := func() {
		if d.first > 0 {
			documents = append(documents, d)
		}
	}
	for line := range bytes.Lines(text) {
		number++
		if isSeparator(line) {
			flush()
			d, kinds = yamlDocument{above: number - 1}, 0
			line = append([]byte("   "), line[3:]...)
		}
		if d.first == 0 && bytes.HasPrefix(line, []byte("%")) {
			line = []byte("\n") // A directive such as %YAML.
		}
		if content := bytes.TrimSpace(line); d.first == 0 && len(content) > 0 && content[0] != '#' {
			d.first, d.firstLine = number, line
		}
		if bytes.HasPrefix(line, []byte("kind:")) {
			if kinds++; kinds == 2 {
				d.secondKind = number
			}
		}
		d.text = append(d.text, line...)
	}
	flush()
	return documents
}

func isSeparator(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) && (len(line) == 3 || strings.ContainsRune(" \t\r\n", rune(line[3])))
}
