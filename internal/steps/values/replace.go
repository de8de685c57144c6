package values

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Scope is what placeholders stand for. An output or a fact that it lacks may yet come, but a value never will.
type Scope struct {
	Values  *Value
	Facts   map[Fact]string
	Outputs map[string]string // by [OutputKey]
	// HasNulls is set if a null is a value, and not the lack of one.
	HasNulls bool
}

// Use is a placeholder that was met. Its Value is nil if that is not known yet.
type Use struct {
	Placeholder
	Value *Value
}

// Uses are placeholders in the order in which they were met.
type Uses []Use

// Unknown is the first placeholder whose value is not known yet, or nil.
func (u Uses) Unknown() *Placeholder {
	if i := slices.IndexFunc(u, func(use Use) bool { return use.Value == nil }); i >= 0 {
		return &u[i].Placeholder
	}
	return nil
}

// Fingerprint is the same for two lists only if they give the same results. It holds the values, so it is only fit to be digested or compared.
// The nulls within a map are left out, as they are from the digests in stored records.
func (u Uses) Fingerprint() string {
	var lines []string
	listed := map[string]bool{}
	for _, use := range u {
		if use.Value != nil && !listed[use.Text] {
			listed[use.Text] = true
			lines = append(lines, use.Text+" "+strconv.Quote(use.Value.text)+string(Merge(nil, use.Value).JSON()))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// UnsetError is a value that no file sets.
type UnsetError struct{ Placeholder Placeholder }

func (e *UnsetError) Error() string { return e.Placeholder.Text + " is not set" }

// Look finds what a placeholder stands for.
func (s Scope) Look(p Placeholder) (Use, error) {
	use := Use{Placeholder: p}
	text := ""
	known := false
	switch p.Source {
	case FromValues:
		use.Value = s.find(p)
		if use.Value == nil {
			return use, &UnsetError{p}
		}
	case FromOutputs:
		text, known = s.Outputs[OutputKey(strings.Join(p.Path, "."))]
	case FromUpgrade:
		text, known = s.Facts[Fact(p.Path[0])]
	}
	if known {
		use.Value = Text(text)
	} else if use.Value == nil {
		return use, nil
	}
	var err error
	use.Value, err = p.convert(use.Value)
	return use, err
}

// Replacer replaces placeholders, and notes each. One whose value is not known yet stays as it is. What it puts in is never read again.
type Replacer struct {
	Scope
	Uses Uses
}

func (r *Replacer) use(text string) (Use, error) {
	p, err := parsePlaceholder(text)
	if err != nil {
		return Use{}, err
	}
	use, err := r.Look(p)
	if err == nil {
		r.Uses = append(r.Uses, use)
	}
	return use, err
}

func isWhole(text string) bool { return strings.HasPrefix(text, "${") && ours.FindString(text) == text }

// Scalar replaces the placeholders in a scalar. One that is just a placeholder takes the value's own type.
func (r *Replacer) Scalar(text string) (*Value, error) {
	if isWhole(text) {
		use, err := r.use(text)
		return cmp.Or(use.Value, Text(text)), err
	}
	replaced, err := r.text(text)
	return Text(replaced), err
}

func (r *Replacer) text(text string) (string, error) {
	return r.within(text, func(use Use, _ string) string {
		if use.Value == nil {
			return use.Text
		}
		return use.Value.text
	}, func(string) bool { return true })
}

// within replaces each placeholder with what write makes of it, given the result so far.
func (r *Replacer) within(text string, write func(use Use, before string) string, inText func(before string) bool) (string, error) {
	var out strings.Builder
	done := 0
	for _, at := range ours.FindAllStringIndex(text, -1) {
		out.WriteString(text[done:at[0]])
		match := text[at[0]:at[1]]
		done = at[1]
		if strings.HasPrefix(match, "$$") {
			out.WriteString(match[1:])
			continue
		}
		use, err := r.use(match)
		if err == nil && use.Value != nil && !use.Value.isScalar() && inText(out.String()) {
			err = &Fault{use.Placeholder, match + " is a list or a map, so it cannot stand within text"}
		}
		if err == nil && use.Value != nil && use.Value.tag == nullTag {
			err = &UnsetError{use.Placeholder}
		}
		if err != nil {
			return "", err
		}
		out.WriteString(write(use, out.String()))
		if use.IsFact(Registry) && use.Value != nil && use.Value.text == "" {
			skipped, host := withoutRegistry(text[done:])
			done += skipped
			out.WriteString(host)
		}
	}
	return out.String() + text[done:], nil
}

var afterRegistry = regexp.MustCompile(`^/(?:([a-z0-9.-]+\.[a-z0-9]+|localhost)-([0-9]+)(/|$))?`)

// withoutRegistry turns what follows ${upgrade.registry} into the image's own host. The slash goes, and a port gets its colon back.
func withoutRegistry(rest string) (skipped int, host string) {
	m := afterRegistry.FindStringSubmatch(rest)
	switch {
	case m == nil:
		return 0, ""
	case m[1] == "":
		return len(m[0]), ""
	}
	return len(m[0]), m[1] + ":" + m[2] + m[3]
}

// Object replaces the placeholders in the keys and scalars of a decoded JSON object, and returns a new one.
func (r *Replacer) Object(object map[string]any) (map[string]any, error) {
	replaced := make(map[string]any, len(object))
	for _, written := range slices.Sorted(maps.Keys(object)) {
		key, err := r.text(written)
		if _, twice := replaced[key]; twice && err == nil {
			err = errors.New("two of its keys are the same once their placeholders are replaced")
		}
		if err == nil {
			replaced[key], err = r.node(object[written])
		}
		if err != nil {
			return nil, err
		}
	}
	return replaced, nil
}

func (r *Replacer) node(node any) (any, error) {
	switch node := node.(type) {
	case map[string]any:
		return r.Object(node)
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			replaced, err := r.node(item)
			if err != nil {
				return nil, err
			}
			items[i] = replaced
		}
		return items, nil
	case string:
		if strings.Contains(node, "${") {
			value, err := r.Scalar(node)
			return value.Plain(), err
		}
	}
	return node, nil
}

const maxExpression = 1 << 20

var (
	// celQuoted matches strings and comments. Its group is the quote of a string that is not closed.
	celQuoted = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*|(?s:(["']).*)`)
	celEscape = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`, "\n", `\n`, "\r", `\r`)
)

// Expression replaces the placeholders in CEL. Each becomes a literal, or part of the string in which it stands, and never code.
// One whose value is not known yet becomes a dummy, so that the rest can be checked.
func (r *Replacer) Expression(text string) (string, error) {
	if r.Values.Expansion(text) > maxExpression {
		return "", errors.New("its placeholders expand past the limit of 1 MiB for an expression")
	}
	endsInString := func(before string) bool {
		return slices.ContainsFunc(celQuoted.FindAllStringSubmatch(before, -1), func(m []string) bool { return m[1] != "" })
	}
	return r.within(text, func(use Use, before string) string {
		inString := endsInString(before)
		switch {
		case use.Value == nil && inString:
			return ""
		case use.Value == nil:
			return "dyn(0)"
		case inString:
			return celEscape.Replace(use.Value.text)
		}
		return strings.TrimSpace(string(use.Value.JSON()))
	}, endsInString)
}
