package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file applies the objects of a Helm chart in Helm's own ways: in its order, as its field manager, and by the release's method.

// Chart is objects of a chart, which stand in for a step's own in a [Request].
type Chart struct {
	Objects []*Object
	// ClientSide has them patched as Helm 3 does. Earlier are then the forms that they may have now, oldest first.
	ClientSide bool
	Earlier    []*Object
}

// ParseChart reads what a chart has rendered for a revision. With an error, it still returns every object that has a name.
func (l *Library) ParseChart(sources []steps.Source, namespace string, revision int) ([]*Object, error) {
	p := &parser{namespace: namespace, mask: l.mask, revision: revision}
	for _, source := range sources {
		p.source(source)
	}
	last := map[identity]*Object{}
	for _, o := range p.objects {
		last[o.identity()], o.policy = o, policy{recreate: o.policy.recreate}
	}
	return slices.DeleteFunc(p.objects, func(o *Object) bool { return last[o.identity()] != o }), p.problems.Err()
}

// nameGenerated gives an object of a chart that asks for a generated name one by which it can be found again.
func nameGenerated(o *Object, revision int) {
	if prefix := o.GetGenerateName(); o.GetName() == "" && prefix != "" {
		o.SetName(fmt.Sprintf("%.52s%.4s-%d", prefix, hash(o.Unstructured), revision))
		o.SetGenerateName("")
	}
}

// NoteChart lets the checks of a release's other steps know the kinds and namespaces that a Helm step brings.
func (l *Library) NoteChart(step steps.Step, objects []*Object) {
	l.charts[keyOf(step)] = slices.DeleteFunc(slices.Clone(objects), func(o *Object) bool {
		return !slices.Contains([]groupKind{kindDefinition, kindAPIService, kindNamespace}, kindOf(o.Unstructured))
	})
}

// CRDsBefore lists the CRDs that a release's checked steps bring before one of them.
func (l *Library) CRDsBefore(release *steps.Release, before steps.ID) (found []*Object) {
	for _, step := range release.Steps {
		for _, o := range slices.Concat(l.parsed[keyOf(step)], l.charts[keyOf(step)]) {
			if step.ID.Compare(before) < 0 && kindOf(o.Unstructured) == kindDefinition {
				found = append(found, o)
			}
		}
	}
	return found
}

// Serves lists the kinds that a CRD serves.
func (o *Object) Serves() (kinds []schema.GroupVersionKind) {
	for _, version := range mapsAt(o.Object, "spec.versions") {
		if version["served"] == true && kindOf(o.Unstructured) == kindDefinition {
			kinds = append(kinds, schema.GroupVersionKind{Group: kube.Text(o.Object, "spec", "group"), Version: kube.Text(version, "name"), Kind: kube.Text(o.Object, "spec", "names", "kind")})
		}
	}
	return kinds
}

// sameKind splits off the first objects, as far as they are of one kind.
func sameKind(objects []*Object) (wave, rest []*Object) {
	n := 1
	for n < len(objects) && kindOf(objects[n].Unstructured) == kindOf(objects[0].Unstructured) {
		n++
	}
	return objects[:n], objects[n:]
}

// Live is the object as it was last seen.
func (o *Outcome) Live() *unstructured.Unstructured { return o.after }

// Find reads objects, to be awaited as if they had just been applied. It leaves out those that do not exist.
func (a *Applier) Find(ctx context.Context, objects []*Object) ([]*Outcome, error) {
	found := make([]*Outcome, len(objects))
	kube.Parallel(len(objects), func(i int) {
		out := &Outcome{object: objects[i], Ref: kube.RefOf(objects[i].Unstructured)}
		if out.resource, out.err = a.Resource(ctx, out.object.GroupVersionKind()); out.err == nil {
			out.Ref.Namespace, out.api = out.resource.Scope(out.Ref.Namespace), a.Client.Objects(out.resource, out.Ref.Namespace)
			out.after, out.err = kube.Get(ctx, out.api, out.Ref.Name)
		}
		out.applied, found[i] = out.after, out
	})
	for _, out := range found {
		if out.err != nil && !errors.Is(out.err, kube.ErrNotServed) {
			return nil, fmt.Errorf("%s: %w", out.Ref, out.err)
		}
	}
	return slices.DeleteFunc(found, func(out *Outcome) bool { return out.after == nil }), nil
}

// Await waits until objects of a chart that have been applied or found are ready.
func (a *Applier) Await(ctx context.Context, outcomes []*Outcome) error {
	p := a.newPass(Request{Chart: &Chart{}})
	p.await(ctx, outcomes)
	return p.failure(ctx, outcomes)
}

// patchThreeWay creates an object or patches it, and removes the fields that an earlier form of it had.
// Helm 3 compares a custom resource only with its last form, and so would miss what a stopped attempt has changed.
func (p *pass) patchThreeWay(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	var dryRun []string
	if dry {
		dryRun = []string{metav1.DryRunAll}
	}
	live, err := kube.Get(ctx, out.api, want.GetName())
	if err == nil && live == nil {
		live, err = kube.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
			return out.api.Create(ctx, want, metav1.CreateOptions{FieldManager: p.Manager, DryRun: dryRun})
		})
		if !apierrors.IsAlreadyExists(err) {
			return live, err
		}
		live, err = kube.Get(ctx, out.api, want.GetName()) // The answer to the first try was lost.
	}
	if err != nil || live == nil {
		return nil, cmp.Or(err, errors.New("was deleted while it was applied"))
	}
	forms := []*unstructured.Unstructured{want}
	if earlier := p.earlier[out.object.identity()]; earlier != nil {
		forms = earlier
	}
	for _, form := range slices.Backward(forms) {
		kind, patch, err := threeWay(form, want, live)
		if err == nil && string(patch) != "{}" {
			live, err = kube.Patch(ctx, out.api, want.GetName(), kind, patch, metav1.PatchOptions{FieldManager: p.Manager, DryRun: dryRun})
		}
		if err != nil || dry {
			return live, err // A second dry run would not build on the first.
		}
	}
	return live, nil
}

func threeWay(earlier, want, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	var texts [3][]byte
	for i, u := range []*unstructured.Unstructured{earlier, want, live} {
		texts[i], _ = json.Marshal(u.Object) // It came from JSON.
	}
	typed, err := scheme.Scheme.New(want.GroupVersionKind())
	if runtime.IsNotRegisteredError(err) {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(texts[0], texts[1], texts[2])
		return types.MergePatchType, patch, err
	}
	var patch []byte
	meta, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err == nil {
		patch, err = strategicpatch.CreateThreeWayMergePatch(texts[0], texts[1], texts[2], meta, true)
	}
	return types.StrategicMergePatchType, patch, err
}
