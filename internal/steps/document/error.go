package document

import (
	"bytes"
	"regexp"
	"sort"
	"strings"
)

// Error is a fault in a text.
type Error struct {
	Line int // 0 when the whole text is meant
	Text string
}

func (e *Error) Error() string { return e.Text }

func invalidYAML(line int, why string) *Error {
	return &Error{Line: line, Text: "not valid YAML: " + why}
}

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (line [0-9]+: )?`)
	// anchorName may be a password that begins with *.
	anchorName = regexp.MustCompile(`(?s)(unknown anchor).*`)
)

// syntaxError words the error that the parser gave for a text.
func syntaxError(text []byte, err error) *Error {
	why := libraryPrefix.ReplaceAllString(err.Error(), "")
	why = anchorName.ReplaceAllString(why, "$1")
	switch {
	case strings.Contains(why, "cannot start any token"), strings.Contains(why, "tab character"):
		why += " (indent with spaces, and quote a value that begins with a sign)"
	case strings.Contains(why, "expected comment or line break"), strings.Contains(why, "alphabetic or numeric"):
		why += ` (quote a value that begins with > or *, as in ">=v1.2")`
	}
	return invalidYAML(faultLine(text, err), why)
}

// faultLine finds the first line by which a text has a fault. The parser's own message
// names the line at which the enclosing block begins, which may be thousands of lines above.
func faultLine(text []byte, fault error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, err := decode(text[:ends[i]])
		return err != nil && err.Error() == fault.Error()
	})
}
