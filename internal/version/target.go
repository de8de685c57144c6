package version

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var commitHash = regexp.MustCompile(`^[0-9a-fA-F]{7,}$`)

// Target is what an upgrade moves to: a version and, off a tag, the revision of its source.
type Target struct {
	Version  Version `json:"version"`
	Revision string  `json:"revision,omitempty"`
}

// CheckRevision reports whether text can name a revision.
func CheckRevision(text string) error {
	unfit := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) || r == unicode.ReplacementChar }
	if len(text) > maxLength || strings.HasPrefix(text, "-") || strings.ContainsFunc(text, unfit) {
		return fmt.Errorf("%.60q is not a revision: give a commit hash or another name of at most 128 characters, without spaces", text)
	}
	return nil
}

func (t Target) String() string {
	if t.Revision == "" {
		return t.Version.String()
	}
	return fmt.Sprintf("%s (revision %s)", t.Version, t.Revision)
}

// Names reports whether asking for t asks for recorded. A request without a revision
// names the version at whatever revision it has.
func (t Target) Names(recorded Target) bool {
	return t.Version.Compare(recorded.Version) == 0 && (t.revision() == "" || t.Is(recorded))
}

// Is reports whether both are the same revision of the same version. An abbreviated
// commit hash is the same as the full one.
func (t Target) Is(o Target) bool {
	if t.Version.Compare(o.Version) != 0 {
		return false
	}
	a, b := t.revision(), o.revision()
	if commitHash.MatchString(a) && commitHash.MatchString(b) {
		n := min(len(a), len(b))
		return strings.EqualFold(a[:n], b[:n])
	}
	return a == b
}

func (t Target) revision() string { return cmp.Or(t.Revision, t.Version.hash) }
