package manifest

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
)

var errUnknown = errors.New("is not known until its step runs")

// applyOne brings one object to what its manifest asks, and fills in its outcome.
func (p *pass) applyOne(ctx context.Context, out *Outcome) (err error) {
	o := out.object
	if o.unknown != nil {
		return fmt.Errorf("%s %w", o.unknown.Text, errUnknown)
	}
	if out.resource, err = p.Resource(ctx, o.GroupVersionKind()); err != nil {
		return err
	}
	out.api = p.Client.Objects(out.resource, o.GetNamespace())
	want := o.DeepCopy()
	if err := p.resolveVersions(ctx, out, want); err != nil {
		return err
	}
	want.SetNamespace(out.resource.Scope(o.GetNamespace()))
	out.Ref = kube.RefOf(want)
	ctx = p.About(ctx, out.Ref, p.dry()) // Only now is it known whether the object has a namespace.

	isJob := kindOf(want) == kindJob && p.Chart == nil
	if (p.Compare || isJob || o.policy.maxAge > 0) && out.before == nil {
		if out.before, err = kube.Get(ctx, out.api, want.GetName()); err != nil {
			return err
		}
	}
	switch {
	case isJob:
		err = p.applyJob(ctx, out, want)
	case !o.policy.versioned && out.before != nil && !protected(want) && p.aged(o, out.before):
		err = p.renew(ctx, out, want)
	default:
		err = p.update(ctx, out, want)
	}
	if err != nil {
		return err
	}
	if out.applied = out.after; !p.dry() && o.policy.recreate && kindOf(want) == kindStatefulSet {
		if err := p.endStrandedPods(ctx, out); err != nil {
			return fmt.Errorf("cannot end the pods that do not fit it: %w", err)
		}
	}
	if p.mode != checking && out.Change != Replaced && out.Change != Awaited && (p.Chart == nil || !p.Chart.ClientSide) {
		p.findLeftovers(ctx, out)
	}
	if o.policy.maxAge > 0 && !isJob && (o.policy.versioned || !protected(want)) {
		out.Due = out.after.GetCreationTimestamp().Add(o.policy.maxAge).UTC()
	}
	switch {
	case out.Change != "":
		if !p.dry() {
			p.Emit(progress.ObjectChanged{Object: out.Ref, Change: string(out.Change)})
		}
	case !p.Compare:
		out.Change = Applied
	case out.before == nil:
		out.Change = Created
	case reflect.DeepEqual(kube.WithoutServerFields(out.before), kube.WithoutServerFields(out.after)):
		out.Change = Unchanged
	default:
		out.Change = Configured
	}
	return nil
}

func (p *pass) aged(o *Object, live metav1.Object) bool {
	return o.policy.maxAge > 0 && p.Now().Sub(live.GetCreationTimestamp().Time) >= o.policy.maxAge
}

// maxApplies bounds the rounds of one apply: a retired version, a conflict, an adoption and a default in the way may each take one.
const maxApplies = 8

// serverSideApply applies want. In the usual case that is a single request.
func (p *pass) serverSideApply(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (live *unstructured.Unstructured, err error) {
	if p.Chart != nil && p.Chart.ClientSide {
		return p.patchThreeWay(ctx, out, want, dry)
	}
	overruling := false
	apply := func(want *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if overruling {
			return p.overrule(ctx, out, want, dry)
		}
		return p.send(ctx, out, want, dry, p.Force)
	}
	// Adopting first makes it one change, so that no pod starts with both the old fields and the new.
	if p.Adopt && !dry {
		if _, err := p.adopt(ctx, out, dry); err != nil {
			return nil, err
		}
	}
	for round, again := 0, true; again && round < maxApplies; round++ {
		live, err = apply(want)
		var failure error
		switch conflicts, strategy := conflictsOf(err), strategyInTheWay(want, err); {
		case len(conflicts) > 0:
			if foreign := p.foreign(conflicts); len(foreign) > 0 {
				return nil, conflictError(foreign, p.Run == "" && p.Chart == nil)
			}
			if !dry {
				_, failure = p.adopt(ctx, out, dry)
			}
			overruling = true
		case retiredIn(err) != "":
			again, failure = p.moveManagers(ctx, out, retiredIn(err), dry)
		case strategy != "" && dry:
			return tryWithStrategy(want, strategy, apply)
		case strategy != "":
			failure = p.switchStrategy(ctx, out, want, strategy)
		case refusedByServer(err) && (!dry || !immutable(err)), err == nil && !dry && len(p.adoptable(out.object, live)) > 0:
			// A field that the manifest has dropped may clash with a new one.
			again, failure = p.adopt(ctx, out, dry)
		case err == nil:
			return p.dropStaleAccount(ctx, out, want, live, dry)
		default:
			again = false
		}
		if errors.Is(failure, errNotAdopted) {
			return nil, fmt.Errorf("%w: %w", failure, err)
		} else if failure != nil {
			return nil, failure
		}
	}
	return live, err
}

func (p *pass) send(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry, force bool) (*unstructured.Unstructured, error) {
	options := metav1.ApplyOptions{FieldManager: p.Manager, Force: force}
	if dry {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return kube.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return out.api.Apply(ctx, want.GetName(), want, options)
	})
}
