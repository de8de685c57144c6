package remove

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
)

// This file tells whether deleting an object would take a volume claim with it.

// claimOwners are the objects of a namespace that own a claim, directly or through others. With err set, there may be more.
type claimOwners struct {
	uids map[types.UID]bool
	err  error
}

// risk is how deleting an object could take a claim with it. It is zero if there is none.
type risk struct {
	how string
	// unseen is set if it only cannot be ruled out.
	unseen bool
}

func unseenRisk(err error) risk {
	return risk{how: fmt.Sprintf("may own a volume claim: %v", err), unseen: true}
}

func (g *Guard) claimRisk(ctx context.Context, o kube.Live) risk {
	if o.Resource.GroupResource().String() == "statefulsets.apps" {
		// Its controller may be about to make it the owner.
		live, err := g.session.Get(ctx, o.Key())
		if err != nil {
			return unseenRisk(err)
		}
		if live != nil && kube.Text(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete" {
			return risk{how: "has its volume claims deleted with it"}
		}
	}
	owners := g.ownersIn(ctx, o.Namespace)
	switch {
	case owners.uids[o.UID] && o.Resource.Namespaced:
		return risk{how: "owns a volume claim"}
	case owners.uids[o.UID]:
		return risk{how: "owns a volume claim, a volume or a namespace"}
	case owners.err != nil && !kube.BuiltInGroup(o.Resource.Group):
		return unseenRisk(owners.err)
	}
	return risk{}
}

func (g *Guard) ownersIn(ctx context.Context, namespace string) claimOwners {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, known := g.owners[namespace]; !known {
		g.owners[namespace] = findClaimOwners(ctx, g.session.Client, namespace)
	}
	return g.owners[namespace]
}

// findClaimOwners leaves out pods, whose claims are ephemeral.
func findClaimOwners(ctx context.Context, c *kube.Client, namespace string) claimOwners {
	found := claimOwners{uids: map[types.UID]bool{}}
	resources := []kube.Resource{kube.Claims()}
	if namespace == "" {
		// What has no namespace may own one, with all its claims, or a volume.
		resources = append(resources, kube.Namespaces(), kube.Volumes())
	}
	var owned []kube.Live
	for _, r := range resources {
		items, err := c.ListMetadata(ctx, r, namespace, "")
		owned = append(owned, items...)
		found.err = cmp.Or(found.err, err)
	}
	for i := 0; i < len(owned); i++ {
		for _, ref := range owned[i].OwnerReferences {
			if found.uids[ref.UID] || ref.Kind == "Pod" {
				continue
			}
			found.uids[ref.UID] = true
			owner := lookUpOwner(ctx, c, owned[i].Namespace, ref)
			found.err = cmp.Or(found.err, owner.Err)
			if owner.Live != nil {
				owned = append(owned, *owner.Live)
			}
		}
	}
	return found
}

func lookUpOwner(ctx context.Context, c *kube.Client, namespace string, ref metav1.OwnerReference) kube.Found {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	r, err := c.Resource(ctx, kind)
	if err == nil {
		return c.LookUp(ctx, r.Key(namespace, ref.Name))[0]
	}
	// The reference may name a version that is gone, or a kind that is.
	kinds, err := c.Kinds(ctx)
	if err != nil {
		return kube.Found{Err: err}
	}
	return c.Find(ctx, kinds, []kube.ID{{Kind: kind.GroupKind(), Namespace: namespace, Name: ref.Name}})[0]
}
