package version

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"
)

const maxRangeLength = 256

var (
	nextBound = regexp.MustCompile(`^(>=|<=|==|!=|>|<|=)?\s*([^\s,<>=!]+)[\s,]*`)
	wideBound = regexp.MustCompile(`^[vV]?([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:\.[xX*]){0,2}$`)
)

type operator string

// precision is how much of a version a bound spells out. A bound covers all that it
// leaves open, so <=v1.2 admits v1.2.9.
type precision int

const (
	major precision = iota
	minor
	patch
)

type bound struct {
	op        operator
	version   Version
	precision precision
}

// Range is a set of versions, such as ">=v0.2 <v0.3", "v0.2" or "v0.2 || v0.4".
type Range struct {
	text         string
	alternatives [][]bound
}

// ParseRange reads a range. Bounds side by side must all hold; || separates alternatives.
func ParseRange(text string) (Range, error) {
	r := Range{text: strings.Join(strings.Fields(text), " ")}
	if len(r.text) > maxRangeLength {
		return Range{}, fmt.Errorf("a version range may have at most %d characters", maxRangeLength)
	}
	for alternative := range strings.SplitSeq(r.text, "||") {
		bounds, err := parseBounds(strings.TrimSpace(alternative))
		if err != nil {
			return Range{}, fmt.Errorf(`%q is not a version range such as v1.2 or ">=v1.2 <v2": %w`, r.text, err)
		}
		r.alternatives = append(r.alternatives, bounds)
	}
	return r, nil
}

func parseBounds(text string) ([]bound, error) {
	if text == "" {
		return nil, errors.New("a version is missing")
	}
	var bounds []bound
	exact := 0
	for text != "" {
		m := nextBound.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("cannot read %q", text)
		}
		text = text[len(m[0]):]
		b, err := parseBound(operator(m[1]), strings.Trim(m[2], `"'`))
		if err != nil {
			return nil, err
		}
		if b.op == "=" {
			exact++
		}
		bounds = append(bounds, b)
	}
	if exact > 1 {
		return nil, errors.New("no version is two versions at once; put || between alternatives")
	}
	return bounds, nil
}

func parseBound(op operator, text string) (bound, error) {
	if op == "" || op == "==" {
		op = "="
	}
	m := wideBound.FindStringSubmatch(text)
	if m == nil {
		v, err := Parse(text)
		return bound{op: op, version: v, precision: patch}, err
	}
	var release Release
	release.Major, _ = strconv.Atoi(m[1])
	release.Minor, _ = strconv.Atoi(m[2])
	b := bound{op: op, version: release.First(), precision: minor}
	if m[2] == "" {
		b.precision = major
	}
	return b, nil
}

// order compares v with the bound, as far as the bound is spelled out.
func (b bound) order(v Version) int {
	switch {
	case b.precision == major:
		return cmp.Compare(v.release.Major, b.version.release.Major)
	case b.precision == minor:
		return v.release.Compare(b.version.release)
	case b.version.hash == "":
		return semver.Compare(v.tag, b.version.tag)
	}
	return v.Compare(b.version)
}

func (b bound) admits(v Version) bool {
	order := b.order(v)
	switch b.op {
	case ">=":
		return order >= 0
	case ">":
		return order > 0
	case "<=":
		return order <= 0
	case "<":
		return order < 0
	case "!=":
		return order != 0
	}
	return order == 0
}

// IsZero reports whether no range was given.
func (r Range) IsZero() bool { return r.text == "" }

// Contains reports whether v is in the range.
func (r Range) Contains(v Version) bool {
	return slices.ContainsFunc(r.alternatives, func(bounds []bound) bool {
		return !slices.ContainsFunc(bounds, func(b bound) bool { return !b.admits(v) })
	})
}

// Ahead reports whether v, or a later version, can be in the range.
func (r Range) Ahead(v Version) bool {
	return slices.ContainsFunc(r.alternatives, func(bounds []bound) bool {
		return !slices.ContainsFunc(bounds, func(b bound) bool {
			return !b.admits(v) && (b.op == "<" || b.order(v) > 0)
		})
	})
}

func (r Range) String() string { return r.text }

// MarshalText implements [encoding.TextMarshaler].
func (r Range) MarshalText() ([]byte, error) { return []byte(r.text), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Range) UnmarshalText(text []byte) (err error) {
	*r = (Range{})
	if len(text) > 0 {
		*r, err = ParseRange(string(text))
	}
	return err
}

// Floors lists the versions at which the range's alternatives begin, where it names them.
func (r Range) Floors() []Version {
	var floors []Version
	for _, b := range slices.Concat(r.alternatives...) {
		if b.op == ">=" || b.op == "=" {
			floors = append(floors, b.version)
		}
	}
	return floors
}
