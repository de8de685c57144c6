package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube"
)

// patchThreeWay creates an object or patches it, and removes the fields that an earlier form of it had.
// Helm 3 compares a custom resource only with its last form, and so would miss what a stopped attempt has changed.
func (p *Pass) patchThreeWay(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	live, err := p.Get(ctx, out.Key)
	if err == nil && live == nil {
		live, err = p.Create(ctx, out.Key.Resource, want, metav1.CreateOptions{FieldManager: p.FieldManager, DryRun: kube.DryRun(dry)})
		if !apierrors.IsAlreadyExists(err) {
			return live, err
		}
		live, err = p.Get(ctx, out.Key) // The answer to the first try was lost.
	}
	if err != nil || live == nil {
		return nil, cmp.Or(err, errors.New("was deleted while it was applied"))
	}
	forms := p.earlier[out.Object.ID()]
	if forms == nil {
		forms = []*unstructured.Unstructured{want}
	}
	for _, form := range slices.Backward(forms) {
		how, patch, err := threeWay(form, want, live)
		if err == nil && string(patch) != "{}" {
			live, err = p.Patch(ctx, out.Key, how, patch, metav1.PatchOptions{FieldManager: p.FieldManager, DryRun: kube.DryRun(dry)})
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
	keys, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return "", nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(texts[0], texts[1], texts[2], keys, true)
	return types.StrategicMergePatchType, patch, err
}
