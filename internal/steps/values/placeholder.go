package values

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Source is where a placeholder takes its value from.
type Source string

// The sources.
const (
	FromValues  Source = "values"
	FromOutputs Source = "outputs"
	FromUpgrade Source = "upgrade"
)

// Fact is something that ${upgrade.…} can name.
type Fact string

// The facts.
const (
	From    Fact = "from"
	To      Fact = "to"
	Release Fact = "release"
	Cluster Fact = "cluster"
	// Registry is empty if images stay where they are.
	Registry Fact = "registry"
)

type conversion string

const (
	asText   conversion = "text"
	asNumber conversion = "number"
)

// Placeholder is one ${…} of ours.
type Placeholder struct {
	Text   string // as it was written
	Source Source
	Path   []string
	as     conversion
}

// IsFact reports whether the placeholder names that fact.
func (p Placeholder) IsFact(fact Fact) bool {
	return p.Source == FromUpgrade && Fact(p.Path[0]) == fact
}

var (
	// ours matches whatever begins like a placeholder of ours, or like its escape.
	ours = regexp.MustCompile(`\$\$\{(?:values|outputs|upgrade)\.|\$\{(?:values|outputs|upgrade)\.[^}\n]*\}?`)
	form = regexp.MustCompile(`^\$\{(\w+)\.([^:]*)(?::(text|number))?\}$`)
	// pathForm has keys with dots between them, and list positions as .0 or [0].
	pathForm = regexp.MustCompile(`^[\pL\pN_/-]+(\.[\pL\pN_/-]+|\[[0-9]+\])*$`)
)

// Mentioned reports whether text may have a placeholder of ours.
func Mentioned(text []byte) bool { return bytes.Contains(text, []byte("${")) && ours.Match(text) }

// ParsePath reads a path such as db.hosts[0].
func ParsePath(text string) ([]string, bool) {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(".[]", r) }), pathForm.MatchString(text)
}

func parsePlaceholder(text string) (Placeholder, error) {
	p := Placeholder{Text: text}
	valid := false
	if m := form.FindStringSubmatch(text); m != nil {
		p.Source = Source(m[1])
		p.as = conversion(m[3])
		p.Path, valid = ParsePath(m[2])
	}
	switch {
	case !valid:
		// What follows the name may be anything, even a password as a default.
		return p, &Fault{
			p,
			fmt.Sprintf("%s… is not of the form ${values.a.b}, with at most :text or :number after it; write $${ for a literal ${", beginning.FindString(text)),
		}
	case p.Source == FromUpgrade && (len(p.Path) > 1 || !slices.Contains([]Fact{From, To, Release, Cluster, Registry}, Fact(p.Path[0]))):
		return p, &Fault{p, text + " is unknown; an upgrade has from, to, release, cluster and registry"}
	}
	return p, nil
}

var beginning = regexp.MustCompile(`^\$\{[\w.-]*`)

// Fault is a placeholder that cannot be replaced.
type Fault struct {
	Placeholder Placeholder
	Text        string
}

func (f *Fault) Error() string { return f.Text }

// OutputKey is the form in which an output's key is stored, and follows STEP_OUT_.
func OutputKey(key string) string {
	return strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(key))
}

var decimal = regexp.MustCompile(`^[-+]?[0-9]+(\.[0-9]+)?$`)

// convert applies the placeholder's :text or :number.
func (p Placeholder) convert(v *Value) (*Value, error) {
	text := strings.TrimSpace(v.text)
	switch {
	case p.as == "" || (p.as == asNumber && (v.tag == intTag || v.tag == floatTag)):
		return v, nil
	case !v.isScalar():
		return nil, &Fault{p, p.Text + " is a list or a map, which cannot be converted"}
	case p.as == asText:
		return Text(v.text), nil
	}
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return &Value{tag: intTag, text: strconv.FormatInt(whole, 10), plain: whole}, nil
	}
	if fraction, err := strconv.ParseFloat(text, 64); err == nil && decimal.MatchString(text) && strings.Contains(text, ".") {
		return &Value{tag: floatTag, text: text, plain: fraction}, nil
	}
	return nil, &Fault{p, p.Text + " is not a number"}
}
