package document_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	kubectl "sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/steps/document"
)

// convert lists each document's line, with its JSON or its error.
func convert(t *testing.T, text string, format document.Format) []string {
	t.Helper()
	converted, err := document.Convert([]byte(text), format)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, c := range converted {
		if c.Err != nil {
			got = append(got, placed(c.Err))
		} else {
			got = append(got, fmt.Sprintf("%d: %s", c.Line, c.JSON))
		}
	}
	return got
}

func TestYAMLMeansWhatItDoesToKubectl(t *testing.T) {
	for text, want := range map[string]string{
		`[yes, No, ON, off, y, N, True, yEs, "yes", !!str no, !!bool on]`: `[true,false,true,false,true,false,true,"yEs","yes","no",true]`,
		`[0644, 0o17, 089, 0x1F, 0b11, 1_000, +1, 1:30]`:                  `[420,15,89,31,3,1000,1,"1:30"]`,
		`[1.10, 1e3, .5, 1.2.3, !!float 1, 18446744073709551615]`:         `[1.1,1000,0.5,"1.2.3",1,18446744073709551615]`,
		`[~, null, "", 2026-01-02, 2026-01-02T03:04:05Z, <<, =]`:          `[null,null,"","2026-01-02","2026-01-02T03:04:05Z","\u003c\u003c","="]`,
		`[!!binary aGk=, !own 12, !!int "12"]`:                            `["hi","12",12]`,
		`{a: 1, b: {c: 1}, a: 2, b: {d: 1}}`:                              `{"a":2,"b":{"d":1}}`,
		`{80: a, 0x10: b, on: c, 1.10: d, .inf: e, 2026-01-02: f}`:        `{".inf":"e","1.1":"d","16":"b","2026-01-02":"f","80":"a","true":"c"}`,
		`[&m {a: 1, b: 1}, {a: 2, <<: *m, b: 2}]`:                         `[{"a":1,"b":1},{"a":1,"b":2}]`,
		`{<<: [{a: 1}, {a: 2, b: 2}]}`:                                    `{"a":1,"b":2}`,
		`{"<<": {a: 1}}`:                                                  `{"\u003c\u003c":{"a":1}}`,
		`[&k key, {*k : *k}, [], {}]`:                                     `["key",{"key":"key"},[],{}]`,
		"a: |\n  yes\nb: >-\n  no\n":                                      `{"a":"yes\n","b":"no"}`,
		"{\n\t\"a\": 1\n}":                                                `{"a":1}`,
	} {
		if diff := cmp.Diff([]string{"1: " + want}, convert(t, text, document.YAML)); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
		if theirs, err := kubectl.YAMLToJSON([]byte(text)); err != nil || string(theirs) != want {
			t.Errorf("%s: kubectl's library gives %s, %v", text, theirs, err)
		}
	}
}

func TestWhatJSONCannotHoldIsRefusedUnquoted(t *testing.T) {
	for _, entry := range []string{
		"b: .inf",
		"b: !!int hunter2",
		"b: !!binary hunter2",
		"~: hunter2",
		"[hunter2]: 1",
		"b: {{hunter2}}",
		"<<: hunter2",
	} {
		text := "a: 1\n" + entry
		got := convert(t, text, document.YAML)[0]
		if !strings.HasPrefix(got, "2: not valid YAML") || strings.Contains(got, "hunter2") {
			t.Errorf("%s gives %s", entry, got)
		}
		if _, err := kubectl.YAMLToJSON([]byte(text)); err == nil {
			t.Errorf("kubectl's library takes %s", entry)
		}
	}
}

