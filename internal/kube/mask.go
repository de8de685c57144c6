package kube

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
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
	byStart map[string][]string // by their first bytes, so that the time to mask does not grow with their number
}

// NewMasker makes a masker that knows no value yet.
func NewMasker() *Masker {
	return &Masker{known: map[string]bool{}, guarded: map[string]bool{}, byStart: map[string][]string{}}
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

func (m *Masker) add(value string, guarded bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if guarded {
		m.guarded[strings.TrimSpace(value)] = true
	}
	if m.known[value] {
		return
	}
	asGo := strconv.Quote(value)
	asJSON, _ := json.Marshal(value)
	for _, form := range []string{value, strings.TrimSpace(value), asGo[1 : len(asGo)-1], string(asJSON[1 : len(asJSON)-1])} {
		if len(form) >= shortestSecret && !m.known[form] {
			m.known[form], m.byStart[form[:shortestSecret]] = true, append(m.byStart[form[:shortestSecret]], form)
		}
	}
}

// Message masks text from the cluster. A plain word is masked only where it stands alone.
func (m *Masker) Message(text string) string { return m.hide(text, true) }

// Content masks the content of an object. Outside a Secret, a plain word is taken for itself unless it is guarded.
func (m *Masker) Content(text string, ofSecret bool) string { return m.hide(text, ofSecret) }

func (m *Masker) hide(text string, words bool) string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	inWord := func(i int) bool {
		return i >= 0 && i < len(text) && (text[i] == '-' || text[i] == '_' || unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
	}
	var out strings.Builder
	hiddenTo := 0 // Values may overlap, and then are hidden as one.
	for i := range len(text) {
		wasHidden := i < hiddenTo
		for _, value := range m.byStart[text[i:min(i+shortestSecret, len(text))]] {
			if strings.HasPrefix(text[i:], value) && (!plainWord.MatchString(value) || ((words || m.guarded[value]) && !inWord(i-1) && !inWord(i+len(value)))) {
				hiddenTo = max(hiddenTo, i+len(value))
			}
		}
		if i >= hiddenTo {
			out.WriteByte(text[i])
		} else if !wasHidden {
			out.WriteString(Masked)
		}
	}
	return out.String()
}

// SecretData is a Secret's data, and nil for anything else.
func SecretData(u *unstructured.Unstructured) map[string]string {
	if u == nil || u.GroupVersionKind().GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
		return nil
	}
	data, _, _ := unstructured.NestedStringMap(u.Object, "data")
	return data
}
