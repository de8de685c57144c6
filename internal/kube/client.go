package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Client is the API server, as steps need it.
type Client struct {
	Dynamic   *dynamic.DynamicClient
	Metadata  metadata.Interface
	Discovery *discovery.DiscoveryClient
	// Config is the same connection, for a library that makes its own clients.
	Config *rest.Config

	rights map[right]bool // asked for by one goroutine at a time

	mu     sync.Mutex
	served map[schema.GroupVersion]*servedKinds
}

// servedKinds has a lock of its own, so that one API that is down holds up no other.
type servedKinds struct {
	sync.Mutex
	list []metav1.APIResource
}

// NewClient makes a client. It sends nothing.
func NewClient(config *rest.Config, httpClient *http.Client) (*Client, error) {
	c := &Client{rights: map[right]bool{}, served: map[schema.GroupVersion]*servedKinds{}}
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext = nil, serverWarnings{}
	var errs [4]error
	c.Dynamic, errs[0] = dynamic.NewForConfigAndClient(config, httpClient)
	c.Metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	// Discovery's own methods take no context.
	c.Discovery, errs[2] = discovery.NewDiscoveryClientForConfigAndClient(config, &http.Client{Transport: httpClient.Transport, Timeout: requestTimeout})
	var server *url.URL
	if server, _, errs[3] = rest.DefaultServerUrlFor(config); server != nil {
		c.Config = &rest.Config{Host: server.String(), Transport: httpClient.Transport, UserAgent: config.UserAgent, QPS: config.QPS, WarningHandler: rest.NoWarnings{}}
	}
	return c, errors.Join(errs[:]...)
}

// Resource is where the objects of one kind are served.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	HasStatus  bool
	HasScale   bool
}

// ErrNotServed is a kind that the cluster does not have.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// Resource looks a kind up. A miss is never cached, since an earlier step may have added the kind.
func (c *Client) Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	gv := kind.GroupVersion()
	c.mu.Lock()
	if c.served[gv] == nil {
		c.served[gv] = &servedKinds{}
	}
	served := c.served[gv]
	c.mu.Unlock()
	served.Lock()
	defer served.Unlock()
	if r, found := findResource(served.list, kind); found {
		return r, nil
	}
	path := "/apis/" + gv.String()
	if gv.Group == "" {
		path = "/api/" + gv.Version
	}
	body, err := Read(ctx, func(ctx context.Context) ([]byte, error) {
		body, err := c.Discovery.RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
		if apierrors.IsServiceUnavailable(err) && !BuiltInGroup(gv.Group) {
			err = fmt.Errorf("%w; see kubectl describe apiservice %s.%s", errAggregatedDown, gv.Version, gv.Group)
		}
		return body, err
	})
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return Resource{}, err
	}
	served.list = list.APIResources
	if r, found := findResource(list.APIResources, kind); found {
		return r, nil
	}
	return Resource{}, fmt.Errorf("%w in %s", ErrNotServed, gv)
}

func findResource(served []metav1.APIResource, kind schema.GroupVersionKind) (Resource, bool) {
	i := slices.IndexFunc(served, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return Resource{}, false
	}
	has := func(subresource string) bool {
		return slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == served[i].Name+"/"+subresource })
	}
	return Resource{GroupVersionResource: kind.GroupVersion().WithResource(served[i].Name), Kind: kind.Kind, Namespaced: served[i].Namespaced, HasStatus: has("status"), HasScale: has("scale")}, true
}

// GroupKind is the kind of its objects.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Ref names one of its objects.
func (r Resource) Ref(o metav1.Object) Ref {
	return Ref{Kind: r.Kind, Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Scope is the namespace, or "" for a kind that has none.
func (r Resource) Scope(namespace string) string {
	if r.Namespaced {
		return namespace
	}
	return ""
}

// CoreResource is one of the core group whose objects have a namespace.
func CoreResource(resource, kind string) Resource {
	return Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource(resource), Kind: kind, Namespaced: true}
}

// Core reaches a namespace's objects of a resource in the core group.
func (c *Client) Core(resource, namespace string) dynamic.ResourceInterface {
	return c.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
}

// Definitions reaches the CRDs.
func (c *Client) Definitions() dynamic.ResourceInterface {
	return c.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
}

// Objects reaches a namespace's objects of a resource.
func (c *Client) Objects(r Resource, namespace string) dynamic.ResourceInterface {
	return c.Dynamic.Resource(r.GroupVersionResource).Namespace(r.Scope(namespace))
}

// Get returns nil for an object that does not exist.
func Get(ctx context.Context, api dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	live, err := Read(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return api.Get(ctx, name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// Remove deletes that very object, and no other of its name.
func Remove(ctx context.Context, api dynamic.ResourceInterface, live metav1.Object, propagation metav1.DeletionPropagation) error {
	_, err := Call(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, api.Delete(ctx, live.GetName(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(live.GetUID())}, PropagationPolicy: &propagation})
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Patch changes an object outside of server-side apply.
func Patch(ctx context.Context, api dynamic.ResourceInterface, name string, kind types.PatchType, body []byte, options metav1.PatchOptions) (*unstructured.Unstructured, error) {
	return Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return api.Patch(ctx, name, kind, body, options)
	})
}
