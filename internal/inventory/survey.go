package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/steps"
)

// survey is one look at an inventory, a release and the cluster.
type survey struct {
	*Tracker
	*inventory
	input  Input
	kinds  *kube.Kinds
	scopes map[schema.GroupKind]bool // whether a kind has no namespaces
	target []listedStep
	// spared says, by the step that listed them, why objects are kept although the target lacks them.
	spared map[steps.ID]string
}

// listedStep is a manifest step of any stage, with its objects.
type listedStep struct {
	steps.Step
	keys []key
	// unnamed are the kinds of those whose names depend on something that is not known.
	unnamed []schema.GroupKind
}

// survey reads the inventory. It returns nil if there is none, and no need of one.
func (t *Tracker) survey(ctx context.Context, input Input) (*survey, error) {
	pages, err := t.Store.Load(ctx)
	if err != nil {
		return nil, err
	}
	if len(pages) == 0 && !hasListed(input.Release) && (input.Upgrade == nil || !hasListed(input.ReadApplied())) {
		return nil, nil
	}
	s := &survey{Tracker: t, input: input, scopes: map[schema.GroupKind]bool{}, spared: map[steps.ID]string{}}
	if s.inventory, err = decode(pages); err != nil {
		return nil, err
	}
	if s.kinds, err = t.Kinds(ctx); err != nil {
		return nil, err
	}
	stored := s.sorted()
	clear(s.entries)
	if input.Fresh {
		return s, nil
	}
	for _, e := range stored {
		e.key = s.scoped(e.key)
		if known := s.entries[e.key]; known == nil || known.UID == "" {
			s.entries[e.key] = e
		}
	}
	return s, nil
}

// readUpgrade reads the target, and seeds an inventory that does not exist yet.
func (s *survey) readUpgrade(ctx context.Context) error {
	if applied := s.input.Applied; applied != nil && !s.exists() {
		if folder := s.input.ReadApplied(); folder != nil {
			s.seed(ctx, Input{Release: folder, Applied: applied})
		} else if s.Settings.Prune {
			s.Warnf("the tree has no folder for %s, so objects that only it had are not known, and are not pruned", applied.Version.Release())
		}
	}
	s.seedReleases()
	if s.input.Upgrade.RollsBack() {
		s.noteAbandoned(ctx, s.input.Upgrade.Forward())
	}
	return s.readTarget()
}

// noteAbandoned notes the UIDs of what an upgrade has applied before it stopped. An object with no field but its name does not show who has applied it.
func (s *survey) noteAbandoned(ctx context.Context, u *checkpoint.Upgrade) {
	var keys []key
	for _, e := range s.sorted() {
		if step := u.Step(e.Step); e.UID == "" && !e.Versioned && !e.isRelease() && step != nil && step.Attempts > 0 {
			keys = append(keys, e.key)
		}
	}
	for k, found := range s.lookUp(ctx, keys) {
		e := s.entries[k]
		for _, o := range found.objects {
			isNew := !o.CreationTimestamp.Time.Before(u.Opened.Truncate(time.Second))
			if len(o.ManagedFields) == 0 && (u.Step(e.Step).SettledBy() == checkpoint.Ran || isNew) {
				e.UID = o.UID
			}
		}
	}
}

// scoped takes the namespace from a key whose kind has none.
func (s *survey) scoped(k key) key {
	unscoped, known := s.scopes[k.groupKind()]
	if !known {
		r, err := s.kinds.Of(k.groupKind())
		unscoped = err == nil && !r.Namespaced
		s.scopes[k.groupKind()] = unscoped
	}
	if unscoped {
		k.Namespace = ""
	}
	return k
}

func (s *survey) read(input Input, step steps.Step) (listedStep, error) {
	objects, err := s.Manifests.Read(input.Release, step, input.facts())
	listed := listedStep{Step: step}
	for _, o := range objects {
		if o.NameKnown() {
			listed.keys = append(listed.keys, keyOf(o))
		} else {
			listed.unnamed = append(listed.unnamed, o.GroupVersionKind().GroupKind())
		}
	}
	return listed, err
}

func (s *survey) readTarget() error {
	for _, step := range s.input.Release.Own() {
		if step.Kind != steps.Manifest {
			continue
		}
		listed, err := s.read(s.input, step)
		if err != nil {
			return err
		}
		s.target = append(s.target, listed)
		if isListed(step) && s.input.skips(step.ID) {
			s.spare(listed, fmt.Sprintf("%s is skipped", step.ID))
		}
	}
	return nil
}

// spare keeps what a step has dropped, as what runs may be its older form. It may have had another name then, which its other objects show.
func (s *survey) spare(step listedStep, why string) {
	s.spared[step.ID] = why
	for _, k := range step.keys {
		if e := s.entries[s.scoped(k)]; e != nil {
			s.spared[e.Step] = why
		}
	}
}

