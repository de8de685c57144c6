package image

import (
	"regexp"
	"slices"
	"strings"
)

// This file finds images within any text. It leaves out what only looks like one: a URL, a taint, a comment, or a part of a template.

const (
	hostForm    = `(?:(?:(?:[a-z0-9][a-z0-9-]*\.)+[a-z]{2,}|localhost|[0-9]+(?:\.[0-9]+){3})(?::[0-9]+)?|[a-z][a-z0-9-]*:[0-9]+)`
	partForm    = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
	tagForm     = `:\w(?:[\w.-]*\w)?`
	digestForm  = `@sha(?:256|512):[0-9a-f]{64,128}`
	versionForm = `(?:` + tagForm + `(?:` + digestForm + `)?|` + digestForm + `)`
	// escape is matched by itself, so that its letter is not taken for the start of a host.
	escape = `\\[nrt]|`
)

// The first group of each is the reference.
var (
	fullForm  = regexp.MustCompile(escape + `(` + hostForm + `(?:/` + partForm + `)+` + versionForm + `)`)
	shortForm = regexp.MustCompile(escape + `(` + partForm + `(?:/` + partForm + `)*` + versionForm + `)`)
	// imageLine is for a pod template that is kept as text.
	imageLine = regexp.MustCompile(`^[\s-]*"?image"?:\s*["']?([\w./:@-]+)["']?,?\s*$`)
)

var (
	joinedBefore = regexp.MustCompile(`[\w./@$}%)-]$`)
	partedBefore = regexp.MustCompile(`(\\[nrt]|:-)$`)
	joinedAfter  = regexp.MustCompile(`^([.-]*[/@${%*<]|:\S|-)`)
	taint        = regexp.MustCompile(`:(NoSchedule|PreferNoSchedule|NoExecute)$`)
)

func (w *walker) text(text string) string {
	if !strings.Contains(text, ":") {
		return text
	}
	hasPod := !w.onlyExtra && (strings.Contains(text, "containers:") || strings.Contains(text, `"containers"`))
	var out strings.Builder
	for line := range strings.Lines(text) {
		done := 0
		for _, m := range w.matches(line, hasPod) {
			if m.start >= done {
				out.WriteString(line[done:m.start] + w.use(line[m.start:m.end], m.ref, false))
				done = m.end
			}
		}
		out.WriteString(line[done:])
	}
	return out.String()
}

type match struct {
	start, end int
	ref        Ref
}

// matches lists the references of a line, in order. They may overlap.
func (w *walker) matches(line string, inPod bool) (found []match) {
	if !strings.Contains(line, ":") || strings.HasPrefix(strings.TrimSpace(line), "#") {
		return nil
	}
	add := func(form *regexp.Regexp, counts func(Ref) bool) {
		for _, at := range form.FindAllStringSubmatchIndex(line, -1) {
			m := match{start: at[2], end: at[3]}
			if m.start < 0 || !standsAlone(line, m) {
				continue
			}
			var err error
			m.ref, err = Parse(line[m.start:m.end])
			if err == nil && (slices.Contains(w.Extra, m.ref) || counts(m.ref)) {
				found = append(found, m)
			}
		}
	}
	if inPod {
		add(imageLine, func(ref Ref) bool { return ref.Repository() != "docker.io/library/auto" }) // Istio's injector replaces that.
	}
	if strings.Contains(line, "/") {
		add(fullForm, func(ref Ref) bool { return !w.onlyExtra && !isLabel(ref) })
	}
	if len(w.Extra) > 0 {
		add(shortForm, func(Ref) bool { return false })
	}
	slices.SortStableFunc(found, func(a, b match) int { return a.start - b.start })
	return found
}

func standsAlone(line string, m match) bool {
	const near = 4
	before := line[max(0, m.start-near):m.start]
	after := line[m.end:min(len(line), m.end+near)]
	return (!joinedBefore.MatchString(before) || partedBefore.MatchString(before)) && !joinedAfter.MatchString(after)
}

func isLabel(ref Ref) bool {
	return strings.HasSuffix("."+ref.Host(), ".kubernetes.io") || taint.MatchString(string(ref))
}