func TestAFileIsSplit(t *testing.T) {
	const escapes = `{"a":"\/\ud83d\ude00"}`
	for name, c := range map[string]struct {
		format document.Format
		text   string
		want   []string
	}{
		"nothing": {document.YAML, "# a\n---\n\n---", nil},
		"markers": {
			document.YAML,
			"a: 1\n--- # b\n\nb: 1\n...\nc: 1\n--- {d: 1}",
			[]string{`1: {"a":1}`, `4: {"b":1}`, `6: {"c":1}`, `7: {"d":1}`},
		},
		"no marker":  {document.YAML, "a: |\n  ---\n---b: 1", []string{`1: {"---b":1,"a":"---\n"}`}},
		"directives": {document.YAML, "%YAML 1.2\n---\na: 1\n%YAML 1.2\n---\nb: 1", []string{`3: {"a":1}`, `6: {"b":1}`}},
		"a fault between": {
			document.YAML,
			"a: 1\n---\nb: &x 1\n---\nc: *x\n---\n~",
			[]string{`1: {"a":1}`, `3: {"b":1}`, "5: not valid YAML: unknown anchor", "7: null"},
		},
		"text after the root": {document.YAML, "  a: 1\nb: 1\n", []string{"2: not valid YAML: did not find expected <document start>"}},
		"brackets over lines": {document.YAML, "[\n{a: 1},\n{b: 1}\n]", []string{`1: [{"a":1},{"b":1}]`}},
		"jq":                  {document.YAML, "{\n  \"a\": 1\n}\n[\n  2\n]\n", []string{"1: {\n  \"a\": 1\n}", "4: [\n  2\n]"}},
		"jq -ac":              {document.YAML, escapes + "\nnull\n{}\n", []string{"1: " + escapes, "2: null", "3: {}"}},
		"JSON":                {document.JSON, "\n\t" + escapes + "{}\n\t[]", []string{"2: " + escapes, "2: {}", "3: []"}},
		"bad JSON": {
			document.JSON,
			"{}\n{\n\"a\": 1,\n}\n{}",
			[]string{"1: {}", "4: not valid JSON: invalid character '}' looking for beginning of object key string"},
		},
		"JSON cut short": {document.JSON, "{\n\"a\":", []string{"2: not valid JSON: unexpected EOF"}},
	} {
		if diff := cmp.Diff(c.want, convert(t, c.text, c.format)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestASecondKindIsNoted(t *testing.T) {
	manifests := document.Split([]byte("kind: A\nspec:\n  kind: B\n---\nkind: C\nkind: D\n"), document.YAML)
	if len(manifests) != 2 || manifests[0].SecondKind != 0 || manifests[1].SecondKind != 6 {
		t.Errorf("got %+v", manifests)
	}
}

func TestNodesHaveTheLinesOfTheFile(t *testing.T) {
	for format, text := range map[document.Format]string{
		document.YAML: "{}\n---\na:\n- x/y\n- 1.10\n- null",
		document.JSON: "{}\n\n{\"a\": [\n\"x\\/y\",\n1.10,\nnull]}",
	} {
		root, err := document.Split([]byte(text), format)[1].Root()
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		document.Walk(root, func(n *yaml.Node) {
			if n.Kind == yaml.ScalarNode {
				got = append(got, fmt.Sprintf("%d: %s", n.Line, n.Value))
			}
		})
		if diff := cmp.Diff([]string{"3: a", "4: x/y", "5: 1.10", "6: null"}, got); diff != "" {
			t.Errorf("%q:\n%s", text, diff)
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	field := "  - name: field\n    required: true\n    maximum: 10\n    description: Some words about what it is for.\n"
	bundle := []byte(strings.Repeat("---\nkind: Widget\nspec:\n"+strings.Repeat(field, 200), 100))
	b.SetBytes(int64(len(bundle)))
	for b.Loop() {
		if _, err := document.Convert(bundle, document.YAML); err != nil {
			b.Fatal(err)
		}
	}
}

func TestABareTagMakesText(t *testing.T) {
	converted, err := document.Convert([]byte("---\né: ! 12\nb: [! yes, 12, a ! b]\n"), document.YAML)
	if want := `{"b":["yes",12,"a ! b"],"é":"12"}`; err != nil || string(converted[0].JSON) != want {
		t.Errorf("got %s and %v, want %s", converted[0].JSON, err, want)
	}
}
