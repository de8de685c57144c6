package helm

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// This file decides which live objects are the release's to change or to delete.

// objectsIn lists the objects of some revisions, oldest first.
func (a *attempt) objectsIn(revisions history) []*object.Object {
	var all []*object.Object
	for _, r := range revisions {
		objects, _ := a.objectsOf(r) // A failed revision may have failed for its faults.
		all = append(all, objects...)
	}
	return all
}

// find looks objects up in whichever version their kinds are served now, in their order. One that does not exist is nil.
func (a *attempt) find(ctx context.Context, objects []*object.Object) ([]*kube.Live, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	kinds, err := a.cluster.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	ids := make([]kube.ID, len(objects))
	for i, o := range objects {
		ids[i] = o.ID()
	}
	live := make([]*kube.Live, len(objects))
	for i, found := range a.cluster.Find(ctx, kinds, ids) {
		if found.Err != nil {
			return nil, fmt.Errorf("%s: %w", objects[i].Ref(), found.Err)
		}
		live[i] = found.Live
	}
	return live, nil
}

// existing has a target for each of the objects that exists, to be awaited as if it had just been applied.
func (a *attempt) existing(ctx context.Context, objects []*object.Object) ([]wait.Target, error) {
	live, err := a.find(ctx, objects)
	var targets []wait.Target
	for i, o := range live {
		if o == nil {
			continue
		}
		target := wait.Target{Key: o.Key(), Want: objects[i].Unstructured}
		// A rule for its readiness is written for the chart's version, which need not be the preferred one.
		if key, err := a.keyOf(ctx, objects[i]); err == nil {
			target.Key = key
		}
		targets = append(targets, target)
	}
	return targets, err
}

func (a *attempt) release() types.NamespacedName { return a.spec.Name() }

// otherRelease names the release that an object is marked with, unless that is this one or none.
func (a *attempt) otherRelease(o *kube.Live) string {
	if marked := kube.HelmReleaseOf(o); marked.Name != "" && marked != a.release() {
		return "the Helm release " + marked.String()
	}
	return ""
}

// checkOwnership refuses objects that exist, and that the release has never had.
func (a *attempt) checkOwnership(ctx context.Context, objects []*object.Object) error {
	lines, err := a.notOurs(ctx, objects)
	if err != nil {
		return err
	}
	return kube.Failure(ctx, lines)
}

// notOurs has a line for each such object.
func (a *attempt) notOurs(ctx context.Context, objects []*object.Object) ([]string, error) {
	live, err := a.find(ctx, objects)
	if err != nil {
		return nil, err
	}
	had := map[kube.ID]bool{}
	for _, o := range a.objectsIn(a.inEffect()) {
		had[o.ID()] = true
	}
	var lines []string
	for i, o := range live {
		switch {
		case o == nil:
		case o.IsBookkeeping():
			lines = append(lines, fmt.Sprintf("%s: holds a component's record or inventory", o.Ref()))
		case a.step.Adopts() || a.mayTakeBack(o):
		case a.otherRelease(o) != "" && a.inherits(o):
		case a.otherRelease(o) != "":
			lines = append(lines, fmt.Sprintf(`%s: belongs to %s (take it over with "# step: adopt")`, o.Ref(), a.otherRelease(o)))
		case kube.HelmReleaseOf(o).Name == "" && !had[objects[i].ID()]:
			lines = append(lines, fmt.Sprintf(`%s: exists, and is not part of the release (take it over with "# step: adopt")`, o.Ref()))
		}
	}
	return lines, nil
}

func (a *attempt) candidate(live *kube.Live, written *object.Object, cause remove.Cause) remove.Candidate {
	heir, _ := a.heirOf(*live)
	return remove.Candidate{Live: *live, Cause: cause, Written: written.GetAnnotations(), Release: a.release(), WantedBy: heir.ID}
}

// dropped decides about those of the earlier objects that exist and are not wanted, the last first.
func (a *attempt) dropped(ctx context.Context, earlier, wanted []*object.Object) ([]remove.Decision, error) {
	isWanted := map[kube.ID]bool{}
	for _, o := range wanted {
		isWanted[o.ID()] = true
	}
	earlier = slices.DeleteFunc(slices.Clone(earlier), func(o *object.Object) bool { return isWanted[o.ID()] })
	if len(earlier) == 0 {
		return nil, nil
	}
	// One object may have two names, as with a kind that is served in two groups.
	live, err := a.find(ctx, slices.Concat(earlier, wanted))
	if err != nil {
		return nil, err
	}
	guard := remove.NewGuard(a.cluster)
	var decisions []remove.Decision
	seen := map[types.UID]bool{}
	for i, o := range slices.Backward(live) {
		if o == nil || seen[o.UID] {
			continue
		}
		seen[o.UID] = true
		if i < len(earlier) {
			decisions = append(decisions, guard.Decide(ctx, a.candidate(o, earlier[i], remove.LeftChart)))
		}
	}
	return decisions, nil
}

// removeHook deletes those of a hook's objects that exist and may go, and waits until they are gone.
func (a *attempt) removeHook(ctx context.Context, objects []*object.Object) error {
	live, err := a.find(ctx, objects)
	if err != nil {
		return err
	}
	if a.hookGuard == nil {
		a.hookGuard = remove.NewGuard(a.cluster)
	}
	var decisions []remove.Decision
	for i, o := range live {
		if o != nil {
			decisions = append(decisions, a.hookGuard.Decide(ctx, a.candidate(o, objects[i], remove.HookPolicy)))
		}
	}
	return remove.AllAndWait(ctx, a.cluster, decisions)
}
