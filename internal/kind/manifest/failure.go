package manifest

import (
	"context"
	"fmt"

	"github.com/step-upgrade/step/internal/kube"
)

// This file words the failure of a step.

// failure gathers the objects' errors into one, with Secret values masked.
func (p *pass) failure(ctx context.Context, outcomes []*Outcome) error {
	var lines []string
	for _, o := range outcomes {
		if o.err != nil {
			lines = append(lines, p.Mask.Message(fmt.Sprintf("%s: %v", o.Ref, o.err)))
		}
	}
	return kube.Failure(ctx, lines)
}

// learnSecret reads the live Secret behind a failure, whose message may repeat values that the manifest no longer has.
func (o *Outcome) learnSecret(ctx context.Context) {
	if o.err != nil && o.before == nil && o.api != nil && kindOf(o.object.Unstructured) == kindSecret {
		o.before, _ = kube.Get(ctx, o.api, o.Ref.Name)
	}
}
