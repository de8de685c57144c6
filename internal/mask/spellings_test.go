package mask_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/test/harness"
)

// TestMain seeds the property. Flags such as -rapid.seed=0 -rapid.checks=100000 explore further.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestNoSpellingOfASecretShows(t *testing.T) {
	asJSON := func(text string) string {
		quoted, err := json.Marshal(text)
		harness.Must(t, err)
		return string(quoted)
	}
	asYAML := func(text string) string {
		document, err := yaml.Marshal(map[string]any{"spec": map[string]any{"field": text}})
		harness.Must(t, err)
		return string(document)
	}
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	spellings := map[string]func(string) string{
		"as it is":        func(text string) string { return text },
		"its last line":   func(text string) string { return text[1+strings.LastIndex(strings.TrimSpace(text), "\n"):] },
		"indented":        func(text string) string { return strings.ReplaceAll(text, "\n", "\n    ") },
		"on one line":     func(text string) string { return strings.Join(strings.Fields(text), " ") },
		"in Go":           strconv.Quote,
		"in ASCII":        strconv.QuoteToASCII,
		"in JSON":         asJSON,
		"in YAML":         asYAML,
		"in JSON, twice":  func(text string) string { return strconv.Quote(asJSON(text)) },
		"in YAML in JSON": func(text string) string { return asJSON(asYAML(text)) },
		"in a URL":        url.QueryEscape,
		"in base64":       encoded,
		"after one byte":  func(text string) string { return encoded("a" + text + "z") },
		"after two bytes": func(text string) string { return encoded("ab" + text + "yz") },
		"encoded JSON":    func(text string) string { return encoded(`{"auth":` + asJSON(text) + "}") },
		"wrapped base64":  func(text string) string { return regexp.MustCompile(`.{64}`).ReplaceAllString(encoded(text), "$0\n") },
	}
	rapid.Check(t, func(t *rapid.T) {
		value := harness.AwkwardSecret(func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") })
		m := mask.New()
		m.Learn(secret(value))
		for name, spell := range spellings {
			masked := m.Message(fmt.Sprintf("denied: %s.", spell(value)))
			if harness.ShowsSecret(masked) || !strings.HasPrefix(masked, "denied:") {
				t.Fatalf("%q, %s: %s", value, name, masked)
			}
		}
	})
}

func TestPartsOfASecret(t *testing.T) {
	var key string
	for i := range 20 {
		key += fmt.Sprintf("%x\n", sha256.Sum256([]byte{byte(i)}))
	}
	for _, c := range []struct{ value, text, want string }{
		{"db://app:Xk29fjA0q@db", "no login with Xk29fjA0q", "no login with ***"},
		{key, "line " + key[65:129], "line ***"},
		{key, base64.StdEncoding.EncodeToString([]byte("  " + key[65:129])), "ICA***"},
		{"*opensesame", "unknown anchor 'opensesame' referenced", "unknown anchor '***' referenced"},
		{"31415926", "got 3.1415926e+07", "got ***"},
		{"horse", `got "a\nhorse"`, `got "a\n***"`},
		{"metadata:\n  owner: someone\n", "metadata: is invalid", "metadata: is invalid"},
		{strings.Repeat("long-", 400), "<" + strings.Repeat("long-", 400) + ">", "<***>"},
	} {
		m := mask.New()
		m.Learn(secret(c.value))
		harness.Equal(t, c.text[:10], m.Message(c.text), c.want)
	}
}
