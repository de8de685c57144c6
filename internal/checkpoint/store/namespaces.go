package store

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds the records of other namespaces.

const parallelLists = 16

// ListEverywhere reads the records of all namespaces, with the same limit as [Read]. Without the right to list all ConfigMaps,
// it tries each namespace that it can name, and returns those in which it could look.
func (s *ConfigMapStore) ListEverywhere(ctx context.Context) (all []Listed, only []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	all, err = s.list(ctx, metav1.NamespaceAll, "all namespaces")
	if !apierrors.IsForbidden(err) {
		return all, nil, err
	}
	names, err := s.namespaceNames(ctx)
	if err != nil {
		return nil, nil, err
	}
	return s.listEach(ctx, names)
}

// namespaceNames lists all namespaces in order or, without the right to that, only the store's own.
func (s *ConfigMapStore) namespaceNames(ctx context.Context) ([]string, error) {
	names := []string{s.namespace}
	namespaces, err := s.client.Namespaces().List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return names, nil
	}
	if err != nil {
		return nil, &Error{Op: OpList, Where: "the namespaces", Cause: err}
	}
	for _, namespace := range namespaces.Items {
		names = append(names, namespace.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// listEach reads the records of some namespaces, among them the store's own. It leaves out those that are forbidden, unless all are.
func (s *ConfigMapStore) listEach(ctx context.Context, names []string) (all []Listed, only []string, err error) {
	lists := make([][]Listed, len(names))
	errs := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(parallelLists)
	for i, name := range names {
		group.Go(func() error {
			lists[i], errs[i] = s.list(ctx, name, "namespace "+name)
			return nil
		})
	}
	_ = group.Wait() // Each has an error of its own.
	for i, name := range names {
		if errs[i] == nil {
			only = append(only, name)
		} else if !apierrors.IsForbidden(errs[i]) {
			return nil, nil, errs[i]
		}
	}
	if only == nil {
		return nil, nil, errs[slices.Index(names, s.namespace)]
	}
	return slices.Concat(lists...), only, nil
}

// Beside is the store of another record in the same cluster.
func (s *ConfigMapStore) Beside(namespace string, name steps.Component) *ConfigMapStore {
	return NewConfigMapStore(s.client, namespace, name, s.serverNow)
}

// Elsewhere names the components of other namespaces, by namespace, if the caller may see them.
func (s *ConfigMapStore) Elsewhere(ctx context.Context) map[string][]steps.Component {
	list, err := s.client.ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: RecordLabel})
	if err != nil {
		return nil
	}
	found := map[string][]steps.Component{}
	for _, item := range list.Items {
		if item.Namespace != s.namespace {
			found[item.Namespace] = append(found[item.Namespace], steps.Component(item.Labels[RecordLabel]))
		}
	}
	return found
}

// Namesakes reads the records of this component in the other namespaces, by those. One that cannot be read is nil.
func (s *ConfigMapStore) Namesakes(ctx context.Context) (map[string]*checkpoint.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list, err := s.client.ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		LabelSelector: RecordLabel,
		FieldSelector: "metadata.name=" + s.objectName() + ",metadata.namespace!=" + s.namespace,
	})
	if err != nil {
		return nil, err
	}
	records := map[string]*checkpoint.Record{}
	for _, item := range list.Items {
		records[item.Namespace], _ = checkpoint.Decode([]byte(item.Data[recordKey]))
	}
	return records, nil
}
