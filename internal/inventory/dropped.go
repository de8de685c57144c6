package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file decides what becomes of the objects that the target no longer has.

// Drop is such an object, or one of its versions.
type Drop struct {
	Object kube.Ref
	// Step is the one that listed it.
	Step   steps.ID
	Delete bool
	// Why is the reason for keeping it, or a condition on deleting it.
	Why string

	entry *entry
	live  kube.Live
	// forGood is set if no later upgrade will delete it either, so that it leaves the inventory.
	forGood bool
}

const pruneIsOff = `step.yaml does not have "prune: true"`

// dropped finds them. It forgets the entries of those that are gone.
func (s *survey) dropped(ctx context.Context) (drops []*Drop, err error) {
	wanted, wantedUIDs := map[key]steps.Stage{}, map[types.UID]bool{}
	for _, step := range s.target {
		for _, k := range step.keys {
			if wanted[s.scoped(k)] = step.ID.Stage(); s.entries[s.scoped(k)] != nil {
				wantedUIDs[s.entries[s.scoped(k)].UID] = true
			}
		}
	}
	var keys []key
	for _, e := range s.sorted() {
		if wanted[e.key] == "" {
			keys = append(keys, e.key)
		} else if wanted[e.key] != steps.Apply {
			delete(s.entries, e.key) // It is now made once, and the next release will not have it either.
		}
	}
	if keys == nil {
		return nil, nil
	}
	j := judge{survey: s, claims: s.Claims(), halted: s.halted()}
	if j.listedBy, err = s.peersObjects(ctx); err != nil {
		return nil, err
	}
	found := s.lookUp(ctx, keys)
	for _, k := range keys {
		e, seen := s.entries[k], found[k]
		if seen.err != nil {
			return nil, fmt.Errorf("%s has left the manifests, and cannot be read: %w", k.ref(), seen.err)
		}
		// One object may be served in two groups, or be named as a version by the target.
		objects := slices.DeleteFunc(seen.objects, func(o kube.Live) bool { return wantedUIDs[o.UID] })
		if len(objects) == 0 {
			delete(s.entries, k)
		}
		for _, o := range objects {
			drops = append(drops, j.decide(ctx, e, o))
		}
	}
	return drops, context.Cause(ctx)
}

// halted says why nothing may be deleted, or is empty. A generator that has failed leaves an empty file.
func (s *survey) halted() string {
	if i := slices.IndexFunc(s.target, func(step listedStep) bool { return len(step.keys)+len(step.unnamed) == 0 }); i >= 0 {
		return fmt.Sprintf("nothing is pruned while %s has no object", s.target[i].ID)
	}
	for _, step := range s.stock.Release.Steps {
		if step.Kind == steps.Helm && step.ID.Stage() == steps.Apply && s.stock.skips(step.ID) {
			return fmt.Sprintf("nothing is pruned while %s is skipped, as its chart may be meant to take them over", step.ID)
		}
	}
	if !s.stock.Release.AppliesObjects() {
		return "nothing is pruned while apply/ has no manifest"
	}
	return ""
}

// peersObjects names, by UID, the other component that lists an object.
func (s *survey) peersObjects(ctx context.Context) (map[types.UID]steps.Component, error) {
	peers, err := s.Store.Peers(ctx)
	listedBy := map[types.UID]steps.Component{}
	for name, pages := range peers {
		theirs, err := decode(pages)
		if err != nil {
			return nil, fmt.Errorf("the inventory of %s may list the same objects, and %w", name, err)
		}
		for _, e := range theirs.entries {
			listedBy[e.UID] = name
		}
	}
	return listedBy, err
}

type judge struct {
	*survey
	claims   *kube.Claims
	halted   string
	listedBy map[types.UID]steps.Component
}

func (j judge) decide(ctx context.Context, e *entry, o kube.Live) *Drop {
	d := &Drop{Object: o.Ref(), Step: e.Step, entry: e, live: o}
	if d.Why = j.forGood(e, o); d.Why != "" {
		d.forGood = true
		return d
	}
	if owner := j.otherOwner(o); owner != "" {
		d.Why, d.forGood = owner+" owns it now", true
		return d
	}
	if d.Why = j.forNow(e); d.Why != "" {
		return d
	}
	if risk := j.claims.AtRisk(ctx, o.Resource, o); risk != "" {
		d.Why = "it " + risk
		return d
	}
	if d.Delete = true; e.Versioned {
		d.Why = "if nothing uses it by then"
	}
	return d
}

// forGood says why an object is not this component's to delete, or is empty.
func (j judge) forGood(e *entry, o kube.Live) string {
	keep, annotated := o.Annotations[kube.KeepAnnotation]
	switch {
	case e.UID != "" && e.UID != o.UID:
		return "someone has made it again since it was applied"
	case e.UID == "" && !j.Applies(o):
		return "nothing shows that this component has applied it"
	case kube.Protected(o.Resource.GroupKind()):
		return fmt.Sprintf("a %s is never pruned", o.Resource.Kind)
	case o.IsBookkeeping():
		return "it holds a component's record or inventory"
	case annotated && !slices.Contains([]string{"false", "f", "0"}, strings.ToLower(strings.TrimSpace(keep))):
		return "it is annotated " + kube.KeepAnnotation
	}
	return ""
}

// forNow says why an object is not deleted in this upgrade, or is empty.
func (j judge) forNow(e *entry) string {
	unnamed := slices.IndexFunc(j.target, func(step listedStep) bool { return slices.Contains(step.unnamed, e.groupKind()) })
	switch {
	case !j.Settings.Prune:
		return pruneIsOff
	case j.halted != "":
		return j.halted
	case j.stock.skips(e.Step):
		return fmt.Sprintf("%s is skipped", e.Step)
	case j.spared[e.Step] != "":
		return j.spared[e.Step]
	case unnamed >= 0:
		return fmt.Sprintf("%s may have it, under a name that depends on an output", j.target[unnamed].ID)
	}
	return ""
}

func (j judge) otherOwner(o kube.Live) string {
	if release := o.Annotations["meta.helm.sh/release-name"]; release != "" {
		return "the Helm release " + release
	}
	if len(o.OwnerReferences) > 0 {
		return o.OwnerReferences[0].Kind + " " + o.OwnerReferences[0].Name
	}
	if peer := j.listedBy[o.UID]; peer != "" {
		return "the component " + string(peer)
	}
	for _, e := range o.ManagedFields {
		switch peer, isComponent := strings.CutPrefix(e.Manager, kube.ManagerPrefix); {
		case e.Subresource != "" || e.Manager == j.Manager:
		case isComponent && e.Operation == metav1.ManagedFieldsOperationApply:
			return "the component " + peer
		case slices.Contains([]string{"kustomize-controller", "helm-controller", "argocd-controller", "argocd-application-controller"}, e.Manager):
			return e.Manager
		}
	}
	return ""
}
