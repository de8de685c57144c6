package apply

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/scale"
	"github.com/step-upgrade/step/internal/steps"
)

// This file works out what the release's later actions have made of an object. That is how it has to stay.

// LaterAction is one that has run after a step.
type LaterAction struct {
	steps.Action
	// Unsure is set if it may have done only a part of its work, or been undone. Unknown is set if it has a placeholder without a value.
	Unsure, Unknown bool
	// Deleted are the digests of the keys that its step's selectors have deleted, whatever labels their manifests give them.
	Deleted []steps.Digest
}

// withoutRemoved leaves out the objects that a later action has deleted, or has left in an unknown form.
func (p *Pass) withoutRemoved(ctx context.Context, objects []*object.Object) []*object.Object {
	if len(p.Later) == 0 {
		return objects
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool {
		r, err := p.Resource(ctx, o.GroupVersionKind())
		if err != nil {
			return p.deletesKind(o)
		}
		stays, err := p.afterActions(ctx, &Outcome{Key: r.Key(o.GetNamespace(), o.GetName())}, o.DeepCopy())
		return !stays && err == nil // Applying or comparing it reports an error.
	})
}

// deletesKind is for an object whose kind is not served, as an action may have deleted its CRD too.
func (p *Pass) deletesKind(o *object.Object) bool {
	return slices.ContainsFunc(p.Later, func(later LaterAction) bool {
		deletion, deletes := later.Action.(*steps.Delete)
		return deletes && deletion.MayMatch(o.ID().Kind, o.GetNamespace(), o.GetName())
	})
}

// afterActions does to want what the later actions have done to its object. It reports whether the object is still to be there.
func (p *Pass) afterActions(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (stays bool, err error) {
	if len(p.Later) == 0 {
		return true, nil
	}
	digest := out.Key.Digest()
	var unscaled *int64
	var lastScale *steps.Scale
	for _, later := range p.Later {
		chosen, err := p.chooser(ctx).Chooses(later.Choices(), out.Key, want.GetLabels())
		if err != nil {
			return false, err
		}
		if slices.Contains(later.Deleted, digest) || (chosen && later.Unknown) {
			return false, nil
		}
		if !chosen {
			continue
		}
		switch action := later.Action.(type) {
		case *steps.Delete:
			return false, nil
		case *steps.Patch:
			if !later.Unsure || isPatched(out.Before, action) {
				err = patchLocally(want, out.Before, action)
			}
		case *steps.Scale:
			unscaled, err = p.scaleLocally(ctx, out, want, action, later.Unsure, unscaled)
			lastScale = action
		}
		if err != nil {
			return false, err
		}
	}
	if lastScale != nil && unscaled == nil && !lastScale.Previous && p.Mode != Comparing {
		return true, p.countAsScaled(ctx, out, want, lastScale.Replicas)
	}
	return true, nil
}

// countAsScaled is for a manifest that leaves its count to a Scale. A workload that is made again gets that count, and then keeps whichever it has.
func (p *Pass) countAsScaled(ctx context.Context, out *Outcome, want *unstructured.Unstructured, count int64) error {
	paths, err := scale.PathsOf(ctx, p.Client, out.Key.Resource)
	if err != nil {
		return err
	}
	if live := out.Before; live != nil {
		if !p.managerFields(live).Has(pathOf(paths.Spec...)) {
			return nil
		}
		count, _ = scale.Count(live, paths.Spec)
	}
	return unstructured.SetNestedField(want.Object, count, paths.Spec...)
}

// isPatched reports whether an object has all that a Patch does.
func isPatched(live *unstructured.Unstructured, action *steps.Patch) bool {
	if live == nil {
		return false
	}
	patched := live.DeepCopy()
	return patchLocally(patched, nil, action) == nil && reflect.DeepEqual(patched, live)
}

// scaleLocally returns the count that want had before its first Scale.
func (p *Pass) scaleLocally(ctx context.Context, out *Outcome, want *unstructured.Unstructured, action *steps.Scale, unsure bool, unscaled *int64) (*int64, error) {
	paths, err := scale.PathsOf(ctx, p.Client, out.Key.Resource)
	if err != nil {
		return nil, err
	}
	count, given := scale.Count(want, paths.Spec)
	if !given {
		return nil, nil
	}
	unscaled = cmp.Or(unscaled, &count)
	to := action.Replicas
	switch {
	case unsure && out.Before != nil:
		to, _ = scale.Count(out.Before, paths.Spec)
	case action.Previous:
		to = *unscaled
	}
	deletesClaims := scale.ClaimPolicyOf(want) == scale.DeleteClaims
	if deletesClaims && out.Before != nil && scale.MemoryOf(out.Before).HeldClaims {
		err = scale.SetClaimPolicy(want.Object, scale.RetainClaims)
	}
	return unscaled, errors.Join(err, unstructured.SetNestedField(want.Object, to, paths.Spec...))
}

func patchLocally(want, live *unstructured.Unstructured, action *steps.Patch) error {
	// Through JSON, it gets the types that the objects have.
	var body fields
	text, err := json.Marshal(action.Body)
	if err == nil {
		err = utiljson.Unmarshal(text, &body)
	}
	if err != nil {
		return err
	}
	if object.KindOf(want) == object.Secret {
		foldStrings(body)
	}
	if live != nil {
		dropLostFields(body, want.Object, live.Object)
	}
	text, _ = json.Marshal(body) // It came from JSON.
	if typed, unknown := scheme.Scheme.New(want.GroupVersionKind()); action.Strategic && unknown == nil {
		text, err = strategicpatch.StrategicMergePatch(jsonOf(want), text, typed)
	} else {
		text, err = jsonpatch.MergePatch(jsonOf(want), text)
	}
	if err != nil {
		return err
	}
	return want.UnmarshalJSON(text)
}

// foldStrings moves a patch's stringData to data, as the server does.
func foldStrings(body fields) {
	plain, _ := body["stringData"].(fields)
	delete(body, "stringData")
	for key, value := range plain {
		if text, isText := value.(string); isText {
			_ = unstructured.SetNestedField(body, base64.StdEncoding.EncodeToString([]byte(text)), "data", key) // The server has taken this patch.
		}
	}
}

// dropLostFields takes out of a patch what the manifest does not set, and the object no longer has. A controller may have taken such a field for a request.
func dropLostFields(patch, want, live fields) {
	for key, value := range patch {
		_, wanted := want[key]
		inner, isMap := value.(fields)
		if isMap {
			wantInner, _ := want[key].(fields)
			liveInner, _ := live[key].(fields)
			dropLostFields(inner, wantInner, liveInner)
		}
		gone := (isMap && len(inner) == 0) || (!isMap && !has(live[key], value))
		if !wanted && gone && !strings.HasPrefix(key, "$") {
			delete(patch, key)
		}
	}
}
