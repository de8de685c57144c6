// Package document turns the bytes of a user's file into text, and that text into YAML nodes or JSON.
// Its errors never quote the text, which may be secret.
package document

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 leaves bytes that have no byte order mark as they are, so that the digest of a binary file covers all of it.
func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Text turns bytes into UTF-8 with no byte order mark. Line endings stay as they are.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(toUTF8(), data)
	return text, err
}

// NewReader reads a file as [Text] does, and ends each line with LF.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(transform.NewReader(r, toUTF8()), lineFeeds{})
}

// lineFeeds turns CRLF, and a lone CR, into LF.
type lineFeeds struct{ transform.NopResetter }

func (lineFeeds) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if written == len(dst) {
			return written, read, transform.ErrShortDst
		}
		b := src[read]
		if b == '\r' {
			last := read+1 == len(src)
			if last && !atEOF {
				return written, read, transform.ErrShortSrc
			}
			if !last && src[read+1] == '\n' {
				read++
			}
			b = '\n'
		}
		dst[written] = b
		written++
		read++
	}
	return written, read, nil
}
