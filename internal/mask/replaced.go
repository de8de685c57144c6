package mask

import (
	"maps"
	"slices"
	"strings"
)

// This file hides what a hidden value replaces. That is probably the password before it, which no file has any more.

// field is where a scalar stands in an object. The items of a list share their field, unless they have names.
type field string

// withoutReplaced is the earlier form of an object, without the lines that are about to go from the fields that then hold a hidden value.
func (m *Masker) withoutReplaced(before, after map[string]any) map[string]any {
	if before == nil || after == nil {
		return before
	}
	planned := map[field][]string{}
	// A Secret's data is never shown, and has to be compared as it is.
	fields := maps.Clone(after)
	if SecretData(asObject(after)) != nil {
		delete(fields, "data")
	}
	mapScalars(fields, "", func(at field, scalar any) any {
		planned[at] = append(planned[at], textOf(scalar))
		return scalar
	})
	staying := map[field]map[string]bool{}
	for at, texts := range planned {
		if slices.ContainsFunc(texts, func(text string) bool { return len(m.covers(text, inObject)) > 0 }) {
			staying[at] = map[string]bool{}
			for line := range strings.SplitSeq(strings.Join(texts, "\n"), "\n") {
				staying[at][line] = true
			}
		}
	}
	return mapScalars(before, "", func(at field, scalar any) any {
		if staying[at] == nil {
			return scalar
		}
		return keepingOnly(staying[at], scalar)
	}).(map[string]any)
}

func keepingOnly(staying map[string]bool, scalar any) any {
	const gone = Masked + " (before)"
	var lines []string
	for line := range strings.SplitSeq(textOf(scalar), "\n") {
		switch {
		case line == "" || staying[line]:
			lines = append(lines, line)
		case len(lines) == 0 || lines[len(lines)-1] != gone:
			lines = append(lines, gone)
		}
	}
	if !slices.Contains(lines, gone) {
		return scalar
	}
	return strings.Join(lines, "\n")
}

// mapScalars copies a node, with each scalar as replace gives it.
func mapScalars(node any, at field, replace func(at field, scalar any) any) any {
	switch node := node.(type) {
	case map[string]any:
		entries := make(map[string]any, len(node))
		for key, entry := range node {
			entries[key] = mapScalars(entry, at+"."+field(key), replace)
		}
		return entries
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			entries, _ := item.(map[string]any)
			items[i] = mapScalars(item, at+"["+field(textOf(entries["name"]))+"]", replace)
		}
		return items
	}
	return replace(at, node)
}
