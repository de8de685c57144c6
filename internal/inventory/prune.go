package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
)

// prune deletes what is to be deleted, and says why the rest is kept. Entries go only after that, so that a resume finds them.
func (s *survey) prune(ctx context.Context, drops []*Drop) error {
	waves := map[int][]kube.Live{}
	var versions []*Drop
	for _, d := range drops {
		if rank := manifest.DeletionRank(d.entry.groupKind()); d.Delete && d.entry.Versioned {
			versions = append(versions, d)
		} else if d.Delete {
			waves[rank] = append(waves[rank], d.live)
		}
	}
	deleted := map[types.UID]bool{}
	for _, rank := range slices.Sorted(maps.Keys(waves)) {
		if err := s.remove(ctx, waves[rank], deleted); err != nil {
			return err
		}
	}
	if err := s.pruneVersions(ctx, versions, deleted); err != nil {
		return err
	}
	s.warnOfKept(drops)
	stays := map[*entry]bool{}
	for _, d := range drops {
		stays[d.entry] = stays[d.entry] || (!d.Delete && !d.forGood)
	}
	for e, stay := range stays {
		if !stay {
			delete(s.entries, e.key)
		}
	}
	return nil
}

// remove waits until the objects are gone, as their finalizers may need what is deleted next.
func (s *survey) remove(ctx context.Context, objects []kube.Live, deleted map[types.UID]bool) error {
	for _, o := range objects {
		deleted[o.UID] = true
	}
	if err := s.Delete(ctx, objects, func(context.Context, kube.Live) metav1.DeletionPropagation { return metav1.DeletePropagationBackground }); err != nil {
		return err
	}
	return s.AwaitGone(ctx, objects)
}

// pruneVersions deletes the unused ones, in rounds, as one may be all that uses another.
func (s *survey) pruneVersions(ctx context.Context, versions []*Drop, deleted map[types.UID]bool) error {
	for len(versions) > 0 {
		var unused []kube.Live
		usage := s.Applier.Usage()
		for _, d := range versions {
			switch user, err := usage.UserOf(ctx, d.live, deleted); {
			case err != nil:
				d.Delete, d.Why = false, fmt.Sprintf("it cannot be told whether it is in use: %v", err)
			case user != nil:
				d.Delete, d.Why = false, fmt.Sprintf("%s uses it", user)
			default:
				d.Delete, unused = true, append(unused, d.live)
			}
		}
		if err := s.remove(ctx, unused, deleted); err != nil || unused == nil {
			return err
		}
		versions = slices.DeleteFunc(slices.Clone(versions), func(d *Drop) bool { return d.Delete })
	}
	return nil
}

// warnOfKept names each object that is kept, but only the first of many that are kept for one reason.
func (s *survey) warnOfKept(drops []*Drop) {
	counts := map[string]int{}
	for _, d := range drops {
		if d.Delete {
			continue
		}
		if counts[d.Why]++; counts[d.Why] <= kube.MaxListed {
			s.Warnf("%s has left the manifests, and is kept: %s", d.Object, d.Why)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(counts)) {
		if counts[why] > kube.MaxListed {
			s.Warnf("%d more objects have left the manifests, and are kept: %s", counts[why]-kube.MaxListed, why)
		}
	}
}
