package remove

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file has every reason to keep an object. To add one, write its function and list it in reasons.

// Cause is why step would delete an object.
type Cause int

// The causes.
const (
	LeftManifests Cause = iota // pruning
	LeftChart                  // its chart has dropped it, or is uninstalled
	OldVersion                 // of a versioned object
	HookPolicy                 // a chart's helm.sh/hook-delete-policy
	Replaced                   // by recreate, or for its age
	Rerun                      // a Job or a Pod makes room for the next of its name
	Named                      // by a Delete action
)

// Candidate is an object that step would delete, with all that bears on whether it may.
type Candidate struct {
	kube.Live
	Cause Cause
	// Written are its annotations as its chart has them.
	Written map[string]string
	// Release is the Helm release whose step would delete it, if one does.
	Release types.NamespacedName
	// WantedBy is another step of the target that has it.
	WantedBy steps.ID
	// AppliedUID is the UID that the inventory has for it, if any. Peer is another component whose inventory has it.
	AppliedUID types.UID
	Peer       steps.Component
	// ClaimRisk says how deleting it could take a volume claim with it. The guard fills it in.
	ClaimRisk string
	// Propagation is how to delete it. The default is in the background.
	Propagation metav1.DeletionPropagation
}

// Keep is why an object stays. It is zero for one that may go.
type Keep struct {
	Why string
	// ForNow is set if a later upgrade may find that the reason has passed.
	ForNow bool
}

// reason says why to keep an object that would be deleted for one of some causes, or is empty.
type reason struct {
	why    func(Candidate, kube.Component) string
	causes []Cause
	forNow bool
}

func reasons() []reason {
	dropped := []Cause{LeftManifests, LeftChart, OldVersion}
	unnamed := []Cause{LeftManifests, LeftChart, OldVersion, HookPolicy, Replaced, Rerun}
	return []reason{
		{why: madeAgain, causes: []Cause{LeftManifests}},
		{why: notOurs, causes: dropped},
		{why: holdsData, causes: unnamed},
		{why: isBookkeeping, causes: unnamed},
		{why: holdsOwnRecord, causes: []Cause{Named}},
		// A Job that stayed in the way of the next would have its old outcome taken for the new one.
		{why: annotated, causes: []Cause{LeftManifests, LeftChart, OldVersion, HookPolicy, Replaced}},
		{why: ownedByAnother, causes: []Cause{LeftManifests, LeftChart, OldVersion, HookPolicy}},
		{why: stillWanted, causes: []Cause{LeftManifests, LeftChart, HookPolicy}},
		// For the other causes the object goes, and what belongs to it stays.
		{why: takesClaim, causes: []Cause{LeftManifests, LeftChart}, forNow: true},
	}
}

// WhyKeep gives the first reason for which a component has to keep an object.
func WhyKeep(o Candidate, self kube.Component) Keep {
	for _, r := range reasons() {
		if !slices.Contains(r.causes, o.Cause) {
			continue
		}
		if why := r.why(o, self); why != "" {
			return Keep{Why: why, ForNow: r.forNow}
		}
	}
	return Keep{}
}

func madeAgain(o Candidate, _ kube.Component) string {
	if o.AppliedUID != "" && o.AppliedUID != o.UID {
		return "someone has made it again since it was applied"
	}
	return ""
}

func notOurs(o Candidate, self kube.Component) string {
	switch {
	case o.Cause == LeftChart && kube.HelmReleaseOf(o).Name == "" && !kube.HasManager(o, kube.HelmManager):
		return "nothing shows that the release has made it"
	case o.Cause != LeftChart && o.AppliedUID == "" && !self.Applies(o):
		return "nothing shows that this component has applied it"
	}
	return ""
}

func holdsData(o Candidate, _ kube.Component) string {
	switch {
	case !kube.Protected(o.Resource.GroupKind()):
		return ""
	case o.Cause == LeftManifests:
		return fmt.Sprintf("a %s is never pruned", o.Resource.Kind)
	}
	return fmt.Sprintf("a %s is never deleted, unless a Delete action names it", o.Resource.Kind)
}

func isBookkeeping(o Candidate, self kube.Component) string {
	if o.IsBookkeeping() || self.IsRecord(o.Ref()) {
		return "it holds a component's record or inventory"
	}
	return ""
}

func holdsOwnRecord(o Candidate, self kube.Component) string {
	if self.IsRecord(o.Ref()) || o.Ref() == (kube.Ref{Kind: "Namespace", Name: self.Record.Namespace}) {
		return "it holds this component's own record"
	}
	return ""
}

// helmPolicy is Helm's own annotation to keep an object.
const helmPolicy = "helm.sh/resource-policy"

func annotated(o Candidate, _ kube.Component) string {
	for _, annotations := range []map[string]string{o.Annotations, o.Written} {
		value := func(key string) string { return strings.ToLower(strings.TrimSpace(annotations[key])) }
		_, hasKeep := annotations[kube.KeepAnnotation]
		if hasKeep && !slices.Contains([]string{"false", "f", "0"}, value(kube.KeepAnnotation)) {
			return "it is annotated " + kube.KeepAnnotation
		}
		if value(helmPolicy) == "keep" {
			return "it is annotated " + helmPolicy
		}
	}
	return ""
}

func ownedByAnother(o Candidate, self kube.Component) string {
	byChart := o.Release.Name != ""
	if byChart && self.Applies(o) {
		return "a manifest of this component has it now"
	}
	if owner := otherOwner(o, self); owner != "" {
		return owner + " owns it now"
	}
	return ""
}

func otherOwner(o Candidate, self kube.Component) string {
	if release := kube.HelmReleaseOf(o); release.Name != "" && release != o.Release {
		return "the Helm release " + strings.TrimPrefix(release.String(), "/")
	}
	for _, ref := range o.OwnerReferences {
		// An operator may add itself as an owner of what it merely uses, as Cluster API does with templates.
		if o.Cause == LeftManifests || (ref.Controller != nil && *ref.Controller) {
			return ref.Kind + " " + ref.Name
		}
	}
	if o.Peer != "" {
		return "the component " + string(o.Peer)
	}
	deployers := []string{"kustomize-controller", "argocd-controller", "argocd-application-controller"}
	if o.Release.Name == "" {
		// A hook is marked with no release. On a chart's own object, these only show who has upgraded it.
		deployers = append(deployers, "helm-controller", kube.HelmManager)
	}
	for _, e := range o.ManagedFields {
		peer, isComponent := strings.CutPrefix(e.Manager, kube.ManagerPrefix)
		switch {
		case e.Subresource != "" || e.Manager == self.Manager:
		case isComponent && e.Operation == metav1.ManagedFieldsOperationApply:
			return "the component " + peer
		case slices.Contains(deployers, e.Manager):
			return e.Manager
		}
	}
	return ""
}

func stillWanted(o Candidate, _ kube.Component) string {
	if o.WantedBy != "" {
		return fmt.Sprintf("%s has it now", o.WantedBy)
	}
	return ""
}

func takesClaim(o Candidate, _ kube.Component) string {
	if o.ClaimRisk != "" {
		return "it " + o.ClaimRisk
	}
	return ""
}
