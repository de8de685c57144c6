package apply

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/step-upgrade/step/internal/kube"
)

// maxRounds bounds those of one apply: a retired version, a conflict, an adoption and a default in the way may each take one.
const maxRounds = 8

// write applies want by the pass's method, and returns the server's answer.
func (p *Pass) write(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	if p.ClientSide {
		return p.patchClientSide(ctx, out, want, dry)
	}
	want, err := p.withLeftStrings(ctx, out, want)
	if err != nil {
		return nil, err
	}
	return p.serverSideApply(ctx, out, want, dry)
}

// serverSideApply is a single request in the usual case.
func (p *Pass) serverSideApply(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (live *unstructured.Unstructured, err error) {
	overruling := false
	send := func(want *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if overruling {
			return p.overrule(ctx, out, want, dry)
		}
		return p.send(ctx, out, want, dry, p.Force)
	}
	shared := func(live *unstructured.Unstructured) map[int]*fieldpath.Set {
		return p.shared(out.Object, live, live)
	}
	// Adopting first makes it one change, so that no pod starts with both the old fields and the new.
	if p.Adopt && !dry {
		if _, err := p.adopt(ctx, out, dry, nil); err != nil {
			return nil, err
		}
	}
	for range maxRounds {
		live, err = send(want)
		conflicts := conflictsOf(err)
		strategy := strategyInTheWay(want, err)
		again := true
		var failure error
		switch {
		case len(conflicts) > 0:
			if foreign := p.foreign(ctx, out, conflicts); len(foreign) > 0 {
				return nil, p.conflictError(foreign)
			}
			if !dry {
				_, failure = p.adopt(ctx, out, dry, nil)
			}
			overruling = true
		case retiredIn(err) != "":
			again, failure = p.moveManagers(ctx, out, retiredIn(err), dry)
		case strategy != "" && dry:
			return tryWithStrategy(want, strategy, send)
		case strategy != "":
			failure = p.switchStrategy(ctx, out, want, strategy)
		case refusedByServer(err) && (!dry || !immutable(err)):
			// A field that the manifest has dropped may clash with a new one.
			again, failure = p.adopt(ctx, out, dry, func(live *unstructured.Unstructured) map[int]*fieldpath.Set { return p.injected(live, want, err) })
		case err != nil:
			return nil, err
		case !dry && len(p.adoptable(out.Object, live))+len(shared(live)) > 0:
			again, failure = p.adopt(ctx, out, dry, shared)
		default:
			return p.dropStaleAccount(ctx, out, want, live, dry)
		}
		switch {
		case errors.Is(failure, errNotAdopted):
			return nil, fmt.Errorf("%w: %w", failure, err)
		case failure != nil:
			return nil, failure
		case !again:
			return live, err
		}
	}
	return live, err
}

func (p *Pass) send(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry, force bool) (*unstructured.Unstructured, error) {
	options := metav1.ApplyOptions{FieldManager: p.FieldManager, Force: force, DryRun: kube.DryRun(dry)}
	return p.Client.Apply(ctx, out.Key, want, options)
}
