package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

const pageSize = 500

// eachPage fetches a list page by page. page returns the token for the next one.
func eachPage(ctx context.Context, options metav1.ListOptions, page func(context.Context, metav1.ListOptions) (string, error)) error {
	for options.Limit = pageSize; ; {
		next, err := Read(ctx, func(ctx context.Context) (string, error) { return page(ctx, options) })
		// The snapshot has been compacted away. The server then offers to go on from the same name, in the present state.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			next, err = status.ErrStatus.Continue, nil
		}
		if options.Continue = next; err != nil || next == "" {
			return err
		}
	}
}

// List returns the objects that a label selector matches, or all for an empty one.
func List(ctx context.Context, api dynamic.ResourceInterface, selector string) ([]unstructured.Unstructured, error) {
	list, err := listWith(ctx, api, metav1.ListOptions{LabelSelector: selector})
	return list.Items, err
}

// listWith joins the pages. The list has the resourceVersion of the first, so that a watch from there misses nothing.
func listWith(ctx context.Context, api dynamic.ResourceInterface, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list := &unstructured.UnstructuredList{}
	return list, eachPage(ctx, options, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := api.List(ctx, options)
		if err != nil {
			return "", err
		}
		if list.Items = append(list.Items, page.Items...); list.Object == nil {
			list.Object = page.Object
		}
		return page.GetContinue(), nil
	})
}

// Metadata is an object without its content.
type Metadata = metav1.PartialObjectMetadata

// ListMetadata is [List] without the objects' content. An empty namespace stands for all.
func (c *Client) ListMetadata(ctx context.Context, r Resource, namespace, selector string) (items []Metadata, err error) {
	err = eachPage(ctx, metav1.ListOptions{LabelSelector: selector}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := c.Metadata.Resource(r.GroupVersionResource).Namespace(r.Scope(namespace)).List(ctx, options)
		if err != nil {
			return "", err
		}
		items = append(items, page.Items...)
		return page.Continue, nil
	})
	return items, err
}

// manyNames is the number of objects from which one list is cheaper than a request for each.
const manyNames = 20

// LookUp finds those of a namespace's named objects that exist, without their content.
func (c *Client) LookUp(ctx context.Context, r Resource, namespace string, names []string) (map[string]*Metadata, error) {
	found := make(map[string]*Metadata, len(names))
	if len(names) >= manyNames {
		items, err := c.ListMetadata(ctx, r, namespace, "")
		for i := range items {
			found[items[i].Name] = &items[i]
		}
		if !apierrors.IsForbidden(err) {
			return found, err
		}
	}
	live, errs := make([]*Metadata, len(names)), make([]error, len(names))
	Parallel(len(names), func(i int) {
		live[i], errs[i] = Read(ctx, func(ctx context.Context) (*Metadata, error) {
			return c.Metadata.Resource(r.GroupVersionResource).Namespace(r.Scope(namespace)).Get(ctx, names[i], metav1.GetOptions{})
		})
	})
	for i, err := range errs {
		if err == nil {
			found[names[i]] = live[i]
		} else if !IsAbsent(err) {
			return nil, err
		}
	}
	return found, nil
}

// IsAbsent reports the answer that an object does not exist, as against a 404 for a path that is not served.
func IsAbsent(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
}
