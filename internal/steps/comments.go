package steps

import (
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/steps/document"
)

// This file finds the options in a file's comments. Whatever looks like an option is honoured or
// reported: ignoring a "once" would be dangerous.

var (
	optionLine      = regexp.MustCompile(`(?i)^\s*(?:#+|//)\s*step\s*:\s*([^\s=:]*)\s*[=:]?\s*(.*)$`)
	trailingComment = regexp.MustCompile(`(^|\s)#(\s.*)?$`)
	// lookalike is an option with a slip: another comment sign, code before it, or its prefix misspelt.
	lookalike = regexp.MustCompile(`(?i)(?:(?:^|\s)(?:#+!?|//+|/\*+|<!--)|^(?:--\s|;+|\*+))\s*[@+]?(?:step\.upgrade|steps?|setp|stpe)\s*([\s:：=/;.-])[\s:：=-]*([a-z][a-z_-]*)\s*[=:]?\s*(.*?)\s*(?:\*/|-->)?$`)

	variableOfIf = regexp.MustCompile(`\b(values|upgrade|outputs)(\.[\w?]|\[)`)
	hereDocument = regexp.MustCompile(`(?:^|[^<])<<-?\s*['"\\]?([A-Za-z_][\w.-]*)`)
	blockScalar  = regexp.MustCompile(`(?:^|[:-]\s+)[|>][-+0-9]*\s*(?:#.*)?$`)

	oddSpaces = strings.NewReplacer("\u00a0", " ", "\u200b", "", "\ufeff", "")
)

// optionReader reads the option lines of one file.
type optionReader struct {
	path     string
	kind     Kind
	problems *Problems
	setters  map[string]func(string) error
	set      map[string]int // the line of each option that was set
}

// parseOptions reads the option lines of one file over o, and returns the line of each that it set.
func parseOptions(path string, r io.Reader, kind Kind, o *Options, problems *Problems) map[string]int {
	reader := optionReader{path: path, kind: kind, problems: problems, setters: o.setters(), set: map[string]int{}}
	leading := true
	quoted := quotedText{kind: kind}
	text, err := io.ReadAll(r)
	problems.Add(err)
	number := 0
	rest := string(text)
	for raw := range strings.Lines(rest) {
		number++
		rest = rest[len(raw):]
		raw = strings.TrimSuffix(raw, "\n")
		if quoted.holds(raw) {
			continue
		}
		line := strings.TrimSpace(raw)
		if !isComment(line) {
			leading = leading && (line == "" || line == "---" || strings.HasPrefix(line, "--- #") || strings.HasPrefix(line, "%YAML"))
			quoted.mayBegin(raw, rest)
		}
		if strings.ContainsAny(line, "#/;*") || strings.Contains(line, "--") {
			reader.read(number, oddSpaces.Replace(line), leading, strings.HasPrefix(raw, line))
		}
	}
	if o.Once {
		if line := reader.set["retries"]; line != 0 && o.Retries > 0 {
			problems.Addf(path, line, `a "once" step is never repeated, so it cannot have "retries"`)
		}
		o.Retries = 0
	}
	return reader.set
}

func isComment(line string) bool {
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//")
}

func optionName(typed string) string { return strings.ReplaceAll(strings.ToLower(typed), "_", "-") }

func optionValue(name, typed string) string {
	if name == "approve" {
		return unquote(strings.TrimSpace(typed)) // It is prose, in which # begins no comment.
	}
	value := strings.TrimSpace(trailingComment.ReplaceAllString(typed, ""))
	if name == "inputs" || name == "adopt" {
		return value // It takes several words, each with quotes of its own.
	}
	return unquote(value)
}

func (r *optionReader) read(number int, line string, leading, unindented bool) {
	const longest = 4 << 10 // Beyond that it is data, on which the patterns would be slow.
	if len(line) > longest && !isComment(line) {
		return
	}
	if lower := strings.ToLower(line); !strings.Contains(lower, "step") && !strings.Contains(lower, "setp") && !strings.Contains(lower, "stpe") {
		return
	}
	m := optionLine.FindStringSubmatch(line)
	switch {
	case m != nil && leading:
		r.apply(number, m[1], m[2])
	case m != nil && isHeading(line, optionName(m[1])):
	case m != nil && isProse(optionName(m[1]), optionValue("", m[2])):
	case m != nil && unindented && r.setters[optionName(m[1])] != nil:
		r.problems.Addf(r.path, number, "option %q must stand in the comments at the top of the file", optionName(m[1]))
	default:
		if meant := meantOption(line); meant != "" {
			r.problems.Addf(r.path, number, `looks like the option %q, but is not read; write "# step: %[1]s" on a line of its own, in the comments at the top of the file`, meant)
		}
	}
}

// isHeading tells prose such as "# Step: approve the CSR" from the options that take any words, by its capitals.
func isHeading(line, name string) bool {
	return (name == "approve" || name == "values") && (!strings.Contains(line, "step") || !strings.Contains(line, name))
}

