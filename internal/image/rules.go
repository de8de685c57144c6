package image

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Rules correct what is found. The zero value has none.
type Rules struct {
	// Extra are listed in any case, and are found in their short forms and in Secrets too.
	Extra []Ref
	// Ignore matches what is neither listed nor moved.
	Ignore []Pattern
}

// With joins two sets of rules.
func (r Rules) With(more Rules) Rules {
	return Rules{Extra: slices.Concat(r.Extra, more.Extra), Ignore: slices.Concat(r.Ignore, more.Ignore)}
}

// Ignores reports whether a pattern matches an image.
func (r Rules) Ignores(ref Ref) bool {
	return slices.ContainsFunc(r.Ignore, func(p Pattern) bool { return p.form.MatchString(string(ref)) })
}

// Pattern matches images.
type Pattern struct{ form *regexp.Regexp }

// ParsePattern reads a reference in which * stands for any text. Without a tag, it matches every tag.
func ParsePattern(text string) (Pattern, error) {
	text = strings.TrimSpace(text)
	if text == "" || strings.ContainsAny(text, " \t,") {
		return Pattern{}, fmt.Errorf("%.120q is not one image or pattern, such as quay.io/team/*", text)
	}
	glob := strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*")
	form, err := regexp.Compile(`^(docker\.io/(library/)?)?` + glob + `($|[:@][^/]*$)`)
	return Pattern{form}, err
}
