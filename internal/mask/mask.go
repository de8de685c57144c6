// Package mask hides the values of Secrets, and the values that steps use, in text that leaves the program.
package mask

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// Masked stands for a Secret's value, or for a value that the step at hand does not use.
	Masked = "***"
	// longWord is the length from which a word is taken for a password, whatever its key.
	longWord = 10
)

// Masker hides what it has been shown, in each spelling in which a server, a chart or a container may repeat it.
type Masker struct {
	mu    sync.Mutex
	index index
	// secrets has the texts that Secrets hold, and whether each is guarded.
	secrets map[string]bool
	values  map[string]*value // by their texts
	// contents are the data of Secrets, and names the names of objects and images. What is found in them decides how a value is shown.
	contents, names haystack
	// step is the path of the step that the text is about, or "".
	step string
}

// New makes a masker that knows no value yet.
func New() *Masker {
	return &Masker{index: index{newTable(), newTable()}, secrets: map[string]bool{}, values: map[string]*value{}}
}

// Enter says that the text is about the step at a path, until leave is called. Only that step's values are shown as their placeholders.
func (m *Masker) Enter(step string) (leave func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	outer := m.step
	m.step = step
	return func() { m.Enter(outer) }
}

// setting is where text is shown, which decides how much of it is masked.
type setting int

const (
	inMessage setting = iota // Secrets' values, and all values
	inSecret                 // Secrets' values, and the values that the caller gave
	inObject                 // as in a Secret, but for plain words that are not guarded
	inKey                    // as in a Secret, but for all plain words
)

// Message masks text that goes to a log or to the record. Call it before the text is cut.
func (m *Masker) Message(text string) string { return m.hide(text, inMessage) }

// Error masks an error's words. It is nil for nil.
func (m *Masker) Error(err error) error {
	if err == nil {
		return nil
	}
	return maskedError{m.Message(err.Error()), err}
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }

// cover is a part of a text, with what is shown in its place.
type cover struct {
	start, end int
	shown      string
}

func (m *Masker) hide(text string, where setting) string {
	var out strings.Builder
	done := 0
	for _, c := range m.covers(text, where) {
		out.WriteString(text[done:c.start])
		out.WriteString(c.shown)
		done = c.end
	}
	return out.String() + text[done:]
}

// covers lists what has to be hidden, in order. Values that overlap are hidden as one.
func (m *Masker) covers(text string, where setting) (all []cover) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.traceValues()
	found := m.index.find(text)
	names := slices.DeleteFunc(slices.Clone(found), func(f match) bool { return !f.name })
	for _, f := range found {
		next := cover{f.start, f.end, Masked}
		if !hidesSecret(text, f, where) {
			next.shown = m.replacement(text, f, where, names)
		}
		switch {
		case next.shown == "":
		case len(all) > 0 && all[len(all)-1].meets(next):
			all[len(all)-1].extend(next)
		default:
			all = append(all, next)
		}
	}
	return all
}

// meets reports whether a later cover overlaps this one, or is the next piece of the same value.
func (c *cover) meets(next cover) bool {
	return next.start < c.end || (next.start == c.end && next.shown == c.shown)
}

// extend takes in a cover that meets this one. A placeholder stays only if it stands for all that is hidden.
func (c *cover) extend(next cover) {
	switch {
	case next.end <= c.end:
		return
	case next.start == c.start:
		c.shown = next.shown
	case next.shown != c.shown:
		c.shown = Masked
	}
	c.end = next.end
}

// plainWord is a value such as admin or true, which is common in text that is not secret.
var plainWord = regexp.MustCompile(`^[a-z]{1,12}$`)

func hidesSecret(text string, f match, where setting) bool {
	switch {
	case !f.secret:
		return false
	case !plainWord.MatchString(f.spelling):
		return true
	case where == inKey || (where == inObject && !f.guarded):
		return false
	}
	return f.standsAlone(text, "-_")
}

// escapeAtEnd matches the escapes whose last character is a letter or a digit, but is no part of a word.
var escapeAtEnd = regexp.MustCompile(`(\\[a-z]|\\x[[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|%[[:xdigit:]]{2})$`)

// standsAlone reports whether no letter, digit or joiner touches the match.
func (f match) standsAlone(text, joiners string) bool {
	joins := func(i int) bool {
		if i < 0 || i >= len(text) {
			return false
		}
		c := text[i]
		return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') || ('0' <= c && c <= '9') || strings.IndexByte(joiners, c) >= 0
	}
	const longestEscape = len(`\u0000`)
	afterEscape := func() bool { return escapeAtEnd.MatchString(text[max(0, f.start-longestEscape):f.start]) }
	return !joins(f.end) && (!joins(f.start-1) || afterEscape())
}
