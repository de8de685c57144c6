package inventory

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Keeper keeps one component's inventory in step with its manifests.
type Keeper struct {
	*kube.Session
	Settings *steps.Settings
	Applier  *manifest.Applier
	Store    Store

	// applied has the UIDs of what this process has applied.
	applied map[steps.ID]map[key]types.UID
}

// Stock is what a command knows of a component's objects.
type Stock struct {
	// Release is the target of Upgrade or, if that is nil, the applied release. A baseline may have none.
	Release *steps.Release
	Upgrade *checkpoint.Upgrade
	Applied *checkpoint.Applied
	// ReadApplied reads the applied release's folder, however faulty, or returns nil.
	ReadApplied func() *steps.Release
	// Fresh is set if nothing was on record, so that an inventory can only be left over from something else.
	Fresh bool
}

func (s Stock) facts() steps.Facts {
	if s.Upgrade != nil {
		return s.Upgrade.Facts()
	}
	return s.Applied.Facts()
}

// skips reports whether a step's objects are not applied.
func (s Stock) skips(id steps.ID) bool {
	if s.Upgrade != nil {
		return s.Upgrade.Step(id) != nil && s.Upgrade.Step(id).State == checkpoint.Skipped
	}
	i := slices.IndexFunc(s.Applied.Steps, func(step checkpoint.AppliedStep) bool { return step.ID == id })
	return !s.Applied.StepsUnknown && (i < 0 || s.Applied.Steps[i].Skipped)
}

func isListed(step steps.Step) bool {
	return step.Kind == steps.Manifest && step.ID.Stage() == steps.Apply
}

func hasListed(release *steps.Release) bool {
	return release != nil && slices.ContainsFunc(release.Steps, isListed)
}

func keyOf(o *manifest.Object) key {
	return key{Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), Versioned: o.Versioned()}
}

// Note remembers what a step has applied, so that it need not be looked up.
func (k *Keeper) Note(step steps.ID, outcomes []*manifest.Outcome) {
	if k.applied == nil {
		k.applied = map[steps.ID]map[key]types.UID{}
	}
	k.applied[step] = map[key]types.UID{}
	for _, outcome := range outcomes {
		if o, uid := outcome.Applied(); uid != "" {
			k.applied[step][keyOf(o)] = uid
		}
	}
}

// Seed lists the objects of a release that a person has recorded as applied, as they are in the cluster now.
func (k *Keeper) Seed(ctx context.Context, stock Stock) error {
	s, err := k.survey(ctx, stock)
	if s == nil {
		return err
	}
	if stock.Release != nil {
		s.seed(ctx, stock)
	}
	return s.save(ctx, k.Store)
}

// Open comes before an upgrade changes the cluster. It lists what is about to be applied, so that no kill can leave an object unlisted.
func (k *Keeper) Open(ctx context.Context, stock Stock) error {
	s, err := k.surveyForUpgrade(ctx, stock)
	if s == nil {
		return err
	}
	for _, step := range s.target {
		for i := 0; isListed(step.Step) && !stock.skips(step.ID) && i < len(step.keys); i++ {
			s.add(s.scoped(step.keys[i]), step.ID)
		}
	}
	if err := s.save(ctx, k.Store); err != nil || !k.Settings.Prune {
		return err
	}
	drops, err := s.dropped(ctx)
	if drops = slices.DeleteFunc(drops, func(d *Drop) bool { return !d.Delete }); len(drops) > kube.MaxListed {
		k.Emit(progress.ObjectsDropped{Count: len(drops)})
		return err
	}
	for _, d := range drops {
		k.Emit(progress.ObjectDropped{Object: d.Object, Fate: "is deleted once apply/ has succeeded"})
	}
	return err
}

// Dropped says what an upgrade would do with the objects that its target no longer has. It writes nothing.
func (k *Keeper) Dropped(ctx context.Context, stock Stock) ([]*Drop, error) {
	s, err := k.surveyForUpgrade(ctx, stock)
	if s == nil {
		return nil, err
	}
	return s.dropped(ctx)
}

// Refresh follows a sync, which may have made objects again. It starts no inventory.
func (k *Keeper) Refresh(ctx context.Context, stock Stock) error {
	s, err := k.survey(ctx, stock)
	if s == nil || !s.exists() {
		return err
	}
	if err := s.readTarget(); err != nil {
		return err
	}
	s.settle(ctx)
	return s.save(ctx, k.Store)
}

// Close follows an apply/ that has succeeded. It notes the objects' UIDs, and deals with those that the target no longer has.
func (k *Keeper) Close(ctx context.Context, stock Stock) error {
	s, err := k.surveyForUpgrade(ctx, stock)
	if s == nil {
		return err
	}
	s.settle(ctx)
	if err := s.save(ctx, k.Store); err != nil {
		return err
	}
	drops, err := s.dropped(ctx)
	if err == nil {
		err = s.prune(ctx, drops)
	}
	if err != nil {
		return err
	}
	return s.save(ctx, k.Store)
}
