package apply

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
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

// patchClientSide creates an object, or sends the one patch that Helm would. Where Helm compares with the last
// deployed form, this compares with every form that the object may have now, so a failed revision leaves nothing behind.
func (p *Pass) patchClientSide(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	want = out.Object.AsSent(want)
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
	var earlier []*unstructured.Unstructured
	for _, o := range p.earlier[out.Object.ID()] {
		form := o.AsSent(o.Unstructured)
		form.SetNamespace(want.GetNamespace())
		earlier = append(earlier, form)
	}
	how, patch, err := clientSidePatch(earlier, want, live)
	if err != nil || string(patch) == "{}" {
		return live, err
	}
	return p.Patch(ctx, out.Key, how, patch, metav1.PatchOptions{FieldManager: p.FieldManager, DryRun: kube.DryRun(dry)})
}

func clientSidePatch(earlier []*unstructured.Unstructured, want, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	forms := make([][]byte, len(earlier))
	for i, form := range earlier {
		forms[i] = jsonOf(form)
	}
	typed, err := scheme.Scheme.New(want.GroupVersionKind())
	if err == nil {
		patch, err := strategicPatch(forms, jsonOf(want), jsonOf(live), typed)
		return types.StrategicMergePatchType, patch, err
	}
	if !runtime.IsNotRegisteredError(err) {
		return "", nil, err
	}
	// Of an object that is being taken over, no form says what it has now.
	if len(forms) == 0 || kube.HelmReleaseOf(live) != kube.HelmReleaseOf(want) {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(jsonOf(want), jsonOf(want), jsonOf(live))
		return types.MergePatchType, patch, err
	}
	patch, err := changesSince(forms, jsonOf(want))
	return types.MergePatchType, patch, err
}

func jsonOf(u *unstructured.Unstructured) []byte {
	text, _ := json.Marshal(u.Object) // It came from JSON.
	return text
}

// strategicPatch sets all that is wanted, and removes what any of the forms has beside that.
func strategicPatch(forms [][]byte, want, live []byte, typed runtime.Object) ([]byte, error) {
	keys, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	if len(forms) == 0 {
		forms = [][]byte{want}
	}
	union := forms[0]
	for _, form := range forms[1:] {
		if bytes.Equal(form, want) {
			continue // It has nothing to remove.
		}
		union, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(union, form, keys)
		if err != nil {
			return nil, err
		}
	}
	return strategicpatch.CreateThreeWayMergePatch(union, want, live, keys, true)
}

// changesSince has only the fields in which a form differs from what is wanted. So a custom resource keeps an edit of any other field.
func changesSince(forms [][]byte, want []byte) ([]byte, error) {
	all := []byte("{}")
	for _, form := range forms {
		patch, err := jsonpatch.CreateMergePatch(form, want)
		if err == nil {
			all, err = jsonpatch.MergeMergePatches(all, patch)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
