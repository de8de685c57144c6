package manifest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/kube"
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
		if from := slices.DeleteFunc(o.adopted, func(m string) bool { return m == p.Manager }); len(from) > 0 {
			change += ", and adopted from " + strings.ReplaceAll(strings.Join(from, " and "), clientSide, "kubectl apply")
		}
		switch {
		case p.uncheckable(o) && p.neverServed(ctx, o.object, o.err) == "":
			fmt.Fprintf(&summary, "%s: cannot be checked yet: %s\n", o.Ref, a.Mask.Message(o.err.Error()))
		case o.err != nil:
			fmt.Fprintf(&summary, "%s: would fail: %s\n", o.Ref, a.Mask.Message(o.err.Error()))
		case change == string(Unchanged):
			unchanged++
		default:
			fmt.Fprintf(&summary, "%s: %s\n", o.Ref, strings.TrimPrefix(change, string(Unchanged)+", and "))
			if o.Change == Replaced {
				o.before = nil // The server has not filled in the replacement's defaults, so a comparison would mislead.
			}
			if hunks := a.Mask.Diff(kube.Stripped(o.before), kube.Stripped(o.after)); hunks != "" {
				fmt.Fprintf(&details, "--- %s\n%s", o.Ref, hunks)
			}
		}
	}
	if unchanged > 0 {
		fmt.Fprintf(&summary, "%d unchanged\n", unchanged)
	}
	return summary.String() + details.String(), context.Cause(ctx)
}
