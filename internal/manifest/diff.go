package manifest

import (
	"context"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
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
	p.dry, p.preview, p.versions.chosen = true, true, a.previewed
	outcomes := p.applyAll(ctx, objects)

	mask := a.mask(request.Release, outcomes)
	var text strings.Builder
	unchanged := 0
	for _, o := range outcomes {
		switch {
		case uncheckable(o.err):
			fmt.Fprintf(&text, "%s: cannot be checked yet: %v\n", o.Ref, o.err)
		case o.err != nil:
			fmt.Fprintf(&text, "%s: would fail: %s\n", o.Ref, mask.Replace(o.err.Error()))
		case fromClientSide(o.before) && (o.Change == Unchanged || o.Change == Configured):
			fmt.Fprintf(&text, "%s: adopted from kubectl apply, which also removes the fields that the manifest lacks; a dry run cannot show those\n", o.Ref)
			text.WriteString(mask.Replace(unified(o)))
		case o.Change == Unchanged:
			unchanged++
		default:
			fmt.Fprintf(&text, "%s: %s\n", o.Ref, o.Change)
			text.WriteString(mask.Replace(unified(o)))
		}
	}
	if unchanged > 0 {
		fmt.Fprintf(&text, "%d unchanged\n", unchanged)
	}
	return text.String(), context.Cause(ctx)
}

func unified(o *Outcome) string {
	before := o.before
	if o.Change == Replaced {
		before = nil // The server has not filled in the replacement's defaults, so a comparison would mislead.
	}
	diff := udiff.Unified("live", "planned", render(before, o.after, "before"), render(o.after, before, "after"))
	if _, hunks, found := strings.Cut(diff, "+++ planned\n"); found {
		return hunks
	}
	return diff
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
