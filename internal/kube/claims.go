package kube

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Claims tells whether deleting an object would take a volume claim with it. It lists each namespace's claims once.
type Claims struct {
	session *Session
	mu      sync.Mutex
	owners  map[string]claimOwners // by namespace
}

type claimOwners struct {
	uids map[types.UID]bool
	err  error
}

// Claims starts a new look at the cluster's claims.
func (s *Session) Claims() *Claims { return &Claims{session: s, owners: map[string]claimOwners{}} }

// AtRisk says why deleting an object could take a claim with it, or is empty.
func (c *Claims) AtRisk(ctx context.Context, r Resource, doomed metav1.Object) string {
	if r.GroupResource().String() == "statefulsets.apps" {
		// Its controller may be about to make it the owner.
		switch live, err := Get(ctx, c.session.Objects(r, doomed.GetNamespace()), doomed.GetName()); {
		case err != nil:
			return fmt.Sprintf("may own a volume claim: %v", err)
		case live != nil && Text(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete":
			return "has its volume claims deleted with it"
		}
	}
	switch owners := c.ownersIn(ctx, doomed.GetNamespace()); {
	case owners.uids[doomed.GetUID()]:
		if !r.Namespaced {
			return "owns a volume claim, a volume or a namespace"
		}
		return "owns a volume claim"
	case owners.err != nil && !BuiltInGroup(r.Group):
		return fmt.Sprintf("may own a volume claim: %v", owners.err)
	}
	return ""
}

// Sparing is how to delete an object: as usual, unless that could take a volume claim with it.
func (c *Claims) Sparing(ctx context.Context, r Resource, doomed metav1.Object, usual metav1.DeletionPropagation) metav1.DeletionPropagation {
	why := c.AtRisk(ctx, r, doomed)
	if why == "" {
		return usual
	}
	c.session.Warnf("what belongs to %s is left behind, as it %s", r.Ref(doomed), why)
	return metav1.DeletePropagationOrphan
}

// ownersIn finds whatever owns a claim, directly or through others. A pod's own ephemeral claims do not count.
func (c *Claims) ownersIn(ctx context.Context, namespace string) claimOwners {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, found := c.owners[namespace]; found {
		return known
	}
	uids := map[types.UID]bool{}
	owned, err := List(ctx, c.session.Core("persistentvolumeclaims", namespace), "")
	// What has no namespace may own one, with all its claims, or a volume.
	for _, resource := range []string{"namespaces", "persistentvolumes"} {
		if namespace == "" {
			more, failure := List(ctx, c.session.Core(resource, ""), "")
			owned, err = append(owned, more...), cmp.Or(err, failure)
		}
	}
	for i := 0; i < len(owned); i++ {
		for _, ref := range owned[i].GetOwnerReferences() {
			if uids[ref.UID] || ref.Kind == "Pod" {
				continue
			}
			uids[ref.UID] = true
			var owner *unstructured.Unstructured
			r, failure := c.session.Resource(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
			if failure == nil {
				owner, failure = Get(ctx, c.session.Objects(r, owned[i].GetNamespace()), ref.Name)
			}
			if err = cmp.Or(err, failure); owner != nil {
				owned = append(owned, *owner)
			}
		}
	}
	c.owners[namespace] = claimOwners{uids, err}
	return c.owners[namespace]
}
