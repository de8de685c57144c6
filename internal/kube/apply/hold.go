package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/scale"
	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps applying a workload from starting it while a Scale is in effect.

// Hold is a Scale that is in effect.
type Hold struct {
	Scale *steps.Scale
	// Back is what the Scales of its undo choose.
	Back []steps.Choice
	// Scaled are the workloads that it has scaled, as far as the record has them.
	Scaled []checkpoint.Scaled
	// Blank is the memory of this upgrade, without counts.
	Blank scale.Memory
}

// hold gives want the count that a Scale has set, and has the workload come back to the count that want had. It reports whether it has.
func (p *Pass) hold(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (bool, error) {
	if len(p.Holds) == 0 || !out.Key.Resource.HasScale {
		return false, nil
	}
	if err := p.ReadBefore(ctx, out); err != nil {
		return false, err
	}
	memory, held, err := p.memoryFor(ctx, out, want)
	if !held || err != nil {
		return false, err
	}
	paths, err := scale.PathsOf(ctx, p.Client, out.Key.Resource)
	if err != nil {
		return false, err
	}
	if count, given := scale.Count(want, paths.Spec); given {
		memory.Replicas = count
	}
	if policy := scale.ClaimPolicyOf(want); policy != "" {
		memory.HeldClaims = policy == scale.DeleteClaims
	}
	if memory.HeldClaims {
		err = scale.SetClaimPolicy(want.Object, scale.RetainClaims)
	}
	if !p.Dry() {
		p.Changed(change.Change{Object: out.Ref, Verb: change.Held, Reason: fmt.Sprintf("at %d while its Scale is in effect; it comes back to %d", memory.Set, memory.Replicas)})
	}
	return true, errors.Join(err,
		unstructured.SetNestedField(want.Object, memory.Set, paths.Spec...),
		unstructured.SetNestedField(want.Object, memory.Stamp(), "metadata", "annotations", kube.ReplicasStamp))
}

// memoryFor is that of a workload which a Scale in effect chooses. One that is made only now gets a new one, unless nothing would bring it up.
func (p *Pass) memoryFor(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (scale.Memory, bool, error) {
	labelled := cmp.Or(out.Before, want).GetLabels()
	for _, hold := range slices.Backward(p.Holds) {
		chosen, err := p.chooser(ctx).Chooses(hold.Scale.Chosen, out.Key, labelled)
		if err != nil {
			return scale.Memory{}, false, err
		}
		scaled := slices.IndexFunc(hold.Scaled, func(s checkpoint.Scaled) bool { return s.Workload == out.Key.Workload() })
		if !chosen && scaled < 0 {
			continue
		}
		if out.Before != nil && scale.MemoryOf(out.Before).Upgrade == hold.Blank.Upgrade {
			return scale.MemoryOf(out.Before), true, nil
		}
		memory := hold.Blank
		memory.Set = hold.Scale.Replicas
		switch {
		case out.Before != nil:
			return memory, false, nil
		case scaled >= 0:
			memory.Replicas = hold.Scaled[scaled].Replicas
			return memory, true, nil
		}
		memory.Replicas = 1 // as Kubernetes has it, unless want says otherwise
		named := slices.DeleteFunc(slices.Clone(hold.Scale.Chosen), steps.Choice.Selects)
		comesBack, err := p.chooser(ctx).Chooses(slices.Concat(hold.Back, named), out.Key, labelled)
		return memory, comesBack, err
	}
	return scale.Memory{}, false, nil
}

func (p *Pass) chooser(ctx context.Context) *kube.Chooser {
	p.chooserMade.Do(func() { p.madeChooser = p.NewChooser(ctx) })
	return p.madeChooser
}
