package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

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

// client is the API server, as manifests need it.
type client struct {
	dynamic   *dynamic.DynamicClient
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient

	mu     sync.Mutex
	served map[schema.GroupVersion]*servedKinds
}

// servedKinds has a lock of its own, so that one API that is down holds up no other.
type servedKinds struct {
	sync.Mutex
	list []metav1.APIResource
}

func newClient(config *rest.Config, httpClient *http.Client) (*client, error) {
	c := &client{served: map[schema.GroupVersion]*servedKinds{}}
	config = rest.CopyConfig(config)
	config.WarningHandler, config.WarningHandlerWithContext = nil, serverWarnings{}
	var errs [3]error
	c.dynamic, errs[0] = dynamic.NewForConfigAndClient(config, httpClient)
	c.metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	// Discovery's own methods take no context.
	c.discovery, errs[2] = discovery.NewDiscoveryClientForConfigAndClient(config, &http.Client{Transport: httpClient.Transport, Timeout: requestTimeout})
	return c, errors.Join(errs[:]...)
}

// resource is where the objects of one kind are served.
type resource struct {
	schema.GroupVersionResource
	namespaced bool
	hasStatus  bool
}

var errNotServed = errors.New("the cluster does not serve this kind")

// resource looks a kind up. A miss is never cached, since an earlier step may have added the kind.
func (c *client) resource(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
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
	body, err := read(ctx, func(ctx context.Context) ([]byte, error) {
		body, err := c.discovery.RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
		if apierrors.IsServiceUnavailable(err) && !builtInGroup(gv.Group) {
			err = fmt.Errorf("%w; see kubectl describe apiservice %s.%s", errAggregatedDown, gv.Version, gv.Group)
		}
		return body, err
	})
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return resource{}, err
	}
	served.list = list.APIResources
	if r, found := findResource(list.APIResources, kind); found {
		return r, nil
	}
	return resource{}, fmt.Errorf("%w in %s", errNotServed, gv)
}

func findResource(served []metav1.APIResource, kind schema.GroupVersionKind) (resource, bool) {
	i := slices.IndexFunc(served, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return resource{}, false
	}
	hasStatus := slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == served[i].Name+"/status" })
	return resource{GroupVersionResource: kind.GroupVersion().WithResource(served[i].Name), namespaced: served[i].Namespaced, hasStatus: hasStatus}, true
}

func (r resource) scope(namespace string) string {
	if r.namespaced {
		return namespace
	}
	return ""
}

func (c *client) objects(r resource, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(r.GroupVersionResource).Namespace(r.scope(namespace))
}

// get returns nil for an object that does not exist.
func get(ctx context.Context, api dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	live, err := read(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return api.Get(ctx, name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// remove deletes that very object, and no other of its name.
func remove(ctx context.Context, api dynamic.ResourceInterface, live metav1.Object, propagation metav1.DeletionPropagation) error {
	_, err := call(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, api.Delete(ctx, live.GetName(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(live.GetUID())}, PropagationPolicy: &propagation})
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// patch changes an object outside of server-side apply.
func patch(ctx context.Context, api dynamic.ResourceInterface, name string, kind types.PatchType, body []byte, options metav1.PatchOptions) (*unstructured.Unstructured, error) {
	return call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return api.Patch(ctx, name, kind, body, options)
	})
}

// listObjects returns the objects that a label selector matches, or all for an empty one.
func listObjects(ctx context.Context, api dynamic.ResourceInterface, selector string) ([]unstructured.Unstructured, error) {
	found, err := read(ctx, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
		return api.List(ctx, metav1.ListOptions{LabelSelector: selector})
	})
	if err != nil {
		return nil, err
	}
	return found.Items, nil
}
