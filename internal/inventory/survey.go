package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// survey is one look at an inventory, a release and the cluster.
type survey struct {
	*Keeper
	*inventory
	stock  Stock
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
func (k *Keeper) survey(ctx context.Context, stock Stock) (*survey, error) {
	pages, err := k.Store.Load(ctx)
	if err != nil || (len(pages) == 0 && !hasListed(stock.Release) && (stock.Upgrade == nil || !hasListed(stock.ReadApplied()))) {
		return nil, err
	}
	s := &survey{Keeper: k, stock: stock, scopes: map[schema.GroupKind]bool{}, spared: map[steps.ID]string{}}
	if s.inventory, err = decode(pages); err != nil {
		return nil, err
	}
	if s.kinds, err = k.Kinds(ctx); err != nil {
		return nil, err
	}
	stored := s.sorted()
	clear(s.entries)
	for i := 0; !stock.Fresh && i < len(stored); i++ {
		if e, known := stored[i], s.entries[s.scoped(stored[i].key)]; known == nil || known.UID == "" {
			e.key = s.scoped(e.key)
			s.entries[e.key] = e
		}
	}
	return s, nil
}

// surveyForUpgrade also reads the target, and seeds an inventory that does not exist yet.
func (k *Keeper) surveyForUpgrade(ctx context.Context, stock Stock) (*survey, error) {
	s, err := k.survey(ctx, stock)
	if s == nil {
		return nil, err
	}
	if !s.exists() && stock.Applied != nil {
		if applied := stock.ReadApplied(); applied != nil {
			s.seed(ctx, Stock{Release: applied, Applied: stock.Applied})
		} else if k.Settings.Prune {
			k.Warnf("the tree has no folder for %s, so objects that only it had are not known, and are not pruned", stock.Applied.Version.Release())
		}
	}
	if err := s.readTarget(); err != nil {
		return nil, err
	}
	return s, nil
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

func (s *survey) read(stock Stock, step steps.Step) (listedStep, error) {
	objects, err := s.Applier.Objects(stock.Release, step, stock.facts())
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
	for _, step := range s.stock.Release.Steps {
		if step.Kind != steps.Manifest {
			continue
		}
		listed, err := s.read(s.stock, step)
		if err != nil {
			return err
		}
		if s.target = append(s.target, listed); isListed(step) && s.stock.skips(step.ID) {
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
func (s *survey) seed(ctx context.Context, applied Stock) {
	readable := applied.Release.Readable()
	var keys []key
	listedBy := map[key]steps.ID{}
	for _, step := range applied.Release.Steps {
		if !isListed(step) || applied.skips(step.ID) {
			continue
		}
		listed, err := s.read(applied, step)
		if err != nil || !slices.ContainsFunc(readable, func(other steps.Step) bool { return other.ID == step.ID }) {
			s.Warnf("%s has a fault, which validate shows, so its objects are not in the inventory", step.Path)
			continue
		}
		for _, k := range listed.keys {
			keys, listedBy[s.scoped(k)] = append(keys, s.scoped(k)), step.ID
		}
	}
	found := s.lookUp(ctx, keys)
	for _, k := range keys {
		switch seen := found[k]; {
		case seen.err != nil:
			s.Warnf("objects of the kind %s are not in the inventory, as they cannot be read: %v", k.groupKind(), seen.err)
		case k.Versioned:
			s.add(k, listedBy[k])
		case len(seen.objects) > 0:
			e := s.add(k, listedBy[k])
			e.Step, e.UID = listedBy[k], seen.objects[0].UID
		}
	}
}

// settle notes the UIDs of the objects that the target's steps have applied. Those of an earlier run are looked up.
func (s *survey) settle(ctx context.Context) {
	applied := slices.DeleteFunc(slices.Clone(s.target), func(step listedStep) bool {
		return !isListed(step.Step) || s.stock.skips(step.ID) || (s.stock.Upgrade == nil && s.applied[step.ID] == nil)
	})
	var unseen []key
	for _, step := range applied {
		for i := 0; s.applied[step.ID] == nil && i < len(step.keys); i++ {
			unseen = append(unseen, s.scoped(step.keys[i]))
		}
	}
	found := s.lookUp(ctx, unseen)
	// A done step may now stand for other objects than it applied, as after a change of manifestNamespace.
	incomplete := map[steps.ID]bool{}
	for _, step := range applied {
		if i := slices.IndexFunc(step.keys, func(k key) bool {
			return s.applied[step.ID] == nil && len(found[s.scoped(k)].objects) == 0 && k.Kind != "Job" && k.Kind != "Pod"
		}); i >= 0 {
			incomplete[step.ID] = true
			s.spare(step, fmt.Sprintf("%s is done, but its %s was not found", step.ID, s.scoped(step.keys[i]).ref()))
		}
	}
	for _, step := range applied {
		for _, k := range step.keys {
			e := s.add(s.scoped(k), step.ID)
			if !incomplete[step.ID] {
				e.Step = step.ID
			}
			if uid, live := s.applied[step.ID][k], found[e.key].objects; !k.Versioned && uid != "" {
				e.UID = uid
			} else if !k.Versioned && len(live) > 0 && (e.UID == "" || s.Applies(live[0])) {
				e.UID = live[0].UID
			}
		}
	}
}

// sighting is what the cluster has under a key: nothing, an object, or its versions.
type sighting struct {
	objects []kube.Live
	err     error
}

// lookUp finds objects, with one list for many of a kind and namespace. Of a kind that is not served, there are none.
func (s *survey) lookUp(ctx context.Context, keys []key) map[key]sighting {
	names := map[key][]string{} // by their keys without a name
	for _, k := range keys {
		name := k.Name
		k.Name = ""
		names[k] = append(names[k], name)
	}
	found, usage := make(map[key]sighting, len(keys)), s.Applier.Usage()
	for k, list := range names {
		var live map[string]*kube.Metadata
		r, err := s.kinds.Of(k.groupKind())
		if errors.Is(err, kube.ErrNotServed) {
			continue
		} else if err == nil && !k.Versioned {
			live, err = s.LookUp(ctx, r, k.Namespace, list)
		}
		for _, k.Name = range list {
			seen := sighting{err: err}
			if err == nil && k.Versioned {
				seen.objects, seen.err = usage.Versions(ctx, r, k.Namespace, k.Name)
			} else if live[k.Name] != nil {
				seen.objects = []kube.Live{{Resource: r, Metadata: live[k.Name]}}
			}
			found[k] = seen
		}
	}
	return found
}
