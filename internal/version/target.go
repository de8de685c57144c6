package version

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

var commitHash = regexp.MustCompile(`^[0-9a-fA-F]{7,}$`)

// Target is what an upgrade moves to: a version and, off a tag, the revision of its source.
type Target struct {
	Version  Version `json:"version"`
	Revision string  `json:"revision,omitempty"`
	// Build is the version's build metadata, such as "dist.2". It counts as a revision.
	Build string `json:"build,omitempty"`
	// Extra keeps, in a record, the fields that only a later version of step knows.
	Extra *jsontext.Value `json:",embed"`
}

var buildMetadata = regexp.MustCompile(`^[0-9A-Za-z._-]*$`)

// ParseTarget is [Parse], but keeps the build metadata.
func ParseTarget(text string) (Target, error) {
	v, err := Parse(text)
	_, build, _ := strings.Cut(strings.TrimSpace(text), "+")
	if m := describeSuffix.FindStringSubmatch(build); m != nil {
		build = m[1]
	}
	if err == nil && !buildMetadata.MatchString(build) {
		err = fmt.Errorf("%.60q has build metadata with other signs than letters, digits, '.', '_' and '-'", text)
	}
	if err != nil {
		return Target{}, err
	}
	return Target{Version: v, Build: build}, nil
}

// Name is the version with its build metadata, as [ParseTarget] reads it.
func (t Target) Name() string {
	if t.Build == "" {
		return t.Version.String()
	}
	return t.Version.String() + "+" + t.Build
}

// AtRevision is the target at the given revision.
func (t Target) AtRevision(revision string) Target {
	t.Revision = revision
	return t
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
		return t.Name()
	}
	return fmt.Sprintf("%s (revision %s)", t.Name(), t.Revision)
}

// Names reports whether asking for t asks for recorded. A request without a revision names the version
// at whatever revision it has. Build metadata counts only if both have it, as older records do not.
func (t Target) Names(recorded Target) bool {
	return t.Version.Compare(recorded.Version) == 0 && (t.revision() == "" || t.sameRevision(recorded)) &&
		(t.Build == "" || recorded.Build == "" || t.Build == recorded.Build)
}

// Is reports whether both are the same build and revision of the same version.
func (t Target) Is(o Target) bool {
	return t.Version.Compare(o.Version) == 0 && t.Build == o.Build && t.sameRevision(o)
}

// sameRevision takes an abbreviated commit hash for the full one.
func (t Target) sameRevision(o Target) bool {
	a := t.revision()
	b := o.revision()
	if commitHash.MatchString(a) && commitHash.MatchString(b) {
		n := min(len(a), len(b))
		return strings.EqualFold(a[:n], b[:n])
	}
	return a == b
}

func (t Target) revision() string { return cmp.Or(t.Revision, t.Version.hash) }
