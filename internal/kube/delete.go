package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/progress"
)

// Live is one object that was found in the cluster.
type Live struct {
	Resource Resource
	*Metadata
}

// Ref names it.
func (l Live) Ref() Ref { return l.Resource.Ref(l) }

// Refs names each.
func Refs(objects []Live) []Ref {
	refs := make([]Ref, len(objects))
	for i, o := range objects {
		refs[i] = o.Ref()
	}
	return refs
}

// IsBookkeeping reports the ConfigMap of any component's record or inventory.
func (l Live) IsBookkeeping() bool {
	return l.Resource.Kind == "ConfigMap" && (l.Labels[store.RecordLabel] != "" || l.Labels[InventoryLabel] != "") && strings.HasPrefix(l.Name, "step-")
}

// InventoryLabel is on the ConfigMaps of an inventory, and names its component.
const InventoryLabel = AnnotationPrefix + "inventory"

// Delete deletes those very objects, and no others of their names.
func (s *Session) Delete(ctx context.Context, doomed []Live, propagation func(context.Context, Live) metav1.DeletionPropagation) error {
	return s.Each(ctx, "deleted", Refs(doomed), func(ctx context.Context, i int) error {
		o := doomed[i]
		if o.DeletionTimestamp != nil {
			return nil // Asking again could change how it goes.
		}
		err := Remove(ctx, s.Objects(o.Resource, o.Namespace), o, propagation(ctx, o))
		if err == nil {
			s.Emit(progress.ObjectChanged{Object: o.Ref(), Change: "deleted"})
		}
		return err
	})
}

// DeleteByKind is [Session.Delete] for one kind after the other, in the order given, so that a CRD can follow its objects.
func (s *Session) DeleteByKind(ctx context.Context, doomed []Live, propagation func(context.Context, Live) metav1.DeletionPropagation) error {
	for len(doomed) > 0 {
		n := 1
		for n < len(doomed) && doomed[n].Resource == doomed[0].Resource {
			n++
		}
		if err := s.Delete(ctx, doomed[:n], propagation); err != nil {
			return err
		}
		doomed = doomed[n:]
	}
	return nil
}

// AwaitGone waits until those very objects are gone. Its error names what holds each up.
func (s *Session) AwaitGone(ctx context.Context, objects []Live) error {
	total := len(objects)
	left, err := s.stillThere(ctx, objects)
	watch := s.Watch(ctx)
	defer watch.Stop()
	for _, o := range left {
		watch.Expect(o.Resource, o.Namespace)
	}
	for ; ; left, err = watch.stillThere(ctx, objects) {
		if ctx.Err() == nil {
			if objects = left; err != nil || len(objects) == 0 {
				return err
			}
		}
		if watch.Due() {
			for _, o := range objects[:min(len(objects), MaxListed)] {
				s.Emit(progress.ObjectInTheWay{Object: o.Ref(), Until: "to be gone" + heldBy(o)})
			}
			if total > MaxListed {
				s.Emit(progress.Counted{What: "gone", Done: total - len(objects), Total: total})
			}
		}
		if watch.Rest(ctx) != nil {
			var lines []string
			for _, o := range objects {
				lines = append(lines, fmt.Sprintf("%s: is not gone yet%s", o.Ref(), heldBy(o)))
			}
			return Failure(ctx, lines)
		}
	}
}

func heldBy(o Live) string {
	switch {
	case len(o.Finalizers) > 0:
		return "; it has the finalizer " + strings.Join(o.Finalizers, " and ")
	case o.Resource.Kind == "Namespace":
		return "; kubectl describe namespace says what is left in it"
	}
	return ""
}

func (w *Watch) stillThere(ctx context.Context, objects []Live) (left []Live, err error) {
	now, errs := make([]*unstructured.Unstructured, len(objects)), make([]error, len(objects))
	Parallel(len(objects), func(i int) { now[i], errs[i] = w.Get(ctx, objects[i].Resource, objects[i].Namespace, objects[i].Name) })
	for i, o := range objects {
		if now[i] != nil && now[i].GetUID() == o.UID {
			o.Metadata = new(*o.Metadata)
			o.Finalizers, left = now[i].GetFinalizers(), append(left, o)
		}
	}
	return left, cmp.Or(errs...)
}

// stillThere reads only metadata. Most objects are gone by this first look.
func (s *Session) stillThere(ctx context.Context, objects []Live) (left []Live, err error) {
	type shelf struct {
		resource  Resource
		namespace string
	}
	names := map[shelf][]string{}
	for _, o := range objects {
		at := shelf{o.Resource, o.Namespace}
		names[at] = append(names[at], o.Name)
	}
	found := map[shelf]map[string]*Metadata{}
	for at, list := range names {
		// Their CRD may have been deleted with them.
		if found[at], err = s.LookUp(ctx, at.resource, at.namespace, list); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	for _, o := range objects {
		if now := found[shelf{o.Resource, o.Namespace}][o.Name]; now != nil && now.UID == o.UID {
			left = append(left, Live{o.Resource, now})
		}
	}
	return left, nil
}
