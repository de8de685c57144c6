package manifest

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
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/checkpoint"
)

const (
	// requestTimeout is above the 30 s that an admission webhook may take.
	requestTimeout = 45 * time.Second
	retryPause     = 500 * time.Millisecond
)

// client is the API server, as manifests need it.
type client struct {
	dynamic   *dynamic.DynamicClient
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient

	mu     sync.Mutex
	served map[schema.GroupVersion][]metav1.APIResource
}

func newClient(config *rest.Config, httpClient *http.Client) (*client, error) {
	c := &client{served: map[schema.GroupVersion][]metav1.APIResource{}}
	var errs [3]error
	c.dynamic, errs[0] = dynamic.NewForConfigAndClient(config, httpClient)
	c.metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	// Discovery's own methods take no context.
	c.discovery, errs[2] = discovery.NewDiscoveryClientForConfigAndClient(config, &http.Client{Transport: httpClient.Transport, Timeout: requestTimeout})
	return c, errors.Join(errs[:]...)
}

// call repeats a request, which has to be safe to repeat, while the server is busy or away.
// It ends with ctx: at the step's timeout, or when the lock cannot be renewed.
func call[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	for {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		result, err := request(limited)
		cancel()
		pause := retryPause
		if seconds, told := apierrors.SuggestsClientDelay(err); told {
			pause = max(pause, time.Duration(seconds)*time.Second)
		}
		if !temporary(err) || checkpoint.Sleep(ctx, pause) != nil {
			return result, err
		}
	}
}

// temporary reports an error that the same request may not meet next time.
func temporary(err error) bool {
	_, transport := errors.AsType[*url.Error](err)
	return transport || utilnet.IsProbableEOF(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsUnauthorized(err)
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
	c.mu.Lock()
	defer c.mu.Unlock()
	gv := kind.GroupVersion()
	if r, found := findResource(c.served[gv], kind); found {
		return r, nil
	}
	path := "/apis/" + gv.String()
	if gv.Group == "" {
		path = "/api/" + gv.Version
	}
	body, err := call(ctx, c.discovery.RESTClient().Get().AbsPath(path).DoRaw)
	var list metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return resource{}, err
	}
	c.served[gv] = list.APIResources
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
	live, err := call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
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
