package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/scale"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/steps"
)

type scaler struct {
	request
	*steps.Scale
}

func (scaler) verbs() []string { return []string{"patch"} }

// claimPolicy is what whenScaled has to be with a StatefulSet's new count, or empty to leave it. While the count is
// below the one from before, Delete would take the claims of the missing pods.
func (o *scaled) claimPolicy(before int64) scale.ClaimPolicy {
	deletes := scale.ClaimPolicyOf(o.live) == scale.DeleteClaims
	switch {
	case object.KindOf(o.live) != object.StatefulSet || (!deletes && !scale.MemoryOf(o.live).HeldClaims):
		return ""
	case o.to < max(before, o.from):
		return scale.RetainClaims
	}
	return scale.DeleteClaims
}

// recall finds the count from before this upgrade, if a Scale has changed it since. An upgrade from the same version
// that was aborted or is being rolled back counts too, as long as the object still stands as that one left it.
func (s scaler) recall(live *unstructured.Unstructured, now int64) (count int64, changed bool) {
	m := scale.MemoryOf(live)
	if m.Upgrade == "" {
		return now, false
	}
	sameOrigin := m.From == s.upgrade.From.String() || m.From == s.upgrade.Forward().From.String()
	if m.Upgrade == s.upgrade.Scaler().ID || (sameOrigin && m.Set == now) {
		return m.Replicas, true
	}
	return now, false
}

// scaled is one object of a Scale.
type scaled struct {
	kube.Live
	paths      scale.Paths
	from, to   int64
	whenScaled scale.ClaimPolicy
	// forgotten is set if it is to go back, and nothing says where to.
	forgotten bool
	live      *unstructured.Unstructured
	podless   bool // a fresh list has shown that its pods are gone
}

// targets also returns the choices that have led to them.
func (s scaler) targets(ctx context.Context, patient bool) (targets []*scaled, all []chosen, err error) {
	all, err = s.choose(ctx, patient && !s.Optional)
	if err != nil {
		return nil, nil, err
	}
	paths := map[kube.Resource]scale.Paths{}
	for i := range all {
		c := &all[i]
		if err := s.addRelabelled(ctx, c); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", c, err)
		}
		missing := c.missing()
		switch {
		case missing != nil && (s.Optional || s.wasStopped(*c)):
			continue
		case missing != nil && s.isMidway(*c):
			s.Warnf("%v any more, so it stays down until the upgrade is resumed", missing)
			continue
		case missing != nil:
			return nil, nil, orOptional(missing)
		}
		paths[c.resource], err = scale.PathsOf(ctx, s.Client, c.resource)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", c, err)
		}
	}
	for _, o := range distinct(all) {
		targets = append(targets, &scaled{Live: o, paths: paths[o.Resource]})
	}
	return targets, all, nil
}

// plan reads an object, and works out its count and its stamp. An empty stamp is to be removed.
func (s scaler) plan(ctx context.Context, o *scaled) (stamp string, err error) {
	o.live, err = s.Get(ctx, o.Key())
	if err != nil || o.live == nil {
		return "", cmp.Or(err, errMissing)
	}
	from, counted := scale.Count(o.live, o.paths.Spec)
	if !counted {
		return "", fmt.Errorf("has no count at %s that could be kept", strings.Join(o.paths.Spec, "."))
	}
	before, changed := s.recall(o.live, from)
	o.from = from
	o.to = s.Replicas
	if s.Previous {
		o.to = before
	}
	o.forgotten = s.Previous && !changed
	o.whenScaled = o.claimPolicy(before)
	held := o.whenScaled == scale.RetainClaims
	switch {
	case o.forgotten && o.to == 0:
		return "", errors.New("is at 0 replicas, and no Scale of this upgrade has kept an earlier count; scale it by hand, or give the count")
	case s.Previous && o.to > 0 && !held:
		return "", nil // A repeat then finds nothing to go back to, and leaves it as it is.
	}
	return scale.Memory{Replicas: before, Set: o.to, Upgrade: s.upgrade.Scaler().ID, From: s.upgrade.Scaler().From.String(), HeldClaims: held}.Stamp(), nil
}

// scale writes the count and the stamp together, and only to the state from which they were worked out.
func (s scaler) scale(ctx context.Context, o *scaled) error {
	stamp, err := s.plan(ctx, o)
	if err != nil || (o.from == o.to && o.live.GetAnnotations()[kube.ReplicasStamp] == stamp) {
		return err
	}
	annotations := map[string]any{kube.ReplicasStamp: stamp}
	if stamp == "" {
		annotations[kube.ReplicasStamp] = nil
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": o.live.GetResourceVersion(), "annotations": annotations}}
	if err := unstructured.SetNestedField(patch, o.to, o.paths.Spec...); err != nil {
		return err
	}
	if o.whenScaled != "" {
		if err := scale.SetClaimPolicy(patch, o.whenScaled); err != nil {
			return err
		}
	}
	o.live, err = s.MergePatch(ctx, o.Key(), s.ActionManager(), patch)
	return err
}

func (o *scaled) change() change.Change {
	if o.from == o.to {
		return change.Change{Object: o.Ref(), Verb: change.Unchanged, Reason: fmt.Sprintf("stays at %d", o.to)}
	}
	reason := fmt.Sprintf("from %d to %d", o.from, o.to)
	if o.whenScaled == scale.RetainClaims {
		reason += ", and its claims are kept despite whenScaled: Delete"
	}
	return change.Change{Object: o.Ref(), Verb: change.Scaled, Reason: reason}
}

func (s scaler) run(ctx context.Context) error {
	targets, choices, err := s.targets(ctx, true)
	if err != nil {
		return err
	}
	err = kube.Each(ctx, s.Notices, change.Scaled, targets, func(ctx context.Context, o *scaled) error {
		if err := kube.OnConflict(func() error { return s.scale(ctx, o) }); err != nil {
			return err
		}
		if o.forgotten && !s.repeat {
			s.Warnf("%s %s, as no Scale of this upgrade has kept an earlier count on it", o.Ref(), o.change().Phrase())
		} else {
			s.Changed(o.change())
		}
		return nil
	})
	s.noteScaled(choices, targets)
	if err != nil || s.noWait {
		return err
	}
	return wait.For(ctx, s.Session, func(ctx context.Context, watch *wait.Watch) ([]wait.Status, error) {
		if watch.First() {
			for _, o := range targets {
				watch.Expect(o.Key())
			}
		}
		all := make([]wait.Status, len(targets))
		kube.Parallel(len(targets), func(i int) { all[i] = s.look(ctx, targets[i], watch) })
		return all, nil
	})
}

func (s scaler) preview(ctx context.Context) ([]change.Change, error) {
	targets, _, err := s.targets(ctx, false)
	var changes []change.Change
	for _, o := range targets {
		_, fault := s.plan(ctx, o)
		switch {
		case o.forgotten:
			reason := fmt.Sprintf("back to its count from before this upgrade; it has %d now", o.from)
			changes = append(changes, change.Change{Object: o.Ref(), Verb: change.Scaled, Reason: reason})
		case fault != nil:
			changes = append(changes, change.Failing(o.Ref(), fault))
		default:
			changes = append(changes, o.change())
		}
	}
	return changes, err
}
