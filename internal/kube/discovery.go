package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"github.com/step-upgrade/step/internal/steps"
)

// This file asks the cluster which kinds it serves.

// ErrNotServed is a kind that the cluster does not have.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// Kinds are those that a cluster served at one moment.
type Kinds struct {
	served []servedKind // the core group first, and each group's preferred version before its others
	// apiVersions has each group version, and each kind and subresource's kind as group/version/Kind.
	apiVersions []string
	down        map[string]bool // by group
}

type servedKind struct {
	Resource
	names, shortNames []string
	listable          bool
}

// add takes in the server's list for one group version.
func (k *Kinds) add(gv schema.GroupVersion, listed []metav1.APIResource) {
	k.apiVersions = append(k.apiVersions, gv.String())
	has := func(name string) bool {
		return slices.ContainsFunc(listed, func(r metav1.APIResource) bool { return r.Name == name })
	}
	for _, r := range listed {
		k.apiVersions = append(k.apiVersions, gv.String()+"/"+r.Kind)
		if strings.Contains(r.Name, "/") {
			continue
		}
		k.served = append(k.served, servedKind{
			Resource: Resource{
				GroupVersionResource: gv.WithResource(r.Name),
				Kind:                 r.Kind,
				Namespaced:           r.Namespaced,
				HasStatus:            has(r.Name + "/status"),
				HasScale:             has(r.Name + "/scale"),
			},
			names:      []string{r.Name, r.SingularName, strings.ToLower(r.Kind)},
			shortNames: r.ShortNames,
			listable:   slices.Contains(r.Verbs, "list"),
		})
	}
}

// Of finds where a kind is served, in any version. Unless its error is [ErrNotServed], objects of the kind may exist.
func (k *Kinds) Of(kind schema.GroupKind) (Resource, error) {
	for _, s := range k.served {
		if s.GroupKind() == kind {
			return s.Resource, nil
		}
	}
	if k.down[kind.Group] {
		return Resource{}, errAggregatedDown
	}
	return Resource{}, ErrNotServed
}

// Listable finds every kind that a name may stand for, and whose objects can be listed. Unless its error is [ErrNotServed], there may be one.
func (k *Kinds) Listable(name steps.KindName) ([]Resource, error) {
	var found []Resource
	for _, s := range k.served {
		known := slices.ContainsFunc(found, func(r Resource) bool { return r.GroupKind() == s.GroupKind() })
		if s.listable && !known && name.Matches(s.GroupKind()) {
			found = append(found, s.Resource)
		}
	}
	if found == nil {
		return nil, k.whyMissing(name)
	}
	return found, nil
}

// APIVersions lists each group version, and each kind as group/version/Kind.
func (k *Kinds) APIVersions() []string {
	return slices.Compact(slices.Sorted(slices.Values(k.apiVersions)))
}

// Kinds asks for all kinds. A step may change them, so the answer is not kept.
func (c *Client) Kinds(ctx context.Context) (*Kinds, error) {
	return Read(ctx, func(ctx context.Context) (*Kinds, error) { return Abandonable(ctx, c.allKinds) })
}

// latestKinds is the last answer to [Client.kindsSince], and when it was asked for.
type latestKinds struct {
	sync.Mutex
	kinds *Kinds
	asked time.Time
}

// kindsSince lets callers that wait together share one answer, as long as it was asked for after the given time.
func (c *Client) kindsSince(ctx context.Context, since time.Time) (*Kinds, error) {
	c.latest.Lock()
	defer c.latest.Unlock()
	if c.latest.asked.After(since) {
		return c.latest.kinds, nil
	}
	asked := time.Now()
	kinds, err := c.Kinds(ctx)
	if err == nil {
		c.latest.kinds = kinds
		c.latest.asked = asked
	}
	return kinds, err
}

func (c *Client) allKinds() (*Kinds, error) {
	groups, lists, err := c.discovery.ServerGroupsAndResources()
	failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partly {
		return nil, err
	}
	k := &Kinds{down: map[string]bool{}}
	for gv := range failed {
		k.down[gv.Group] = true
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		add := func(v metav1.GroupVersionForDiscovery) {
			k.add(schema.GroupVersion{Group: group.Name, Version: v.Version}, byVersion[v.GroupVersion])
		}
		if group.PreferredVersion.Version != "" {
			add(group.PreferredVersion)
		}
		for _, v := range group.Versions {
			if v != group.PreferredVersion {
				add(v)
			}
		}
	}
	// client-go takes a 404 for the core group as an answer, and its objects would then count as absent.
	if _, err := k.Of(ConfigMaps().GroupKind()); err != nil {
		return nil, errors.New("the list of the cluster's kinds lacks the core group, as if a proxy had answered")
	}
	return k, nil
}

// servedVersion has a lock of its own, so that one API that is down holds up no other.
type servedVersion struct {
	sync.Mutex
	kinds *Kinds
}

// Resource finds a kind in one very version, and asks only about that version. A miss is never kept, since a step may add the kind.
func (c *Client) Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	gv := kind.GroupVersion()
	c.mu.Lock()
	if c.served[gv] == nil {
		c.served[gv] = &servedVersion{kinds: new(Kinds)}
	}
	served := c.served[gv]
	c.mu.Unlock()

	served.Lock()
	defer served.Unlock()
	if r, err := served.kinds.Of(kind.GroupKind()); err == nil {
		return r, nil
	}
	kinds, err := Read(ctx, func(ctx context.Context) (*Kinds, error) { return c.kindsIn(ctx, gv) })
	if err != nil {
		return Resource{}, err
	}
	served.kinds = kinds
	r, err := kinds.Of(kind.GroupKind())
	if err != nil {
		return Resource{}, fmt.Errorf("%w in %s", err, gv)
	}
	return r, nil
}

func (c *Client) kindsIn(ctx context.Context, gv schema.GroupVersion) (*Kinds, error) {
	root := "/apis"
	if gv.Group == "" {
		root = "/api"
	}
	kinds := new(Kinds)
	body, err := c.RawGet(root, gv.String()).MaxRetries(0).DoRaw(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return kinds, nil
	case apierrors.IsServiceUnavailable(err) && !BuiltInGroup(gv.Group):
		return nil, fmt.Errorf("%w; see kubectl describe apiservice %s.%s", errAggregatedDown, gv.Version, gv.Group)
	case err != nil:
		return nil, err
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	kinds.add(gv, list.APIResources)
	return kinds, nil
}

// ServerVersion asks which release of Kubernetes the server is.
func (c *Client) ServerVersion(ctx context.Context) (*version.Info, error) {
	return Read(ctx, func(ctx context.Context) (*version.Info, error) { return Abandonable(ctx, c.discovery.ServerVersion) })
}
