package apply

import (
	"context"
	"strings"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// Preview says what applying objects would change, by server-side dry run. The pass has to be [Previewing].
func (p *Pass) Preview(ctx context.Context, objects []*object.Object) []change.Change {
	var changes []change.Change
	for _, out := range p.Apply(ctx, objects) {
		switch {
		case p.uncheckable(out) && p.neverServed(ctx, out.Object, out.Err) == "":
			changes = append(changes, change.NotYetKnown(out.Ref, out.Err))
		case out.failed():
			changes = append(changes, change.Failing(out.Ref, out.Err))
		default:
			changes = append(changes, p.changeOf(out))
		}
	}
	return changes
}

func (p *Pass) changeOf(out *Outcome) change.Change {
	c := change.Change{Object: out.Ref, Verb: out.Verb}
	for _, manager := range out.adopted {
		if manager != p.FieldManager {
			c.AdoptedFrom = append(c.AdoptedFrom, strings.ReplaceAll(manager, KubectlApply, "kubectl apply"))
		}
	}
	if out.Verb == change.Unchanged {
		return c
	}
	c.After = kube.WithoutServerFields(out.After)
	// The server has not filled in a replacement's defaults, so a comparison would mislead.
	if out.Verb != change.Replaced {
		c.Before = kube.WithoutServerFields(out.Before)
	}
	return c
}
