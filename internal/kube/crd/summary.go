package crd

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/prose"
)

// This file sums up how the schemas of two forms of a CRD differ, as their lines are too many to read.

// fields is a part of an object.
type fields = map[string]any

// Summarize has a line for each version that comes or goes, and for each field that a version gains, loses or has other rules for. Either form may be nil.
func Summarize(before, after map[string]any) string {
	from := Definition{&unstructured.Unstructured{Object: before}}
	to := Definition{&unstructured.Unstructured{Object: after}}
	var text strings.Builder
	for _, v := range from.Versions() {
		if to.Version(v.Name).Name == "" {
			fmt.Fprintf(&text, "version %s: removed\n", v.Name)
		}
	}
	for _, v := range to.Versions() {
		old := from.Version(v.Name)
		if old.Name == "" {
			fmt.Fprintf(&text, "version %s: added\n", v.Name)
		} else if !reflect.DeepEqual(old.schema, v.schema) {
			var d schemaDiff
			d.compare(old.schema, v.schema, "")
			fmt.Fprintf(&text, "version %s: %s", v.Name, d.String())
		}
	}
	return text.String()
}

// schemaDiff has the paths of fields. What lies below one that is added or removed is not listed.
type schemaDiff struct{ added, removed, changed []string }

func (d *schemaDiff) compare(from, to fields, path string) {
	if !reflect.DeepEqual(rulesOf(from), rulesOf(to)) {
		d.changed = append(d.changed, path)
	}
	old := childrenOf(from)
	now := childrenOf(to)
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if now[name] == nil {
			d.removed = append(d.removed, path+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if old[name] == nil {
			d.added = append(d.added, path+name)
		} else {
			d.compare(old[name], now[name], path+name)
		}
	}
}

// childrenOf gives the schemas below one, by what each adds to its path.
func childrenOf(schema fields) map[string]fields {
	children := map[string]fields{}
	properties, _ := schema["properties"].(fields)
	for name, property := range properties {
		children["."+name], _ = property.(fields)
	}
	for key, suffix := range map[string]string{"items": "[]", "additionalProperties": ".*"} {
		if child, isSchema := schema[key].(fields); isSchema {
			children[suffix] = child
		}
	}
	return children
}

// rulesOf is a schema without its children and its prose.
func rulesOf(schema fields) fields {
	rules := fields{}
	for key, value := range schema {
		_, isMap := value.(fields)
		isChild := isMap && slices.Contains([]string{"properties", "items", "additionalProperties"}, key)
		if !isChild && !slices.Contains([]string{"description", "title", "example", "externalDocs"}, key) {
			rules[key] = value
		}
	}
	return rules
}

// String names every field that goes, as that may lose data, and the first few of the others.
func (d *schemaDiff) String() string {
	const shown = 10
	if len(d.added)+len(d.removed)+len(d.changed) == 0 {
		return "only descriptions differ\n"
	}
	text := fmt.Sprintf("fields: %d added, %d removed, %d with other rules\n", len(d.added), len(d.removed), len(d.changed))
	list := func(sign string, paths []string) {
		for _, path := range paths {
			text += fmt.Sprintf("  %s %s\n", sign, cmp.Or(strings.TrimPrefix(path, "."), "the object itself"))
		}
	}
	list("-", d.removed)
	list("+", prose.FirstFew(d.added, shown))
	list("~", prose.FirstFew(d.changed, shown))
	return text
}

// WithoutSchemas is a CRD without them, and nil for nil. It shares all else with the original.
func WithoutSchemas(definition map[string]any) map[string]any {
	spec, hasSpec := definition["spec"].(fields)
	if !hasSpec {
		return definition
	}
	var versions []any
	for _, v := range kube.MapsAt(spec, "versions") {
		v = maps.Clone(v)
		delete(v, "schema")
		versions = append(versions, v)
	}
	spec = maps.Clone(spec)
	spec["versions"] = versions
	definition = maps.Clone(definition)
	definition["spec"] = spec
	return definition
}
