// Package kube is the API server as steps need it: requests that are sent again after a passing fault, kinds, look-ups and rights.
// The packages below it each have one verb: apply, wait, remove, and follow a Job.
package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Client sends requests to one API server.
type Client struct {
	// Config is the same connection, for a library that makes its own clients.
	Config *rest.Config

	rest      *rest.RESTClient
	dynamic   *dynamic.DynamicClient
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient

	rights map[right]bool // asked for by one goroutine at a time

	latest latestKinds

	mu     sync.Mutex
	served map[schema.GroupVersion]*servedVersion
}

// NewClient makes a client. It sends nothing.
func NewClient(config *rest.Config, transport http.RoundTripper) (*Client, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = nil
	config.WarningHandlerWithContext = serverWarnings{}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		Config: &rest.Config{
			Host:           server.String(),
			Transport:      transport,
			UserAgent:      config.UserAgent,
			QPS:            config.QPS,
			WarningHandler: rest.NoWarnings{},
		},
		rights: map[right]bool{},
		served: map[schema.GroupVersion]*servedVersion{},
	}
	if c.rest, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), &http.Client{Transport: transport}); err != nil {
		return nil, err
	}
	c.dynamic = dynamic.New(c.rest)
	if c.metadata, err = metadata.NewForConfigAndClient(config, &http.Client{Transport: transport}); err != nil {
		return nil, err
	}
	// Discovery's own methods take no context.
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, &http.Client{Transport: transport, Timeout: requestTimeout})
	return c, err
}

// Objects reaches a namespace's objects of a resource. Its requests are sent only once, unless they go through [Call] or [Read].
func (c *Client) Objects(r Resource, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(r.GroupVersionResource).Namespace(r.Scope(namespace))
}

// RawGet begins a request for a path that is no object, such as a pod's log.
func (c *Client) RawGet(path ...string) *rest.Request {
	return c.discovery.RESTClient().Get().AbsPath(path...)
}

// Get reads an object. It returns nil for one that is absent.
func (c *Client) Get(ctx context.Context, key Key) (*unstructured.Unstructured, error) {
	live, err := Read(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return objectFrom(about(c.rest.Get(), key).Do(ctx))
	})
	if c.MeansAbsent(ctx, key, err) {
		return nil, nil
	}
	return live, err
}

// Apply sends an object by server-side apply.
func (c *Client) Apply(ctx context.Context, key Key, u *unstructured.Unstructured, options metav1.ApplyOptions) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(u.Object)
	if err != nil {
		return nil, err
	}
	query := options.ToPatchOptions()
	return Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		request := about(c.rest.Patch(types.ApplyYAMLPatchType), key).SpecificallyVersionedParams(&query, metav1.ParameterCodec, metav1.SchemeGroupVersion)
		return objectFrom(request.Body(body).Do(ctx))
	})
}

// about aims a request at an object.
func about(request *rest.Request, key Key) *rest.Request {
	return among(request, key.Resource, key.Namespace).Name(key.Name)
}

// among aims a request at a namespace's objects of a resource.
func among(request *rest.Request, r Resource, namespace string) *rest.Request {
	root := "/apis"
	if r.Group == "" {
		root = "/api"
	}
	namespace = r.Scope(namespace)
	return request.AbsPath(root, r.Group, r.Version).NamespaceIfScoped(namespace, namespace != "").Resource(r.Resource)
}

// Create makes an object.
func (c *Client) Create(ctx context.Context, r Resource, u *unstructured.Unstructured, options metav1.CreateOptions) (*unstructured.Unstructured, error) {
	return Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.Objects(r, u.GetNamespace()).Create(ctx, u, options)
	})
}

// Patch changes an object, or one of its subresources, outside of server-side apply.
func (c *Client) Patch(ctx context.Context, key Key, how types.PatchType, body []byte, options metav1.PatchOptions, subresources ...string) (*unstructured.Unstructured, error) {
	return Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.Objects(key.Resource, key.Namespace).Patch(ctx, key.Name, how, body, options, subresources...)
	})
}

// MergePatch sends a change as a JSON merge patch.
func (c *Client) MergePatch(ctx context.Context, key Key, manager string, change map[string]any, subresources ...string) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, key, types.MergePatchType, body, metav1.PatchOptions{FieldManager: manager}, subresources...)
}

// PatchMetadata sends a merge patch, and spares the server from sending the object's content back.
func (c *Client) PatchMetadata(ctx context.Context, key Key, manager string, body []byte) error {
	_, err := Call(ctx, func(ctx context.Context) (*Metadata, error) {
		return c.metadataOf(key.Resource, key.Namespace).Patch(ctx, key.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: manager})
	})
	return err
}

func (c *Client) metadataOf(r Resource, namespace string) metadata.ResourceInterface {
	return c.metadata.Resource(r.GroupVersionResource).Namespace(r.Scope(namespace))
}

// DryRun is the option of that name for a request that is only tried out, and nil for any other.
func DryRun(dry bool) []string {
	if dry {
		return []string{metav1.DryRunAll}
	}
	return nil
}
