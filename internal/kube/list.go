package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const pageSize = 500

// eachPage fetches a list page by page. page returns the token for the next one.
func eachPage(ctx context.Context, options metav1.ListOptions, page func(context.Context, metav1.ListOptions) (string, error)) error {
	options.Limit = pageSize
	for {
		next, err := Read(ctx, func(ctx context.Context) (string, error) { return page(ctx, options) })
		status, answered := errors.AsType[*apierrors.StatusError](err)
		switch {
		case answered && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "":
			// The snapshot has been compacted away. The server offers to go on from the same name, in the present state.
			options.Continue = status.ErrStatus.Continue
		case err != nil || next == "":
			return err
		default:
			options.Continue = next
		}
	}
}

// List returns the objects that a label selector matches, or all for an empty one. An empty namespace stands for all.
func (c *Client) List(ctx context.Context, r Resource, namespace, selector string) ([]unstructured.Unstructured, error) {
	list, err := c.ListWith(ctx, r, namespace, metav1.ListOptions{LabelSelector: selector})
	return list.Items, err
}

// ListWith joins a list's pages. It has the resourceVersion of the first, so that a watch from there misses nothing.
func (c *Client) ListWith(ctx context.Context, r Resource, namespace string, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list := &unstructured.UnstructuredList{}
	return list, eachPage(ctx, options, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := c.Objects(r, namespace).List(ctx, options)
		if err != nil {
			return "", err
		}
		list.Items = append(list.Items, page.Items...)
		if list.Object == nil {
			list.Object = page.Object
		}
		return page.GetContinue(), nil
	})
}

// ListMetadata is [Client.List] without the objects' content.
func (c *Client) ListMetadata(ctx context.Context, r Resource, namespace, selector string) ([]Live, error) {
	var items []Live
	err := eachPage(ctx, metav1.ListOptions{LabelSelector: selector}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := c.metadataOf(r, namespace).List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			items = append(items, Live{Resource: r, Metadata: &page.Items[i]})
		}
		return page.Continue, nil
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}
