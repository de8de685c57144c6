package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
)

// This file simulates the controllers. It acts between one write and the next, so that every run sees the same.

const cleanupFinalizer = "customresourcecleanup.apiextensions.k8s.io"

// RunControllers does what controllers would do about the writes so far.
func (s *Server) RunControllers(ctx context.Context) error {
	for {
		if err := s.store.commit(ctx, transaction{}); err != nil {
			return err
		}
		news := s.store.takeNews()
		if len(news.written)+len(news.deleted) == 0 {
			return nil
		}
		slices.Sort(news.written)
		for _, k := range slices.Compact(news.written) {
			if e := s.store.get(k); e != nil && !serversOwn(e) {
				if err := s.reconcile(ctx, e); err != nil {
					return err
				}
			}
		}
		if err := s.collectGarbage(ctx, news.deleted); err != nil {
			return err
		}
	}
}

func isAnOperators(finalizer string) bool {
	return !strings.HasPrefix(finalizer, "kubernetes.io/") && !slices.Contains([]string{
		cleanupFinalizer,
		metav1.FinalizerOrphanDependents,
		metav1.FinalizerDeleteDependents,
	}, finalizer)
}

// FinishDeletions is [Server.RunControllers], and also removes the objects that wait for an operator's finalizer.
func (s *Server) FinishDeletions(ctx context.Context) error {
	if err := s.RunControllers(ctx); err != nil {
		return err
	}
	for _, e := range s.store.all() {
		if e.head().DeletionTimestamp != nil {
			if err := s.finishDeletion(ctx, e); err != nil {
				return err
			}
		}
	}
	return s.RunControllers(ctx)
}

func (s *Server) reconcile(ctx context.Context, e *entry) error {
	if e.kind() == "Secret" && s.Mask != nil {
		s.Mask.Learn(e.object())
	}
	head := e.head()
	switch {
	case head.DeletionTimestamp != nil && slices.ContainsFunc(head.Finalizers, isAnOperators):
		return nil // A step may be about to remove that itself.
	case head.DeletionTimestamp != nil:
		return s.finishDeletion(ctx, e)
	case e.kind() == definitionKind:
		return s.awaitEstablished(ctx, e)
	case e.kind() == "Namespace":
		return s.addServiceAccount(ctx, head.Name)
	case head.Kind != "" && !kube.BuiltInGroup(head.GroupVersionKind().Group):
		s.reportCustom(ctx, e)
	case statusOf(e.kind()) != nil:
		return s.reportBuiltIn(ctx, e)
	}
	return nil
}

func core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}

func (s *Server) addServiceAccount(ctx context.Context, namespace string) error {
	account := &unstructured.Unstructured{}
	account.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"})
	account.SetName("default")
	_, err := s.client.Resource(core("serviceaccounts")).Namespace(namespace).Create(ctx, account, metav1.CreateOptions{})
	if errors.As(err, new(*apierrors.StatusError)) {
		return nil // It is there already, or a policy forbids it.
	}
	return err
}

// awaitEstablished waits for the API server, which does this itself.
func (s *Server) awaitEstablished(ctx context.Context, e *entry) error {
	err := await(ctx, "the API server did not take up the CRD "+e.head().Name, func() bool {
		now := s.store.get(e.key)
		if now == nil {
			return true
		}
		object := now.object()
		return conditionOf(object, "Established") == "True" || conditionOf(object, "NamesAccepted") == "False"
	})
	if err != nil {
		return err
	}
	return s.awaitDiscovery(ctx, []*entry{e})
}

// finishDeletion pays no heed to finalizers, as nothing runs that would remove them.
func (s *Server) finishDeletion(ctx context.Context, e *entry) error {
	head := e.head()
	switch {
	case e.kind() == definitionKind:
		return s.finishDefinition(ctx, e)
	case e.kind() == "Namespace":
		if err := s.remove(ctx, func(other *entry) bool { return other.head().Namespace == head.Name }); err != nil {
			return err
		}
	case slices.Contains(head.Finalizers, metav1.FinalizerOrphanDependents):
		for _, other := range s.store.all() {
			if others := withoutOwners(other, map[types.UID]bool{head.UID: true}); len(others) < len(other.head().OwnerReferences) {
				orphan := other.object()
				orphan.SetOwnerReferences(others)
				if err := s.store.replace(ctx, other, orphan); err != nil {
					return err
				}
			}
		}
	}
	return s.remove(ctx, func(other *entry) bool { return other.key == e.key })
}

// finishDefinition leaves the last act to the API server. Else that might still be deleting objects once they have been put back.
func (s *Server) finishDefinition(ctx context.Context, e *entry) error {
	object := e.object()
	kind := schema.GroupKind{Group: kube.Text(object.Object, "spec", "group"), Kind: kube.Text(object.Object, "spec", "names", "kind")}
	if err := s.remove(ctx, func(other *entry) bool { return other.kind() == kind.String() }); err != nil {
		return err
	}
	err := await(ctx, "the API server did not delete the CRD "+e.head().Name, func() bool {
		now := s.store.get(e.key)
		return now == nil || !slices.Contains(now.head().Finalizers, cleanupFinalizer)
	})
	if err == nil {
		err = s.store.commitAll(ctx, []operation{deleting(e.key)})
	}
	if err != nil {
		return err
	}
	return s.awaitDiscovery(ctx, []*entry{e})
}

func (s *Server) remove(ctx context.Context, chosen func(*entry) bool) error {
	var operations []operation
	for _, e := range s.store.all() {
		if !chosen(e) {
			continue
		}
		operations = append(operations, deleting(e.key))
		if e.kind() == "Service" {
			// Only the API server frees a Service's address and ports.
			services := s.client.Resource(core("services")).Namespace(e.head().Namespace)
			_, _ = services.Patch(ctx, e.head().Name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
			_ = services.Delete(ctx, e.head().Name, metav1.DeleteOptions{})
		}
	}
	return s.store.commitAll(ctx, operations)
}

// collectGarbage removes the objects whose last owner is gone.
func (s *Server) collectGarbage(ctx context.Context, deleted []*entry) error {
	if len(deleted) == 0 {
		return nil
	}
	gone := map[types.UID]bool{}
	live := map[types.UID]bool{}
	for _, e := range deleted {
		gone[e.head().UID] = true
	}
	for e := range maps.Values(s.store.all()) {
		live[e.head().UID] = true
	}
	return s.remove(ctx, func(e *entry) bool {
		others := withoutOwners(e, gone)
		return len(others) < len(e.head().OwnerReferences) && !slices.ContainsFunc(others, func(o metav1.OwnerReference) bool { return live[o.UID] })
	})
}

func withoutOwners(e *entry, owners map[types.UID]bool) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(e.head().OwnerReferences), func(o metav1.OwnerReference) bool { return owners[o.UID] })
}
