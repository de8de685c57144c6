// Package version parses and orders versions, upgrade targets and version ranges.
package version

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"
)

const maxLength = 128

var (
	describeSuffix = regexp.MustCompile(`^(.+)-([0-9]{1,9})-g([0-9a-f]{4,}(?:-dirty)?)$`)
	leadingNumbers = regexp.MustCompile(`^v([0-9]{1,9})\.([0-9]{1,9})(?:\.([0-9]{1,9}))?([-+].*)?$`)
)

// Release is a minor version. One folder of the tree serves all its patches.
type Release struct{ Major, Minor int }

func (r Release) String() string { return fmt.Sprintf("v%d.%d", r.Major, r.Minor) }

// Compare orders releases, as [cmp.Compare] does numbers.
func (r Release) Compare(o Release) int {
	return cmp.Or(cmp.Compare(r.Major, o.Major), cmp.Compare(r.Minor, o.Minor))
}

// IsYear reports whether the major version is a year, as in 2025.01.
func (r Release) IsYear() bool { return r.Major >= 2000 && r.Major < 3000 }

// First is the release's patch 0.
func (r Release) First() Version { return Version{release: r, tag: r.String() + ".0"} }

// Version is a semantic version, or a commit past one as `git describe` names it.
// The zero value stands for no version.
type Version struct {
	release Release
	tag     string // canonical semver
	commits int
	hash    string
}

// Parse reads 1.1, v1.1, V1.1.2, v1.1.0-rc.1 and v1.1.0-5-gabc1234. Build metadata is dropped.
func Parse(text string) (Version, error) {
	bad := fmt.Errorf("%.60q is not a version such as v1.2 or v1.2.3", text)
	s := strings.TrimSpace(text)
	if len(s) > maxLength {
		return Version{}, bad
	}
	if strings.HasPrefix(s, "v") || strings.HasPrefix(s, "V") {
		s = s[1:]
	}
	s = "v" + s

	if !describeSuffix.MatchString(s) {
		s, _, _ = strings.Cut(s, "+") // Build metadata may follow the suffix, as well as precede it.
	}
	var v Version
	if m := describeSuffix.FindStringSubmatch(s); m != nil {
		s = m[1]
		v.hash = m[3]
		v.commits, _ = strconv.Atoi(m[2])
	}
	m := leadingNumbers.FindStringSubmatch(s)
	if m == nil {
		return Version{}, bad
	}
	// Numbers go through int so that calendar versions such as 24.04 are read too.
	v.release.Major, _ = strconv.Atoi(m[1])
	v.release.Minor, _ = strconv.Atoi(m[2])
	patch, _ := strconv.Atoi(m[3])
	v.tag = semver.Canonical(fmt.Sprintf("%s.%d%s", v.release, patch, m[4]))
	if v.tag == "" || len(v.String()) > maxLength {
		return Version{}, bad
	}
	return v, nil
}

// ParseKubernetes reads an API server's version. A suffix such as -eks-7f9249a names a
// vendor's build of that very release, not a prerelease.
func ParseKubernetes(text string) (Version, error) {
	if i := strings.IndexAny(text, "-+"); i >= 0 {
		text = text[:i]
	}
	return Parse(text)
}

// IsZero reports whether v stands for no version.
func (v Version) IsZero() bool { return v.tag == "" }

// Release is the minor version that v belongs to.
func (v Version) Release() Release { return v.release }

// Compare orders by semantic version, then by commits past the tag.
func (v Version) Compare(o Version) int {
	return cmp.Or(semver.Compare(v.tag, o.tag), cmp.Compare(v.commits, o.commits))
}

func (v Version) String() string {
	if v.hash == "" {
		return v.tag
	}
	return fmt.Sprintf("%s-%d-g%s", v.tag, v.commits, v.hash)
}

// MarshalText implements [encoding.TextMarshaler].
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v = (Version{})
	if len(text) > 0 {
		*v, err = Parse(string(text))
	}
	return err
}
