package mask

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/steps"
)

// This file learns which values steps use, and decides which of them may be shown.

// value is a text that one or more values have.
type value struct {
	text string
	uses []use
	// inName is set once it has been found in an object's name, an image reference or a chart's version.
	inName bool
}

// use is one step's use of a value.
type use struct {
	steps.UsedValue
	step string
}

// namedAsPassword is the path of a value that a name or an image can only hold by chance.
var namedAsPassword = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?|pwd?|secret|token|key|pin|credentials?)$`)

// shows reports whether a use is public. Where a chart has put a value can only be told from what it has rendered.
func (v *value) shows(u use) bool {
	return u.Public || (u.InChart && v.inName && !namedAsPassword.MatchString(u.Path))
}

// LearnValues notes the values that steps use. Call it before the objects that may hold them are learnt.
func (m *Masker) LearnValues(used map[string][]steps.UsedValue) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for step, list := range used {
		for _, one := range list {
			v := m.valueOf(one.Text)
			v.uses = append(v.uses, use{one, step})
		}
	}
}

func (m *Masker) valueOf(text string) *value {
	if v := m.values[text]; v != nil {
		return v
	}
	v := &value{text: text}
	m.values[text] = v
	m.index.add(wholeSpellings(text), func(known *meaning) {
		known.values = withLast(known.values, v)
		known.whole = withLast(known.whole, v)
	})
	m.index.add(partSpellings(text), func(known *meaning) { known.values = withLast(known.values, v) })
	m.contents.searched = 0
	m.names.searched = 0
	return v
}

func withLast(list []*value, v *value) []*value {
	if len(list) > 0 && list[len(list)-1] == v {
		return list
	}
	return append(list, v)
}

// LearnName notes text that people need in order to know what a message is about, such as a chart's version.
func (m *Masker) LearnName(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addName(name)
}

func (m *Masker) addName(name string) {
	m.names.add(name)
	m.index.exact.add(name, func(known *meaning) { known.name = true })
}

func (m *Masker) addNamesOf(u *unstructured.Unstructured) {
	m.addName(u.GetName())
	m.addName(u.GetNamespace())
	if SecretData(u) == nil {
		m.addImagesIn(u.Object)
	}
}

func (m *Masker) addImagesIn(node any) {
	switch node := node.(type) {
	case map[string]any:
		for key, entry := range node {
			if text, isText := entry.(string); isText && steps.HoldsImage(key, text) {
				m.addName(text)
			}
			m.addImagesIn(entry)
		}
	case []any:
		for _, item := range node {
			m.addImagesIn(item)
		}
	}
}

// haystack is texts in which values are looked for, each once for as long as no new value is learnt.
type haystack struct {
	texts    []string
	has      map[string]bool
	searched int
}

func (h *haystack) add(text string) {
	if h.has == nil {
		h.has = map[string]bool{}
	}
	if !h.has[text] {
		h.has[text] = true
		h.texts = append(h.texts, text)
	}
}

// search lists the values in the texts that have not been searched yet.
func (h *haystack) search(x index) (found []*value) {
	for _, text := range h.texts[h.searched:] {
		for _, f := range x.find(text) {
			if !isCommon(f.spelling) || f.standsAlone(text, "") {
				found = append(found, f.whole...)
			}
		}
	}
	h.searched = len(h.texts)
	return found
}

// traceValues finds out which values have reached a Secret, and which a name.
func (m *Masker) traceValues() {
	if len(m.values) == 0 {
		return
	}
	for _, v := range m.contents.search(m.index) {
		m.addSecret(v.text, slices.ContainsFunc(v.uses, func(u use) bool { return looksLikePassword(u.Path, v.text) }))
	}
	for _, v := range m.names.search(m.index) {
		v.inName = true
	}
}

var wordOrNumber = regexp.MustCompile(`^([a-zA-Z][a-z]*|[0-9.]+)$`)

// isCommon reports a short word or number, which within a longer one is probably there by chance.
func isCommon(spelling string) bool {
	return len(spelling) < longWord && wordOrNumber.MatchString(spelling)
}

// replacement is what to show in place of a match that is no Secret's, or "" if it may be shown. names are the names that the text has.
func (m *Masker) replacement(text string, f match, where setting, names []match) string {
	if len(f.values) == 0 || (isCommon(f.spelling) && (where == inKey || !f.standsAlone(text, ""))) {
		return ""
	}
	own, foreign := m.hiddenUses(f, where)
	inLongerName := slices.ContainsFunc(names, func(name match) bool {
		return name.start <= f.start && f.end <= name.end && name.end-name.start > f.end-f.start
	})
	switch {
	case inLongerName:
		return ""
	case own != "":
		return own
	case foreign && !f.name:
		return Masked
	}
	return ""
}

// hiddenUses gives the placeholder by which the step at hand uses a match, and says whether another step uses it.
// Only the uses count that have to be hidden.
func (m *Masker) hiddenUses(f match, where setting) (own string, foreign bool) {
	for _, v := range slices.Concat(f.whole, f.values) {
		for _, u := range v.uses {
			switch {
			case v.shows(u) || (where != inMessage && !u.Given):
			case u.step == m.step:
				return u.Placeholder, false
			default:
				foreign = true
			}
		}
	}
	return "", foreign
}
