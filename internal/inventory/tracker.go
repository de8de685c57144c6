package inventory

import (
	"context"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/helm"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Tracker keeps one component's inventory in step with its manifests.
type Tracker struct {
	*kube.Session
	Manifests *manifest.Driver
	Charts    *helm.Driver
	Store     Store
}

// Input is what a command knows of a component's objects.
type Input struct {
	// Release is the target of Upgrade or, if that is nil, the applied release. A baseline may have none.
	Release *steps.Release
	Upgrade *checkpoint.Upgrade
	Applied *checkpoint.Applied
	// ReadApplied reads the applied release's folder, however faulty, or returns nil.
	ReadApplied func() *steps.Release
	// Fresh is set if nothing was on record, so that an inventory can only be left over from something else.
	Fresh bool
}

func (in Input) facts() steps.Facts {
	if in.Upgrade != nil {
		return in.Upgrade.Facts()
	}
	return in.Applied.Facts()
}

// skips reports whether a step's objects are not applied.
func (in Input) skips(id steps.ID) bool {
	if in.Upgrade != nil {
		return in.Upgrade.Step(id) != nil && in.Upgrade.Step(id).State == checkpoint.Skipped
	}
	i := slices.IndexFunc(in.Applied.Steps, func(step checkpoint.AppliedStep) bool { return step.ID == id })
	return !in.Applied.StepsUnknown && (i < 0 || in.Applied.Steps[i].Skipped)
}

// turnsOff reports a step that the release does not have with these values.
func (in Input) turnsOff(id steps.ID) bool {
	step, _ := in.Release.Step(id)
	return step.Kind == steps.Off
}

// lists reports a step whose objects belong in the inventory.
func (in Input) lists(step steps.Step) bool { return isListed(step) && !in.skips(step.ID) }

func isListed(step steps.Step) bool {
	return step.Kind == steps.Manifest && step.ID.Stage() == steps.Apply
}

func hasListed(release *steps.Release) bool {
	return release != nil && release.AppliesObjects()
}

// Moment is when a command updates the inventory.
type Moment int

// The moments.
const (
	// AtBaseline lists the objects of a release that a person has recorded as applied, as they are in the cluster now.
	AtBaseline Moment = iota
	// BeforeApply comes before an upgrade changes the cluster. It lists what is about to be applied, so that no kill can leave an object unlisted.
	BeforeApply
	// AfterMigrate notes which of those objects the migrations have made.
	AfterMigrate
	// AfterApply follows an apply/ that has succeeded. It notes the objects' UIDs, and deals with those that the target no longer has.
	AfterApply
	// AfterSync follows a sync, which may have made objects again. It starts no inventory.
	AfterSync
)

// Update does what is due at a moment.
func (t *Tracker) Update(ctx context.Context, moment Moment, in Input) error {
	s, err := t.survey(ctx, in)
	if s == nil {
		return err
	}
	switch moment {
	case AtBaseline:
		return s.atBaseline(ctx)
	case BeforeApply:
		return s.beforeApply(ctx)
	case AfterMigrate:
		return s.afterMigrate(ctx)
	case AfterApply:
		return s.afterApply(ctx)
	}
	return s.afterSync(ctx)
}

// Dropped says what an upgrade would do with the objects that its target no longer has. It writes nothing.
func (t *Tracker) Dropped(ctx context.Context, in Input) ([]*Drop, error) {
	s, err := t.survey(ctx, in)
	if s == nil {
		return nil, err
	}
	if err := s.readUpgrade(ctx); err != nil {
		return nil, err
	}
	return s.dropped(ctx)
}

func (s *survey) atBaseline(ctx context.Context) error {
	if s.input.Release != nil {
		s.seed(ctx, s.input)
	}
	return s.save(ctx, s.Store)
}

func (s *survey) beforeApply(ctx context.Context) error {
	if err := s.readUpgrade(ctx); err != nil {
		return err
	}
	for _, step := range s.target {
		if !s.input.lists(step.Step) {
			continue
		}
		for _, k := range step.keys {
			s.add(s.scoped(k), step.ID)
		}
	}
	if err := s.noteExisting(ctx); err != nil {
		return err
	}
	s.addReleases(s.input)
	if err := s.save(ctx, s.Store); err != nil || !s.Settings.Prune {
		return err
	}
	drops, err := s.dropped(ctx)
	drops = slices.DeleteFunc(drops, func(d *Drop) bool { return !d.Delete })
	if len(drops) > kube.MaxListed {
		s.Emit(progress.ObjectsDropped{Count: len(drops)})
		return err
	}
	for _, d := range drops {
		s.Emit(progress.ObjectDropped{Object: d.Object, Fate: "is deleted once apply/ has succeeded"})
	}
	return err
}

func (s *survey) afterMigrate(ctx context.Context) error {
	if err := s.noteExisting(ctx); err != nil {
		return err
	}
	return s.save(ctx, s.Store)
}

func (s *survey) afterApply(ctx context.Context) error {
	if err := s.readUpgrade(ctx); err != nil {
		return err
	}
	s.noteUIDs(ctx)
	s.addReleases(s.input)
	if err := s.save(ctx, s.Store); err != nil {
		return err
	}
	drops, err := s.dropped(ctx)
	if err != nil {
		return err
	}
	if err := s.prune(ctx, drops); err != nil {
		return err
	}
	return s.save(ctx, s.Store)
}

func (s *survey) afterSync(ctx context.Context) error {
	if !s.exists() {
		return nil
	}
	if err := s.readTarget(); err != nil {
		return err
	}
	s.noteUIDs(ctx)
	return s.save(ctx, s.Store)
}
