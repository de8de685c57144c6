package crd_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/kube/crd"
)

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	var object map[string]any
	if err := cmp.Or(err, utiljson.Unmarshal(data, &object)); err != nil {
		t.Fatal(err)
	}
	return object
}

// definition has versions that are each given as their own fields and those of their spec's schema.
func definition(t *testing.T, more string, versions ...[2]string) crd.Definition {
	t.Helper()
	var list []string
	for _, v := range versions {
		list = append(list, fmt.Sprintf("{%s, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, %s}}}}}", v[0], v[1]))
	}
	text := fmt.Sprintf("{status: {storedVersions: [v1]}, spec: {%s versions: [%s]}}", more, strings.Join(list, ", "))
	return crd.Definition{Unstructured: &unstructured.Unstructured{Object: parse(t, text)}}
}

const stored = "name: v1, served: true, storage: true"

func TestWhatANewSchemaDoesToAnObject(t *testing.T) {
	const (
		a        = "properties: {a: {type: string}}"
		b        = "properties: {b: {type: string}}"
		open     = "x-kubernetes-preserve-unknown-fields: true"
		inList   = "properties: {list: {type: array, items: {type: object, %s}}}"
		aIsShort = a + ", x-kubernetes-validations: [{rule: 'self.a.size() < 3'}]"
	)
	for name, c := range map[string]struct{ from, to, spec, dropped, rejected, lacks string }{
		"a new field":               {from: a, to: "properties: {a: {type: string}, b: {type: string}}", spec: "a: x"},
		"a dropped field":           {from: a, to: b, spec: "a: x", dropped: "spec.a", lacks: "the field spec.a"},
		"one that it does not use":  {from: a, to: b, lacks: "the field spec.a"},
		"one in a list":             {from: fmt.Sprintf(inList, a), to: fmt.Sprintf(inList, b), spec: "list: [{}, {a: x}]", dropped: "spec.list[1].a", lacks: "the field spec.list[].a"},
		"unknown fields":            {from: open, to: a, spec: "a: x, c: z", dropped: "spec.c", lacks: "the field spec.*"},
		"a schema that opens up":    {from: a, to: open, spec: "a: x"},
		"its old default":           {from: "properties: {a: {type: integer, default: 3}}", to: b, spec: "a: 3", lacks: "the field spec.a"},
		"not its old default":       {from: "properties: {a: {type: integer, default: 3}}", to: b, spec: "a: 0", dropped: "spec.a", lacks: "the field spec.a"},
		"an empty map":              {from: "properties: {a: {type: object}}", to: b, spec: "a: {}", lacks: "the field spec.a"},
		"a required field":          {from: b, to: b + ", required: [b]", rejected: "spec.b is required"},
		"one with a default":        {from: a, to: "required: [b], properties: {a: {type: string}, b: {type: string, default: x}}"},
		"one that was defaulted":    {from: "properties: {a: {type: string, default: x}}", to: a + ", required: [a]", spec: "a: x"},
		"another type":              {from: a, to: "properties: {a: {type: integer}}", spec: "a: x", rejected: "spec.a is not valid"},
		"a default that is no more": {from: "properties: {a: {type: string, default: x}}", to: "properties: {a: {type: string, enum: [z]}}", spec: "a: x"},
		"invalid before":            {from: "properties: {a: {type: string, maxLength: 2}}", to: "properties: {a: {type: string, maxLength: 1}}", spec: "a: xyz"},
		"a new rule":                {from: a, to: aIsShort, spec: "a: xyz", rejected: "spec is not valid"},
		"a rule that it meets":      {from: a, to: aIsShort, spec: "a: x"},
		"a rule on changes":         {from: a, to: a + ", x-kubernetes-validations: [{rule: self == oldSelf}]", spec: "a: x"},
	} {
		live := definition(t, "", [2]string{stored, c.from})
		next := definition(t, "", [2]string{stored, c.to})
		checker, err := crd.Transitions(live, next)[0].Checker()
		lacks, failure := crd.Lacks(next, live)
		if err != nil || failure != nil {
			t.Fatal(name, err, failure)
		}
		object := parse(t, "{apiVersion: a/v1, kind: A, metadata: {name: a}, status: {gone: true}, spec: {"+c.spec+"}}")
		got := [3]string{strings.Join(checker.Dropped(object), " "), strings.Join(checker.Rejected(t.Context(), object), " "), lacks}
		if want := [3]string{c.dropped, c.rejected, c.lacks}; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestWhichSchemasStoredObjectsMeet(t *testing.T) {
	const webhook = "conversion: {strategy: Webhook},"
	v := func(name string, storage bool, field string) [2]string {
		return [2]string{fmt.Sprintf("name: %s, served: true, storage: %t", name, storage), "properties: {" + field + ": {type: string}}"}
	}
	both := definition(t, "", v("v1", true, "a"), v("v2", false, "b"))
	for name, c := range map[string]struct {
		next crd.Definition
		want string
	}{
		"no change":                     {both, ""},
		"the stored version":            {definition(t, "", v("v1", true, "c"), v("v2", false, "b")), "v1>v1"},
		"a version that is only served": {definition(t, "", v("v1", true, "a"), v("v2", false, "c")), ""},
		"another storage version":       {definition(t, "", v("v1", false, "a"), v("v2", true, "b")), "v1>v2"},
		"with a webhook":                {definition(t, webhook, v("v1", false, "a"), v("v2", true, "b")), ""},
		"that changes too":              {definition(t, webhook, v("v1", false, "a"), v("v2", true, "c")), "v2>v2"},
		"a new one, with a webhook":     {definition(t, webhook, v("v1", false, "a"), v("v3", true, "c")), ""},
	} {
		var got []string
		for _, transition := range crd.Transitions(both, c.next) {
			got = append(got, transition.From.Name+">"+transition.To.Name)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
