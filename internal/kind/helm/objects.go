package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
)

// This file decides which live objects are the release's to change or to delete.

// What Helm notes on objects, and reads from them.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	policyAnnotation    = "helm.sh/resource-policy"
)

// objectsIn lists the objects of some revisions, oldest first.
func (a *attempt) objectsIn(revisions history) (all []*manifest.Object) {
	for _, r := range revisions {
		objects, _ := a.objectsOf(r) // A failed revision may have failed for its faults.
		all = append(all, objects...)
	}
	return all
}

// lookUp finds objects in whichever version their kinds are served now, in their order. One that does not exist is nil.
func (a *attempt) lookUp(ctx context.Context, objects []*manifest.Object) ([]*kube.Live, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	kinds, err := a.Applier.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	type shelf struct {
		resource  kube.Resource
		namespace string
	}
	shelves, names := make([]shelf, len(objects)), map[shelf][]string{}
	for i, o := range objects {
		r, err := kinds.Of(o.GroupVersionKind().GroupKind())
		if errors.Is(err, kube.ErrNotServed) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", kube.RefOf(o.Unstructured), err)
		}
		shelves[i] = shelf{r, r.Scope(o.GetNamespace())}
		names[shelves[i]] = append(names[shelves[i]], o.GetName())
	}
	found := map[shelf]map[string]*kube.Metadata{}
	for at, list := range names {
		if found[at], err = a.Applier.LookUp(ctx, at.resource, at.namespace, slices.Compact(slices.Sorted(slices.Values(list)))); err != nil {
			return nil, err
		}
	}
	live := make([]*kube.Live, len(objects))
	for i, o := range objects {
		if metadata := found[shelves[i]][o.GetName()]; metadata != nil {
			live[i] = &kube.Live{Resource: shelves[i].resource, Metadata: metadata}
		}
	}
	return live, nil
}

// otherRelease names the release that an object is marked with, unless that is this one or none.
func (a *attempt) otherRelease(o *kube.Live) string {
	if name, namespace := o.Annotations[nameAnnotation], o.Annotations[namespaceAnnotation]; name != "" && (name != a.HelmRelease.Release || namespace != a.Namespace) {
		return fmt.Sprintf("the Helm release %s/%s", namespace, name)
	}
	return ""
}

// spareOthersCRDs leaves alone those that are among another release's templates.
func (a *attempt) spareOthersCRDs(ctx context.Context, c *content) {
	live, _ := a.lookUp(ctx, c.crds) // Applying them reports what cannot be read.
	for i, o := range slices.Backward(live) {
		if o != nil && a.otherRelease(o) != "" {
			a.Warnf(`%s is not updated, as it belongs to %s; add crds: skip, or take it over with "# step: adopt"`, o.Ref(), a.otherRelease(o))
			c.spared = append(c.spared, c.crds[i])
			c.crds = slices.Delete(c.crds, i, i+1)
		}
	}
}

// checkOwnership refuses objects that exist, and that the release has never had.
func (a *attempt) checkOwnership(ctx context.Context, objects []*manifest.Object) error {
	live, err := a.lookUp(ctx, objects)
	if err != nil {
		return err
	}
	had := map[kube.Ref]bool{}
	for _, o := range a.objectsIn(a.inEffect()) {
		had[kube.RefOf(o.Unstructured)] = true
	}
	var lines []string
	for i, o := range live {
		switch {
		case o == nil:
		case o.IsBookkeeping():
			lines = append(lines, fmt.Sprintf("%s: holds a component's record or inventory", o.Ref()))
		case a.Adopt:
		case a.otherRelease(o) != "":
			lines = append(lines, fmt.Sprintf(`%s: belongs to %s (take it over with "# step: adopt")`, o.Ref(), a.otherRelease(o)))
		case o.Annotations[nameAnnotation] == "" && !had[kube.RefOf(objects[i].Unstructured)]:
			lines = append(lines, fmt.Sprintf(`%s: exists, and is not part of the release (take it over with "# step: adopt")`, o.Ref()))
		}
	}
	return kube.Failure(ctx, lines)
}

// dropped finds those of the earlier objects that are to be deleted, the last first. It tells kept of the others that are not wanted.
func (a *attempt) dropped(ctx context.Context, earlier, wanted []*manifest.Object, kept func(o kube.Ref, why string)) (doomed []kube.Live, err error) {
	live, err := a.lookUp(ctx, slices.Concat(earlier, wanted))
	if err != nil {
		return nil, err
	}
	settled := map[types.UID]bool{}
	for i, o := range slices.Backward(live) {
		if o == nil || settled[o.UID] {
			continue
		}
		if settled[o.UID] = true; i >= len(earlier) {
			continue
		}
		if why := a.whyKept(earlier[i], o); why != "" {
			kept(o.Ref(), why)
		} else {
			doomed = append(doomed, *o)
		}
	}
	return doomed, nil
}

func (a *attempt) whyKept(written *manifest.Object, o *kube.Live) string {
	keeps := func(annotations map[string]string) bool {
		return strings.EqualFold(strings.TrimSpace(annotations[policyAnnotation]), "keep")
	}
	switch {
	case keeps(o.Annotations) || keeps(written.GetAnnotations()):
		return "it is annotated " + policyAnnotation
	case a.otherRelease(o) != "":
		return a.otherRelease(o) + " owns it now"
	case a.Applier.Applies(o):
		return "a manifest of this component has it now"
	case o.Annotations[nameAnnotation] == "" && !slices.ContainsFunc(o.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "helm" }):
		return "nothing shows that the release has made it"
	case o.IsBookkeeping() || (o.Resource.Kind == "Namespace" && o.Name == a.RecordNamespace):
		return "it holds a component's record"
	}
	return ""
}

func (a *attempt) sayKept(o kube.Ref, why string) {
	a.Emit(progress.ObjectChanged{Object: o, Change: "kept, as " + why})
}

// remove deletes objects kind by kind, in their order.
func (a *attempt) remove(ctx context.Context, doomed []kube.Live) error {
	return a.Applier.DeleteByKind(ctx, doomed, func(context.Context, kube.Live) metav1.DeletionPropagation { return metav1.DeletePropagationBackground })
}

func (a *attempt) existing(ctx context.Context, objects []*manifest.Object) (found []kube.Live, err error) {
	live, err := a.lookUp(ctx, objects)
	for _, o := range live {
		if o != nil {
			found = append(found, *o)
		}
	}
	return found, err
}

// deleteAll deletes those of some objects that exist, and waits until they are gone.
func (a *attempt) deleteAll(ctx context.Context, objects []*manifest.Object, propagation metav1.DeletionPropagation) error {
	found, err := a.existing(ctx, objects)
	if err == nil {
		err = a.Applier.DeleteByKind(ctx, found, func(context.Context, kube.Live) metav1.DeletionPropagation { return propagation })
	}
	if err != nil {
		return err
	}
	return a.Applier.AwaitGone(ctx, found)
}
