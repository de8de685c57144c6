package pack

import (
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/oci"
)

// Location is where a package lies: in a file, or in a registry.
type Location struct {
	// Path is empty for one in a registry, and Ref for any other.
	Path string
	Ref  image.Ref
	// Digest is the one that the package must have, if that was said.
	Digest digest.Digest
}

// ParseLocation reads FILE or oci://HOST/PATH:TAG. Either may end in @DIGEST.
func ParseLocation(text string) (at Location, err error) {
	text = strings.TrimSpace(text)
	if before, pinned, found := strings.Cut(text, "@sha256:"); found {
		text = before
		if at.Digest, err = ParseDigest(pinned); err != nil {
			return at, err
		}
	}
	name, inRegistry := strings.CutPrefix(text, checkpoint.RegistryPrefix)
	switch {
	case inRegistry && strings.Contains(name, "@"):
		return at, errors.New("a package is named without a login; log in with docker login or helm registry login")
	case inRegistry:
		if at.Ref, err = image.Parse(name); err != nil {
			return at, fmt.Errorf("%.120q is not a package such as oci://registry.example.com/shop:v1.2", text)
		}
	case strings.Contains(text, "://"):
		return at, errors.New("a package is a file, or oci://HOST/PATH:TAG; download it first")
	default:
		at.Path = text
	}
	return at, nil
}

// ParseDigest reads a package's digest, with or without its "sha256:".
func ParseDigest(text string) (digest.Digest, error) {
	d := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:"))
	if d.Validate() != nil {
		return "", fmt.Errorf("%.80q is not a whole digest, which is sha256: and 64 hexadecimal digits", text)
	}
	return d, nil
}

// Names reports whether a text is meant to name a package, and not a tree.
func Names(text string) bool {
	return strings.HasPrefix(text, checkpoint.RegistryPrefix) || strings.Contains(text, "@sha256:") || oci.IsLayout(text)
}

// IsZero reports that no package is named.
func (at Location) IsZero() bool { return at == Location{} }

func (at Location) String() string {
	text := at.Path
	if at.Ref != "" {
		text = checkpoint.RegistryPrefix + string(at.Ref)
	}
	if at.Digest != "" {
		text += "@" + string(at.Digest)
	}
	return text
}

// source is the place without its tag, as it is kept in the history.
func (at Location) source() string {
	if at.Ref != "" {
		return checkpoint.RegistryPrefix + at.Ref.Repository()
	}
	return checkout.Absolute(at.Path)
}
