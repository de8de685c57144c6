package apply

import (
	"context"
	"fmt"

	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file has what a rollback cannot put back without losing data, or without more than the earlier manifest says.

// isForward reports a CRD that is left as it is, if it exists. Its earlier form could drop versions and fields of stored objects.
func (p *Pass) isForward(o *object.Object) bool { return p.GoesBack && o.Kind() == object.Definition }

// staysForward fills in the outcome of such a CRD, and reports whether it has.
func (p *Pass) staysForward(ctx context.Context, out *Outcome) (bool, error) {
	if !p.isForward(out.Object) {
		return false, nil
	}
	if err := p.ReadBefore(ctx, out); err != nil || out.Before == nil {
		return false, err
	}
	out.Verb = change.Unchanged
	out.After = out.Before
	out.Applied = out.Before
	return true, nil
}

// notServedForward explains an object in a version that its CRD no longer serves, or is empty.
func (p *Pass) notServedForward(ctx context.Context, o *object.Object) string {
	if !p.GoesBack || !object.IsCustom(o.Unstructured) {
		return ""
	}
	kinds, err := p.Kinds(ctx)
	if err != nil {
		return "" // Applying it will tell.
	}
	served, err := kinds.Of(o.ID().Kind)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("its CRD stays as the later version has left it, and serves %s but not %s; a down step has to serve that again", served.Version, o.GroupVersionKind().Version)
}

// keepSize leaves a claim that has grown at its size, as no claim can shrink.
func (p *Pass) keepSize(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	if !p.GoesBack || out.Object.ID().Kind != kube.Claims().GroupKind() {
		return nil
	}
	if err := p.ReadBefore(ctx, out); err != nil || out.Before == nil {
		return err
	}
	path := []string{"spec", "resources", "requests", "storage"}
	now, unread := quantity.ParseQuantity(kube.Text(out.Before.Object, path...))
	wanted, invalid := quantity.ParseQuantity(kube.Text(want.Object, path...))
	if unread != nil || invalid != nil || now.Cmp(wanted) <= 0 {
		return nil // The server judges what is no size.
	}
	if p.Mode != Comparing {
		p.Warnf("%s keeps its size of %s, as a claim cannot shrink", out.Ref, now.String())
	}
	return unstructured.SetNestedField(want.Object, now.String(), path...)
}

// mayRecreate also goes by the live object in a rollback. The version that changed an immutable field is the one that says so.
func (p *Pass) mayRecreate(out *Outcome) bool {
	return out.Object.Policy.Recreate || (p.GoesBack && out.Before != nil && object.AsksToBeRecreated(out.Before))
}