// isProse tells a comment such as "# step: if it fails, stop" from the options whose names are common words.
func isProse(name, value string) bool {
	if name == "if" && variableOfIf.MatchString(value) {
		return false
	}
	return (name == "rollback" || name == "if") && new(Options).setters()[name](value) != nil
}

func (r *optionReader) apply(number int, typed, value string) {
	name := optionName(typed)
	setter := r.setters[name]
	switch {
	case setter == nil:
		r.problems.Addf(r.path, number, "unknown option %.40q%s", typed, Suggest(name, slices.Sorted(maps.Keys(r.setters))))
	case r.set[name] != 0 && name != "inputs":
		r.problems.Addf(r.path, number, "option %q is already set on line %d", name, r.set[name])
	case len(takers(name)) > 0 && !slices.Contains(takers(name), r.kind):
		r.problems.Addf(r.path, number, "option %q is for %ss, not %ss", name, takers(name)[0], strings.SplitN(r.kind.WithArticle(), " ", 2)[1])
	default:
		r.set[name] = number
		if err := setter(optionValue(name, value)); err != nil {
			r.problems.Addf(r.path, number, "option %q: %v", name, err)
		}
	}
}

// meantOption is the option that a line was probably meant to set. A line whose rest is no value for that option is prose.
func meantOption(line string) string {
	m := lookalike.FindStringSubmatch(line)
	if m == nil {
		return ""
	}
	typed := optionName(m[2])
	value := optionValue("", m[3])
	setters := new(Options).setters()
	for _, name := range slices.Sorted(maps.Keys(setters)) {
		// These take any words, so prose is told apart by having no path in it.
		takesPath := name == "inputs" || name == "if-ran" || name == "undoes"
		hasPath := strings.ContainsAny(strings.TrimSuffix(value, "."), "./*") && !strings.ContainsAny(value, `"'\`)
		if takesPath && !hasPath {
			continue
		}
		// Any prose fits "values", and a script that lacks it only counts as using them all.
		if name == "values" || (name == "adopt" && value != "" && m[1] != ":") {
			continue
		}
		if name == "approve" && (m[1] != ":" || typed != name || isHeading(line, name)) {
			continue
		}
		first, _, _ := strings.Cut(value, " ")
		if typed == name && setters[name](value) != nil {
			// Words after a colon or a number only explain it, as in "once: drops a table" and "retries 3 times".
			if strings.Contains(line, m[2]+":") && setters[name]("") == nil {
				return name
			} else if leadingNumber(first) != "" && setters[name](first) == nil {
				return name + " " + first
			}
		}
		if (typed == name || (m[1] == ":" && len(typed) >= len("once") && IsTypo(typed, name))) && setters[name](value) == nil {
			return strings.TrimSpace(name + " " + value)
		}
	}
	return ""
}

// quotedText follows a script's here-documents and a manifest's block scalars. What they hold is
// another file's text, whose options are not this step's.
type quotedText struct {
	kind   Kind
	inside bool
	end    string // the word that ends a here-document
	indent int    // of the line that began a block scalar
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

func (q *quotedText) mayBegin(line, rest string) {
	if q.kind != Script {
		if strings.ContainsAny(line, "|>") && blockScalar.MatchString(line[max(0, len(line)-200):]) {
			q.inside = true
			q.indent = indentOf(line)
		}
	} else if strings.Contains(line, "<<") && !strings.Contains(line, "((") {
		m := hereDocument.FindStringSubmatchIndex(line)
		if m == nil {
			return
		}
		// It is none if it stands in a string, or never ends.
		before := line[:m[0]+1]
		if inString := strings.Count(before, `"`)%2 == 1 || strings.Count(before, "'")%2 == 1; inString && !strings.Contains(before, "$(") {
			return
		}
		q.end = line[m[2]:m[3]]
		for later := range strings.Lines(rest) {
			q.inside = strings.TrimSpace(later) == q.end
			if q.inside {
				return
			}
		}
	}
}

func (q *quotedText) holds(line string) bool {
	switch {
	case !q.inside:
	case q.kind == Script:
		q.inside = strings.TrimSpace(line) != q.end
		return true
	default:
		q.inside = strings.TrimSpace(line) == "" || indentOf(line) > q.indent
	}
	return q.inside
}

func unquote(s string) string {
	if len(s) >= 2 && (s[0] == '"' || s[0] == '\'') && strings.IndexByte(s[1:], s[0]) == len(s)-2 {
		return s[1 : len(s)-1]
	}
	return s
}

// refuseOptions reports the options in a file that cannot have any.
func refuseOptions(path string, kind Kind, why string, problems *Problems) {
	f, err := openRegular(path)
	if err != nil {
		return // Whoever needs the file reports that.
	}
	defer f.Close()
	lines := parseOptions(path, document.NewReader(io.LimitReader(f, MaxManifestSize)), kind, new(Options), new(Problems))
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		problems.Addf(path, lines[name], "option %q %s", name, why)
	}
}
