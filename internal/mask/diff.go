package mask

import (
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/sergi/go-diff/diffmatchpatch"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Diff is the hunks in which two forms of an object differ, with Secret values masked. Either may be nil.
func (m *Masker) Diff(from, to map[string]any) string {
	if from == nil && to == nil {
		return ""
	}
	before := asObject(from)
	after := asObject(to)
	old := render(before, after, "before")
	diff, _ := udiff.ToUnified("live", "planned", old, lineEdits(old, render(after, before, "after")), udiff.DefaultContextLines) // The edits fit the text.
	_, hunks, _ := strings.Cut(diff, "+++ planned\n")
	if SecretData(before) != nil || SecretData(after) != nil {
		return m.hide(hunks, inSecret)
	}
	return m.hide(hunks, inObject)
}

func asObject(content map[string]any) *unstructured.Unstructured {
	if content == nil {
		return nil
	}
	return &unstructured.Unstructured{Object: content}
}

// diffTimeout is when the search for the fewest changes to one object settles for more.
const diffTimeout = 10 * time.Second

// lineEdits finds the fewest lines that differ. The search in udiff gives up after about a hundred.
func lineEdits(before, after string) (edits []udiff.Edit) {
	differ := diffmatchpatch.New()
	differ.DiffTimeout = diffTimeout
	a, b, lines := differ.DiffLinesToRunes(before, after)
	at := 0
	for _, d := range differ.DiffCharsToLines(differ.DiffMainRunes(a, b, false), lines) {
		switch d.Type {
		case diffmatchpatch.DiffInsert:
			edits = append(edits, udiff.Edit{Start: at, End: at, New: d.Text})
			continue
		case diffmatchpatch.DiffDelete:
			edits = append(edits, udiff.Edit{Start: at, End: at + len(d.Text)})
		case diffmatchpatch.DiffEqual:
		}
		at += len(d.Text)
	}
	return edits
}

// render is an object as YAML. A Secret shows only which values differ from the other side's.
func render(u, other *unstructured.Unstructured, side string) string {
	if u == nil {
		return ""
	}
	object := u.DeepCopy().Object
	if data := SecretData(u); data != nil {
		theirs := SecretData(other)
		hidden := map[string]any{}
		for key, value := range data {
			hidden[key] = Masked
			if their, both := theirs[key]; both && their != value {
				hidden[key] = Masked + " (" + side + ")"
			}
		}
		object["data"] = hidden
	}
	text, _ := yaml.Marshal(object) // It came from JSON.
	return string(text)
}

// Object is a copy of an object with Secret values masked, wherever they stand.
func (m *Masker) Object(u *unstructured.Unstructured) *unstructured.Unstructured {
	hidden := u.DeepCopy()
	m.hideIn(hidden.Object)
	for key := range SecretData(u) {
		hidden.Object["data"].(map[string]any)[key] = Masked
	}
	return hidden
}

func (m *Masker) hideIn(node any) any {
	switch node := node.(type) {
	case map[string]any:
		for key, value := range node {
			node[key] = m.hideIn(value)
		}
	case []any:
		for i, item := range node {
			node[i] = m.hideIn(item)
		}
	case string:
		return m.hide(node, inObject)
	}
	return node
}
