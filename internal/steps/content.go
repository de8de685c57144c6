package steps

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Digest identifies content, whatever its byte order mark and line endings. It is the first
// 64 bits of a SHA-256: it notices edits, and is short because every checkpoint carries all of them.
type Digest string

func sum(h hash.Hash) Digest { return Digest(hex.EncodeToString(h.Sum(nil)[:8])) }

// DigestFile digests a file of any size.
func DigestFile(path string) (Digest, error) {
	f, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return DigestText(f)
}

// DigestText digests a stream, as [DigestFile] does a file.
func DigestText(r io.Reader) (Digest, error) {
	h := sha256.New()
	if _, err := io.Copy(h, plainText(r)); err != nil {
		return "", err
	}
	return sum(h), nil
}

// ReadText reads a file of at most limit bytes as UTF-8 with LF line endings and no byte order mark.
func ReadText(path string, limit int64) ([]byte, error) {
	f, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, &Problem{Path: path, Text: fmt.Sprintf("is larger than the limit of %d MiB", limit>>20)}
	}
	return io.ReadAll(plainText(f))
}

// openRegular refuses pipes and devices, on which a read could block forever.
func openRegular(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &Problem{Path: path, Text: "is not a regular file"}
	}
	return os.Open(path)
}

func plainText(r io.Reader) io.Reader {
	return transform.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), lineFeeds{})
}

// lineFeeds turns CRLF, and a lone CR, into LF.
type lineFeeds struct{ transform.NopResetter }

func (lineFeeds) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for ; read < len(src); written, read = written+1, read+1 {
		b := src[read]
		switch {
		case written == len(dst):
			return written, read, transform.ErrShortDst
		case b != '\r':
		case read+1 == len(src) && !atEOF:
			return written, read, transform.ErrShortSrc
		default:
			if b = '\n'; read+1 < len(src) && src[read+1] == '\n' {
				read++
			}
		}
		dst[written] = b
	}
	return written, read, nil
}
