package manifest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/sergi/go-diff/diffmatchpatch"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Diff shows what a step would change, by server-side dry run. Call it for a plan's steps in order.
func (a *Applier) Diff(ctx context.Context, request Request) (string, error) {
	request.Compare = true
	p, objects, err := a.begin(ctx, request)
	if err != nil {
		return "", err
	}
	p.mode, p.versions.chosen = previewing, a.previewed
	outcomes := p.applyAll(ctx, objects)

	p.warnOfInstallers(outcomes)

	var summary, details strings.Builder
	unchanged := 0
	for _, o := range outcomes {
		change := string(o.Change)
		if from := slices.DeleteFunc(o.adopted, func(m string) bool { return m == p.manager }); len(from) > 0 {
			change += ", and adopted from " + strings.ReplaceAll(strings.Join(from, " and "), clientSide, "kubectl apply")
		}
		switch {
		case p.uncheckable(o) && p.neverServed(ctx, o.object, o.err) == "":
			fmt.Fprintf(&summary, "%s: cannot be checked yet: %s\n", o.Ref, a.mask.message(o.err.Error()))
		case o.err != nil:
			fmt.Fprintf(&summary, "%s: would fail: %s\n", o.Ref, a.mask.message(o.err.Error()))
		case change == string(Unchanged):
			unchanged++
		default:
			fmt.Fprintf(&summary, "%s: %s\n", o.Ref, strings.TrimPrefix(change, string(Unchanged)+", and "))
			if hunks := unified(o); hunks != "" {
				fmt.Fprintf(&details, "--- %s\n%s", o.Ref, a.mask.diff(hunks, kindOf(o.object.Unstructured) == kindSecret))
			}
		}
	}
	if unchanged > 0 {
		fmt.Fprintf(&summary, "%d unchanged\n", unchanged)
	}
	return summary.String() + details.String(), context.Cause(ctx)
}

func unified(o *Outcome) string {
	before := o.before
	if o.Change == Replaced {
		before = nil // The server has not filled in the replacement's defaults, so a comparison would mislead.
	}
	old := render(before, o.after, "before")
	diff, _ := udiff.ToUnified("live", "planned", old, lineEdits(old, render(o.after, before, "after")), udiff.DefaultContextLines) // The edits fit the text.
	_, hunks, _ := strings.Cut(diff, "+++ planned\n")
	return hunks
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
	object := withoutServerFields(u)
	if data := secretData(u); data != nil {
		theirs, hidden := secretData(other), fields{}
		for key, value := range data {
			hidden[key] = masked
			if their, both := theirs[key]; both && their != value {
				hidden[key] = masked + " (" + side + ")"
			}
		}
		object["data"] = hidden
	}
	text, _ := yaml.Marshal(object) // It came from JSON.
	return string(text)
}
