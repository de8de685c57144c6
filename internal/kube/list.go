package kube

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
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

// Listing is all pages of a list.
type Listing struct {
	Items []unstructured.Unstructured
	// ResourceVersion is that of the first page, so that a watch from there misses nothing.
	ResourceVersion string
}

// ListWith joins a list's pages.
func (c *Client) ListWith(ctx context.Context, r Resource, namespace string, options metav1.ListOptions) (*Listing, error) {
	list := &Listing{}
	return list, eachPage(ctx, options, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := pageFrom(c.collection(r, namespace, options).Do(ctx))
		if err != nil {
			return "", err
		}
		list.Items = append(list.Items, page.objects()...)
		list.ResourceVersion = cmp.Or(list.ResourceVersion, page.ResourceVersion)
		return page.Continue, nil
	})
}

// collection begins a request to list or to watch.
func (c *Client) collection(r Resource, namespace string, options metav1.ListOptions) *rest.Request {
	return among(c.rest.Get(), r, namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// Watch hands over each change, until the stream ends for whatever reason. Its error is a watch that did not start.
func (c *Client) Watch(ctx context.Context, r Resource, namespace string, options metav1.ListOptions, take func(watch.EventType, *unstructured.Unstructured)) error {
	options.Watch = true
	stream, err := c.collection(r, namespace, options).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	eachEvent(stream, take)
	return nil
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
