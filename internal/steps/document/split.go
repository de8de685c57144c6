package document

import (
	"bytes"
	"strings"
)

// Split finds the documents of a file of manifests that have content, without parsing any YAML.
func Split(text []byte, format Format) []Manifest {
	if format == JSON {
		return splitJSON(text, 0)
	}
	var s yamlSplitter
	for line := range bytes.Lines(text) {
		s.add(line)
	}
	s.endDocument()
	return s.manifests
}

type yamlSplitter struct {
	manifests []Manifest
	lines     int

	// These describe the current document.
	current     Manifest
	kinds       int
	first, last byte // of its content so far
}

func (s *yamlSplitter) add(line []byte) {
	if isMarker(line) {
		s.endDocument()
		line = append([]byte("   "), line[3:]...)
	}
	s.lines++
	if s.isDirective(line) {
		line = []byte("\n")
	}
	s.noteContent(line)
	if bytes.HasPrefix(line, []byte("kind:")) {
		s.kinds++
		if s.kinds == 2 {
			s.current.SecondKind = s.lines
		}
	}
	s.current.text = append(s.current.text, line...)
}

func (s *yamlSplitter) noteContent(line []byte) {
	content := bytes.TrimSpace(line)
	if len(content) == 0 || content[0] == '#' {
		return
	}
	if s.current.Line == 0 {
		s.current.Line = s.lines
		s.first = content[0]
	}
	// jq writes no marker between its values. Within YAML's brackets, a comma would have to stand here.
	if opens(s.first) && closes(s.last) && (opens(line[0]) || string(content) == "null") {
		s.current.format = JSON
	}
	s.last = content[len(content)-1]
}

func (s *yamlSplitter) endDocument() {
	switch {
	case s.current.format == JSON:
		s.manifests = append(s.manifests, splitJSON(s.current.text, s.current.above)...)
	case s.current.Line > 0:
		s.manifests = append(s.manifests, s.current)
	}
	*s = yamlSplitter{manifests: s.manifests, lines: s.lines, current: Manifest{above: s.lines}}
}

// isDirective finds a line such as %YAML 1.2, which the parser would refuse for its version.
func (s *yamlSplitter) isDirective(line []byte) bool {
	if s.current.Line == 0 {
		return bytes.HasPrefix(line, []byte("%"))
	}
	return bytes.HasPrefix(line, []byte("%YAML ")) || bytes.HasPrefix(line, []byte("%TAG "))
}

func isMarker(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return false
	}
	return len(line) == 3 || strings.ContainsRune(" \t\r\n", rune(line[3]))
}

func opens(b byte) bool  { return b == '{' || b == '[' }
func closes(b byte) bool { return b == '}' || b == ']' }
