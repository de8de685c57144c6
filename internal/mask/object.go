package mask

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// This file masks objects. It does so field by field, before YAML can quote or fold a value.

// Object is a copy of an object with the values of Secrets masked, and those that the caller gave as their placeholders.
func (m *Masker) Object(u *unstructured.Unstructured) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: m.object(u.Object, nil, "")}
}

// object masks one side of a diff. A Secret's data shows only which entries differ from the other side's.
func (m *Masker) object(content, other map[string]any, side string) map[string]any {
	if content == nil {
		return nil
	}
	data := SecretData(asObject(content))
	if data == nil {
		return m.hideInMap(content, inObject)
	}
	theirs := SecretData(asObject(other))
	hidden := map[string]any{}
	for key, value := range data {
		hidden[key] = Masked
		if their, both := theirs[key]; both && their != value {
			hidden[key] = Masked + " (" + side + ")"
		}
	}
	content = maps.Clone(content)
	content["data"] = hidden
	return m.hideInMap(content, inSecret)
}

func asObject(content map[string]any) *unstructured.Unstructured {
	if content == nil {
		return nil
	}
	return &unstructured.Unstructured{Object: content}
}

func (m *Masker) hideInMap(entries map[string]any, where setting) map[string]any {
	hidden := make(map[string]any, len(entries))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		shown := m.hide(key, inKey)
		if _, taken := hidden[shown]; taken {
			shown = fmt.Sprintf("%s (%d)", shown, len(hidden)+1)
		}
		hidden[shown] = m.hideIn(entries[key], where)
	}
	return hidden
}

func (m *Masker) hideIn(node any, where setting) any {
	switch node := node.(type) {
	case map[string]any:
		return m.hideInMap(node, where)
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			items[i] = m.hideIn(item, where)
		}
		return items
	}
	text := textOf(node)
	if hidden := m.hide(text, where); hidden != text {
		return hidden
	}
	return node
}

// textOf is a text or a number as it is written, and "" for anything else.
func textOf(scalar any) string {
	switch scalar := scalar.(type) {
	case string:
		return scalar
	case int64:
		return strconv.FormatInt(scalar, 10)
	case float64:
		return strconv.FormatFloat(scalar, 'f', -1, 64)
	}
	return ""
}
