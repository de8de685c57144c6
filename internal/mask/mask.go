// Package mask hides the values of Secrets, and the values that steps use, in text that leaves the program.
package mask

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/step-upgrade/step/internal/steps/values"
)

const (
	// Masked stands for a Secret value.
	Masked = "***"
	// shortestSecret keeps values such as "1" from garbling every message.
	shortestSecret = 4
	// longWord is the length from which a word is taken for a password, whatever its key.
	longWord = 10
)

// Masker hides the values of the Secrets that it has been shown, in the forms in which a server or a webhook may repeat them.
type Masker struct {
	mu    sync.RWMutex
	known map[string]bool
	// guarded has the plain words that are probably passwords.
	guarded map[string]bool
	// secret has the forms that come from Secrets, and placeholders the names of those that come from values.
	secret       map[string]bool
	placeholders map[string]string
	byStart      map[string][]string // by their first bytes, so that the time to mask does not grow with their number
}

// New makes a masker that knows no value yet.
func New() *Masker {
	return &Masker{
		known:        map[string]bool{},
		guarded:      map[string]bool{},
		secret:       map[string]bool{},
		placeholders: map[string]string{},
		byStart:      map[string][]string{},
	}
}

var (
	// plainWord is a value such as admin or true, which is common in text that is not secret.
	plainWord   = regexp.MustCompile(`^[a-z]{1,12}$`)
	passwordKey = regexp.MustCompile(`(?i)pass|pw|secret|token|key|pin|auth|cred`)
	usualKey    = regexp.MustCompile(`^([A-Z0-9_]+|[a-z0-9._-]+|[a-z]+([A-Z][a-z]+)+)$`)
)

// Learn notes the values of the Secrets among objects, any of which may be nil.
func (m *Masker) Learn(objects ...*unstructured.Unstructured) {
	for _, u := range objects {
		for key, encoded := range SecretData(u) {
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			// The later lines of a value in an env file become keys, with nothing after them but padding.
			if validation.IsConfigMapKey(key) != nil || (strings.Trim(string(plain), "=") == "" && !usualKey.MatchString(key)) {
				m.add(key, true)
			}
			m.add(encoded, true)
			m.add(string(plain), len(plain) >= longWord || passwordKey.MatchString(key))
		}
	}
}

// LearnVariable notes a variable's value, if its name or its length suggests a password.
func (m *Masker) LearnVariable(name, value string) {
	if len(value) >= longWord || passwordKey.MatchString(name) {
		m.add(value, true)
	}
}

// LearnValues notes the values that a step uses. Messages then have their placeholders in their place.
func (m *Masker) LearnValues(uses values.Uses) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, text := range textsOf(uses) {
		for _, form := range m.index(text.value) {
			m.placeholders[form] = cmp.Or(m.placeholders[form], text.placeholder)
		}
	}
}

// LearnSecret notes the values that a Secret has in its data, given as it was written. Each may be only a part of an entry.
func (m *Masker) LearnSecret(written map[string]any, scope values.Scope) {
	replacer := values.Replacer{Scope: scope}
	_, _ = replacer.Object(map[string]any{"data": written["data"], "stringData": written["stringData"]}) // Whoever applies it reports its faults.
	for _, text := range textsOf(replacer.Uses) {
		m.add(text.value, len(text.value) >= longWord || passwordKey.MatchString(text.placeholder))
	}
}

// LearnPatch notes the values in a patch of a Secret.
func (m *Masker) LearnPatch(patch map[string]any) {
	data := map[string]any{}
	for _, section := range []string{"data", "stringData"} {
		entries, _ := patch[section].(map[string]any)
		for key, value := range entries {
			if text, isText := value.(string); isText && section == "data" {
				data[key] = text
			} else if isText {
				data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			}
		}
	}
	m.Learn(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": data}})
}

type usedText struct{ placeholder, value string }

func textsOf(uses values.Uses) (texts []usedText) {
	for _, use := range uses {
		if use.Source == values.FromValues && use.Value != nil {
			for _, text := range use.Value.Texts() {
				texts = append(texts, usedText{use.Text, text})
			}
		}
	}
	return texts
}

func (m *Masker) add(value string, guarded bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if guarded {
		m.guarded[strings.TrimSpace(value)] = true
	}
	if !m.secret[value] {
		for _, form := range m.index(value) {
			m.secret[form] = true
		}
	}
}

// index makes the forms of a value known, and returns them.
func (m *Masker) index(value string) []string {
	asGo := strconv.Quote(value)
	asJSON, _ := json.Marshal(value)
	forms := slices.DeleteFunc([]string{value, strings.TrimSpace(value), asGo[1 : len(asGo)-1], string(asJSON[1 : len(asJSON)-1])},
		func(form string) bool { return len(form) < shortestSecret })
	for _, form := range forms {
		if !m.known[form] {
			m.known[form] = true
			m.byStart[form[:shortestSecret]] = append(m.byStart[form[:shortestSecret]], form)
		}
	}
	return forms
}

// setting is where text is shown, which decides how much of it is masked.
type setting int

const (
	inMessage setting = iota // all values and Secret values
	inSecret                 // Secret values
	inObject                 // those of them that are no plain word, or are guarded
)

// Message masks text that goes to a log or to the record. A plain word is masked only where it stands alone.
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

func (m *Masker) hide(text string, where setting) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var out strings.Builder
	hiddenTo := 0 // Values may overlap, and then are hidden as one.
	for i := range len(text) {
		wasHidden := i < hiddenTo
		shown := ""
		for _, value := range m.byStart[text[i:min(i+shortestSecret, len(text))]] {
			if i+len(value) > hiddenTo && strings.HasPrefix(text[i:], value) {
				if replacement := m.replacementAt(text, i, value, where); replacement != "" {
					hiddenTo = i + len(value)
					shown = replacement
				}
			}
		}
		if i >= hiddenTo {
			out.WriteByte(text[i])
		} else if !wasHidden {
			out.WriteString(shown)
		}
	}
	return out.String()
}

// replacementAt is what to show in place of a value that stands at an offset of text, or "" if that is taken for itself.
func (m *Masker) replacementAt(text string, at int, value string, where setting) string {
	touches := func(joiners string) bool {
		return slices.ContainsFunc([]int{at - 1, at + len(value)}, func(i int) bool {
			return i >= 0 && i < len(text) && (strings.IndexByte(joiners, text[i]) >= 0 || unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
		})
	}
	plain := plainWord.MatchString(value)
	switch {
	case m.secret[value] && (!plain || ((where != inObject || m.guarded[value]) && !touches("-_"))):
		return Masked
	case where == inMessage && (len(value) >= longWord || !touches("")):
		return m.placeholders[value]
	}
	return ""
}

// SecretData is a Secret's data, and nil for anything else.
func SecretData(u *unstructured.Unstructured) map[string]string {
	if u == nil || u.GroupVersionKind().GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
		return nil
	}
	data, _, _ := unstructured.NestedStringMap(u.Object, "data")
	return data
}
