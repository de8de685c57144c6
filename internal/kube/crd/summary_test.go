package crd_test

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/kube/crd"
	"github.com/step-upgrade/step/test/harness"
)

func TestSummarize(t *testing.T) {
	form := func(versions string) (definition map[string]any) {
		if versions != "" {
			harness.Must(t, yaml.Unmarshal([]byte("spec: {versions: ["+versions+"]}"), &definition))
		}
		return definition
	}
	v1 := func(schema string) string { return "{name: v1, schema: {openAPIV3Schema: " + schema + "}}" }
	for name, c := range map[string]struct{ before, after, want string }{
		"the same":  {v1("{type: object}"), v1("{type: object}"), ""},
		"created":   {"", v1("{}"), "version v1: added\n"},
		"versions":  {v1("{}"), "{name: v2}", "version v1: removed\nversion v2: added\n"},
		"only text": {v1("{description: a}"), v1("{description: b}"), "version v1: only descriptions differ\n"},
		"a field that is called description": {
			v1("{properties: {description: {type: string}}}"), v1("{required: [a], properties: {a: {properties: {b: {}}}}}"),
			"version v1: fields: 1 added, 1 removed, 1 with other rules\n  - description\n  + a\n  ~ the object itself\n",
		},
		"in lists and maps": {
			v1("{properties: {a: {items: {additionalProperties: {type: string}}}}}"), v1("{properties: {a: {items: {additionalProperties: {type: integer}}}}}"),
			"version v1: fields: 0 added, 0 removed, 1 with other rules\n  ~ a[].*\n",
		},
	} {
		harness.Equal(t, name, crd.Summarize(form(c.before), form(c.after)), c.want)
	}
}