// seed lists those of an applied release's objects that exist, whoever made them.
func (s *survey) seed(ctx context.Context, applied Input) {
	s.addReleases(applied)
	readable := applied.Release.Readable()
	var keys []key
	listedBy := map[key]steps.ID{}
	for _, step := range applied.Release.Steps {
		if !applied.lists(step) {
			continue
		}
		listed, err := s.read(applied, step)
		if err != nil || !slices.ContainsFunc(readable, func(other steps.Step) bool { return other.ID == step.ID }) {
			s.Warnf("%s has a fault, which validate shows, so its objects are not in the inventory", step.Path)
			continue
		}
		for _, k := range listed.keys {
			k = s.scoped(k)
			keys = append(keys, k)
			listedBy[k] = step.ID
		}
	}
	found := s.lookUp(ctx, keys)
	for _, k := range keys {
		seen := found[k]
		switch {
		case seen.err != nil:
			s.Warnf("objects of the kind %s are not in the inventory, as they cannot be read: %v", k.groupKind(), seen.err)
		case k.Versioned:
			s.add(k, listedBy[k])
		case len(seen.objects) > 0:
			e := s.add(k, listedBy[k])
			e.Step = listedBy[k]
			e.UID = seen.objects[0].UID
		}
	}
}

// noteUIDs notes those of the objects that the target's steps have applied. Those of an earlier run are looked up.
func (s *survey) noteUIDs(ctx context.Context) {
	var now, earlier []listedStep
	var unseen []key
	for _, step := range s.target {
		switch {
		case !s.input.lists(step.Step):
		case s.Manifests.Applied(step.ID) != nil:
			now = append(now, step)
		case s.input.Upgrade != nil:
			earlier = append(earlier, step)
			for _, k := range step.keys {
				unseen = append(unseen, s.scoped(k))
			}
		}
	}
	found := s.lookUp(ctx, unseen)
	// A done step may now stand for other objects than it applied, as after a change of manifestNamespace.
	incomplete := map[steps.ID]bool{}
	for _, step := range earlier {
		i := slices.IndexFunc(step.keys, func(k key) bool {
			return len(found[s.scoped(k)].objects) == 0 && !job.RunsOnce(k.groupKind()) && !s.deletedAfter(step.ID, s.scoped(k))
		})
		if i >= 0 {
			incomplete[step.ID] = true
			s.spare(step, fmt.Sprintf("%s is done, but its %s was not found", step.ID, s.scoped(step.keys[i]).ref()))
		}
	}
	applied := slices.SortedFunc(slices.Values(slices.Concat(earlier, now)), func(a, b listedStep) int { return a.ID.Compare(b.ID) })
	for _, step := range applied {
		for _, k := range step.keys {
			e := s.add(s.scoped(k), step.ID)
			if !incomplete[step.ID] {
				e.Step = step.ID
			}
			s.noteUID(e, s.Manifests.Applied(step.ID)[k.id()], found[e.key].objects)
		}
	}
}

// deletedAfter reports whether a later step of the target may have deleted an object.
func (s *survey) deletedAfter(id steps.ID, k key) bool {
	for _, step := range s.input.Release.Steps {
		if step.Kind != steps.Actions || step.ID.Compare(id) <= 0 {
			continue
		}
		parts, _ := s.input.Release.Parts(step, s.input.facts()) // It has run, so it has no fault.
		for _, part := range parts {
			if deletion, deletes := part.Action.(*steps.Delete); deletes && s.chooses(deletion.Chosen, k) {
				return true
			}
		}
	}
	return false
}

// chooses knows the short names of kinds too.
func (s *survey) chooses(choices steps.Chosen, k key) bool {
	choices = slices.Clone(choices)
	for i, c := range choices {
		if r, err := s.kinds.Named(c.Kind); err == nil {
			choices[i].Kind = steps.KindName(r.GroupKind().String())
		}
	}
	return choices.MayMatch(k.groupKind(), k.Namespace, k.Name)
}

func (s *survey) noteUID(e *entry, applied types.UID, live []kube.Live) {
	switch {
	case e.Versioned:
	case applied != "":
		e.UID = applied
	case len(live) > 0 && (e.UID == "" || s.Applies(live[0])):
		e.UID = live[0].UID
	}
}

// inCluster is what the cluster has under a key: nothing, an object, or its versions.
type inCluster struct {
	objects []kube.Live
	err     error
}

func (s *survey) lookUp(ctx context.Context, keys []key) map[key]inCluster {
	found := make(map[key]inCluster, len(keys))
	usage := s.Manifests.Usage()
	var plain []key
	var ids []kube.ID
	for _, k := range keys {
		if k.Versioned {
			found[k] = s.versionsOf(ctx, usage, k)
		} else {
			plain = append(plain, k)
			ids = append(ids, k.id())
		}
	}
	for i, answer := range s.Find(ctx, s.kinds, ids) {
		objects, err := kube.Existing([]kube.Found{answer})
		found[plain[i]] = inCluster{objects, err}
	}
	return found
}

func (s *survey) versionsOf(ctx context.Context, usage *manifest.Usage, k key) inCluster {
	r, err := s.kinds.Of(k.groupKind())
	if errors.Is(err, kube.ErrNotServed) {
		return inCluster{}
	} else if err != nil {
		return inCluster{err: err}
	}
	versions, err := usage.Versions(ctx, r.Key(k.Namespace, k.Name))
	return inCluster{versions, err}
}
