package mask

import (
	"encoding/base64"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/step-upgrade/step/internal/steps/values"
)

// This file learns what Secrets hold.

var (
	passwordKey = regexp.MustCompile(`(?i)pass|pw|secret|token|key|pin|auth|cred`)
	usualKey    = regexp.MustCompile(`^([A-Z0-9_]+|[a-z0-9._-]+|[a-z]+([A-Z][a-z]+)+)$`)
)

// Learn notes the values of the Secrets among objects, and the names and images of all. Any of them may be nil.
func (m *Masker) Learn(objects ...*unstructured.Unstructured) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, u := range objects {
		if u != nil && len(m.values) > 0 {
			m.addNamesOf(u)
		}
		for key, encoded := range SecretData(u) {
			m.addEntry(key, encoded)
		}
	}
}

func (m *Masker) addEntry(key, encoded string) {
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	plain := string(decoded)
	// The later lines of a value in an env file become keys, with nothing after them but padding.
	if validation.IsConfigMapKey(key) != nil || (strings.Trim(plain, "=") == "" && !usualKey.MatchString(key)) {
		m.addSecret(key, true)
	}
	if err != nil {
		plain = encoded // It is the value itself, in the wrong field.
	}
	m.index.exact.add(encoded, func(known *meaning) {
		known.secret = true
		known.guarded = true
	})
	m.addSecret(plain, looksLikePassword(key, plain))
	m.contents.add(plain)
}

func looksLikePassword(name, text string) bool {
	return len(text) >= longWord || passwordKey.MatchString(name)
}

// LearnVariable notes a variable's value, if its name or its length suggests a password.
func (m *Masker) LearnVariable(name, value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if looksLikePassword(name, value) {
		m.addSecret(value, true)
	}
}

// LearnSecret notes the values that a Secret has in its data, given as it was written. Each may be only a part of an entry.
func (m *Masker) LearnSecret(written map[string]any, scope values.Scope) {
	replacer := values.Replacer{Scope: scope}
	_, _ = replacer.Object(map[string]any{"data": written["data"], "stringData": written["stringData"]}) // Whoever applies it reports its faults.
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, use := range replacer.Uses {
		if use.Source != values.FromValues {
			continue
		}
		for leaf := range scope.Values.Leaves(use.Path) {
			m.addSecret(leaf.Text, looksLikePassword(leaf.Path, leaf.Text))
		}
	}
}

// LearnPatch notes the values in a patch of a Secret.
func (m *Masker) LearnPatch(patch map[string]any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, section := range []string{"data", "stringData"} {
		entries, _ := patch[section].(map[string]any)
		for key, entry := range entries {
			switch text, isText := entry.(string); {
			case !isText:
			case section == "data":
				m.addEntry(key, text)
			default:
				m.addEntry(key, encode(text))
			}
		}
	}
}

func (m *Masker) addSecret(text string, guarded bool) {
	if wasGuarded, known := m.secrets[text]; known && (wasGuarded || !guarded) {
		return
	}
	m.secrets[text] = guarded
	note := func(known *meaning) {
		known.secret = true
		known.guarded = known.guarded || guarded
	}
	m.index.add(wholeSpellings(text), note)
	m.index.add(partSpellings(text), note)
}

// SecretData is a Secret's data, and nil for anything else. It leaves out the entries that are not text.
func SecretData(u *unstructured.Unstructured) map[string]string {
	if u == nil || u.GroupVersionKind().GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
		return nil
	}
	entries, present := u.Object["data"].(map[string]any)
	if !present {
		return nil
	}
	data := map[string]string{}
	for key, entry := range entries {
		if text, isText := entry.(string); isText {
			data[key] = text
		}
	}
	return data
}
