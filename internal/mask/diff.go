package mask

import (
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/sergi/go-diff/diffmatchpatch"
	"sigs.k8s.io/yaml"
)

// Diff is the hunks in which two forms of an object differ, masked as by [Masker.Object]. Either may be nil.
func (m *Masker) Diff(from, to map[string]any) string {
	return PlainDiff(m.object(m.withoutReplaced(from, to), to, "before"), m.object(to, from, "after"))
}

// PlainDiff is [Masker.Diff] for a person who has asked to see everything.
func PlainDiff(from, to map[string]any) string {
	if from == nil && to == nil {
		return ""
	}
	old := render(from)
	diff, _ := udiff.ToUnified("live", "planned", old, lineEdits(old, render(to)), udiff.DefaultContextLines) // The edits fit the text.
	_, hunks, _ := strings.Cut(diff, "+++ planned\n")
	return hunks
}

func render(object map[string]any) string {
	if object == nil {
		return ""
	}
	text, _ := yaml.Marshal(object) // It came from JSON.
	return string(text)
}

// diffTimeout is when the search for the fewest changes to one object accepts more.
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
