package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/remove"
)

// prune deletes what is to be deleted, and says why the rest is kept. Entries go only after that, so that a resume finds them.
func (s *survey) prune(ctx context.Context, drops []*Drop) error {
	waves := map[int][]remove.Decision{}
	var versions []*Drop
	for _, d := range drops {
		rank := manifest.DeletionRank(d.entry.groupKind())
		switch {
		case !d.Delete || d.entry.isRelease():
		case d.entry.Versioned:
			versions = append(versions, d)
		default:
			waves[rank] = append(waves[rank], d.decision)
		}
	}
	// Custom resources have the rank 0. They go before the charts, one of which may have their operator.
	deleted := map[types.UID]bool{}
	if err := s.remove(ctx, waves[0], deleted); err != nil {
		return err
	}
	delete(waves, 0)
	if err := s.uninstall(ctx, drops); err != nil {
		return err
	}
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
func (s *survey) remove(ctx context.Context, decisions []remove.Decision, deleted map[types.UID]bool) error {
	for _, d := range decisions {
		deleted[d.UID] = true
	}
	// Those of one kind are deleted together.
	slices.SortStableFunc(decisions, func(a, b remove.Decision) int { return cmp.Compare(a.Resource.String(), b.Resource.String()) })
	return remove.AllAndWait(ctx, s.Session, decisions)
}

// pruneVersions deletes the unused ones, in rounds, as one may be all that uses another.
func (s *survey) pruneVersions(ctx context.Context, versions []*Drop, deleted map[types.UID]bool) error {
	for len(versions) > 0 {
		var unused []remove.Decision
		usage := s.Manifests.Usage()
		usage.IgnoresTerminating = true // The rollout has replaced them, and the version is not looked at again in this upgrade.
		for _, d := range versions {
			user, err := usage.UserOf(ctx, d.decision.Live, deleted)
			d.Delete = err == nil && user == nil
			switch {
			case err != nil:
				d.Why = fmt.Sprintf("it cannot be told whether it is in use: %v", err)
			case user != nil:
				d.Why = fmt.Sprintf("%s uses it", user)
			default:
				unused = append(unused, d.decision)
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
		counts[d.Why]++
		if counts[d.Why] <= kube.MaxListed {
			s.Warnf("%s has left the manifests, and is kept: %s", d.Object, d.Why)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(counts)) {
		if counts[why] > kube.MaxListed {
			s.Warnf("%d more objects have left the manifests, and are kept: %s", counts[why]-kube.MaxListed, why)
		}
	}
}
