package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

var errNotScalable = errors.New("objects of this kind cannot be scaled")

type scaler struct {
	job
	*steps.Scale
}

func (scaler) verbs() []string { return []string{"patch"} }

// memory is what a Scale notes on an object, in the very write that changes its count.
type memory struct {
	Replicas int64                `json:"replicas"` // before the upgrade
	Set      int64                `json:"set"`      // by its last Scale
	Upgrade  checkpoint.UpgradeID `json:"upgrade"`
	From     string               `json:"from"` // the version that the upgrade leaves
}

// recall finds the count from before this upgrade, if a Scale has changed it since. An upgrade from the same version
// that was aborted counts too, as long as the object still stands as that one left it.
func (s scaler) recall(live *unstructured.Unstructured, now int64) (count int64, changed bool) {
	var m memory
	if json.Unmarshal([]byte(live.GetAnnotations()[kube.ReplicasStamp]), &m) != nil {
		return now, false
	}
	if m.Upgrade == s.Upgrade.ID || (m.From == s.Upgrade.From.String() && m.Set == now) {
		return m.Replicas, true
	}
	return now, false
}

// scaled is one object of a Scale.
type scaled struct {
	kube.Live
	paths    scalePaths
	from, to int64
	// forgotten is set if it is to go back, and nothing says where to.
	forgotten bool
	live      *unstructured.Unstructured
	podless   bool // a fresh list has shown that its pods are gone
}

func (s scaler) targets(ctx context.Context, patient bool) ([]*scaled, error) {
	all, err := s.choose(ctx, patient && !s.Optional)
	if err != nil {
		return nil, err
	}
	paths := map[kube.Resource]scalePaths{}
	for _, c := range all {
		if missing := c.missing(); missing != nil && !s.Optional {
			return nil, fmt.Errorf("%w; if that is fine, add optional: true", missing)
		} else if missing == nil {
			if paths[c.resource], err = s.pathsOf(ctx, c.resource); err != nil {
				return nil, fmt.Errorf("%s: %w", c, err)
			}
		}
	}
	objects, err := s.toChange(all)
	targets := make([]*scaled, len(objects))
	for i, o := range objects {
		targets[i] = &scaled{Live: o, paths: paths[o.Resource]}
	}
	return targets, err
}

// plan reads an object, and works out its count and its stamp. An empty stamp is to be removed.
func (s scaler) plan(ctx context.Context, o *scaled) (stamp string, err error) {
	if o.live, err = kube.Get(ctx, s.Objects(o.Resource, o.Namespace), o.Name); err != nil || o.live == nil {
		return "", cmp.Or(err, errMissing)
	}
	var counted bool
	if o.from, counted = count(o.live, o.paths.spec); !counted {
		return "", fmt.Errorf("has no count at %s that could be kept", strings.Join(o.paths.spec, "."))
	}
	before, changed := s.recall(o.live, o.from)
	if o.to, o.forgotten = s.Replicas, s.Previous && !changed; s.Previous {
		o.to = before
	}
	switch {
	case o.forgotten && o.to == 0:
		return "", errors.New("is at 0 replicas, and no Scale of this upgrade has kept an earlier count; scale it by hand, or give the count")
	case s.Previous && o.to > 0:
		return "", nil // A repeat then finds nothing to go back to, and leaves it as it is.
	}
	encoded, err := json.Marshal(memory{Replicas: before, Set: o.to, Upgrade: s.Upgrade.ID, From: s.Upgrade.From.String()})
	return string(encoded), err
}

// scale writes the count and the stamp together, and only to the state from which they were worked out.
func (s scaler) scale(ctx context.Context, o *scaled) error {
	for {
		stamp, err := s.plan(ctx, o)
		if err != nil || (o.from == o.to && o.live.GetAnnotations()[kube.ReplicasStamp] == stamp) {
			return err
		}
		annotations := map[string]any{kube.ReplicasStamp: stamp}
		if stamp == "" {
			annotations[kube.ReplicasStamp] = nil
		}
		change := map[string]any{"metadata": map[string]any{"resourceVersion": o.live.GetResourceVersion(), "annotations": annotations}}
		_ = unstructured.SetNestedField(change, o.to, o.paths.spec...) // The path is below spec.
		body, _ := json.Marshal(change)
		live, err := kube.Patch(ctx, s.Objects(o.Resource, o.Namespace), o.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: s.ActionManager()})
		if !apierrors.IsConflict(err) {
			o.live = live
			return err
		}
	}
}

func (o *scaled) change() string {
	if o.from == o.to {
		return fmt.Sprintf("stays at %d", o.to)
	}
	return fmt.Sprintf("scaled from %d to %d", o.from, o.to)
}

func (s scaler) run(ctx context.Context) error {
	targets, err := s.targets(ctx, true)
	if err != nil {
		return err
	}
	refs := make([]kube.Ref, len(targets))
	for i, o := range targets {
		refs[i] = o.Ref()
	}
	err = s.Each(ctx, "scaled", refs, func(ctx context.Context, i int) error {
		err := s.scale(ctx, targets[i])
		if o := targets[i]; err == nil && o.forgotten && !s.Repeat {
			s.Warnf("%s %s, as no Scale of this upgrade has kept an earlier count on it", o.Ref(), o.change())
		} else if err == nil {
			s.Emit(progress.ObjectChanged{Object: o.Ref(), Change: o.change()})
		}
		return err
	})
	if err != nil || s.NoWait {
		return err
	}
	watch := s.Watch(ctx)
	defer watch.Stop()
	for _, o := range targets {
		watch.Expect(o.Resource, o.Namespace)
	}
	return s.await(ctx, watch, func() ([]sighting, error) {
		all := make([]sighting, len(targets))
		kube.Parallel(len(targets), func(i int) { all[i] = s.look(ctx, targets[i], watch) })
		return all, nil
	})
}

func (s scaler) preview(ctx context.Context, out io.Writer) error {
	targets, err := s.targets(ctx, false)
	for _, o := range targets {
		switch _, err := s.plan(ctx, o); {
		case o.forgotten:
			fmt.Fprintf(out, "%s: scaled back to its count from before this upgrade; it has %d now\n", o.Ref(), o.from)
		case err != nil:
			fmt.Fprintf(out, "%s: would fail: %v\n", o.Ref(), s.Mask.Error(err))
		default:
			fmt.Fprintf(out, "%s: %s\n", o.Ref(), o.change())
		}
	}
	return err
}
