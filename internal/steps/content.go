package steps

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"

	"github.com/step-upgrade/step/internal/steps/document"
)

// Digest identifies content, whatever its byte order mark and line endings. It is the first
// 64 bits of a SHA-256: it notices edits, and is short because every checkpoint carries all of them.
type Digest string

func sum(h hash.Hash) Digest { return Digest(hex.EncodeToString(h.Sum(nil)[:8])) }

// DigestOf digests a short text as it stands.
func DigestOf(text string) Digest { return digestSources([]Source{{Text: []byte(text)}}) }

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
	if _, err := io.Copy(h, document.NewReader(r)); err != nil {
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
	return io.ReadAll(document.NewReader(f))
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
