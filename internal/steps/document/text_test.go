package document_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/step-upgrade/step/internal/steps/document"
)

func TestBytesBecomeText(t *testing.T) {
	for name, c := range map[string]struct{ data, text, lines string }{
		"plain":          {"é\n", "é\n", "é\n"},
		"empty":          {"", "", ""},
		"UTF-8 mark":     {"\xef\xbb\xbfa\n", "a\n", "a\n"},
		"UTF-16LE":       {"\xff\xfe\xe9\x00\r\x00\n\x00", "é\r\n", "é\n"},
		"UTF-16BE":       {"\xfe\xff\x00\xe9\x00\n", "é\n", "é\n"},
		"line endings":   {"a\r\nb\rc\r\r\nd\r", "a\r\nb\rc\r\r\nd\r", "a\nb\nc\n\nd\n"},
		"not UTF-8":      {"\x00\xe9\xff", "\x00\xe9\xff", "\x00\xe9\xff"},
		"a mark further": {"a\ufeffb", "a\ufeffb", "a\ufeffb"},
	} {
		t.Run(name, func(t *testing.T) {
			text, err := document.Text([]byte(c.data))
			if err != nil || string(text) != c.text {
				t.Errorf("Text gives %q, %v; want %q", text, err, c.text)
			}
			lines, err := io.ReadAll(document.NewReader(iotest.OneByteReader(strings.NewReader(c.data))))
			if err != nil || string(lines) != c.lines {
				t.Errorf("NewReader gives %q, %v; want %q", lines, err, c.lines)
			}
		})
	}
}
