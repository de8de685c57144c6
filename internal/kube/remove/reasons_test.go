package remove_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/remove"
)

func candidate(t *testing.T, r kube.Resource, metadata string) remove.Candidate {
	t.Helper()
	live := &kube.Metadata{}
	live.Name = "old"
	live.Namespace = r.Scope("shop")
	live.UID = "1"
	if err := yaml.UnmarshalStrict([]byte(metadata), &live.ObjectMeta); err != nil {
		t.Fatal(err)
	}
	return remove.Candidate{Live: kube.Live{Resource: r, Metadata: live}}
}

func causes() map[string]remove.Cause {
	return map[string]remove.Cause{
		"manifests": remove.LeftManifests,
		"chart":     remove.LeftChart,
		"version":   remove.OldVersion,
		"hook":      remove.HookPolicy,
		"replaced":  remove.Replaced,
		"rerun":     remove.Rerun,
		"named":     remove.Named,
	}
}

// Each object is tried under every cause, as made by whoever would delete it for that cause.
func TestReasonsToKeep(t *testing.T) {
	const (
		unlessNamed = "manifests chart version hook replaced rerun"
		unlessOurs  = "manifests chart version hook"
	)
	self := kube.Component{Manager: "step-shop", Record: types.NamespacedName{Namespace: "records", Name: "step-shop"}}
	for name, c := range map[string]struct {
		resource kube.Resource
		metadata string
		edit     func(*remove.Candidate)
		keptFor  string
		why      string
		forNow   bool
	}{
		"a plain object":    {},
		"a claim":           {resource: kube.Claims(), keptFor: unlessNamed, why: "a PersistentVolumeClaim is never"},
		"a volume":          {resource: kube.Volumes(), keptFor: unlessNamed, why: "a PersistentVolume is never"},
		"a namespace":       {resource: kube.Namespaces(), keptFor: unlessNamed, why: "a Namespace is never"},
		"a CRD":             {resource: kube.Definitions(), keptFor: unlessNamed, why: "a CustomResourceDefinition is never"},
		"the record":        {metadata: "{namespace: records, name: step-shop}", keptFor: unlessNamed + " named", why: "record"},
		"the record's home": {resource: kube.Namespaces(), metadata: "{name: records}", keptFor: unlessNamed + " named"},
		"another's inventory": {
			metadata: "{name: step-db.inventory-0, labels: {step.upgrade/inventory: db}}",
			keptFor:  unlessNamed,
			why:      "record or inventory",
		},
		"a copy of that": {metadata: "{name: backup, labels: {step.upgrade/inventory: db}}"},
		"step's keep": {
			metadata: `{annotations: {step.upgrade/keep: "yes"}}`,
			keptFor:  unlessOurs + " replaced",
			why:      "annotated step.upgrade/keep",
		},
		"a keep that is false": {metadata: `{annotations: {step.upgrade/keep: " False"}}`},
		"Helm's keep": {
			metadata: `{annotations: {helm.sh/resource-policy: "Keep "}}`,
			keptFor:  unlessOurs + " replaced",
			why:      "annotated helm.sh/resource-policy",
		},
		"a keep that only the chart has": {
			edit:    func(o *remove.Candidate) { o.Written = map[string]string{"helm.sh/resource-policy": "keep"} },
			keptFor: unlessOurs + " replaced", why: "annotated helm.sh/resource-policy",
		},
		"made again": {edit: func(o *remove.Candidate) { o.AppliedUID = "0" }, keptFor: "manifests", why: "made it again"},
		"nobody's":   {edit: func(o *remove.Candidate) { o.ManagedFields = nil }, keptFor: "manifests chart version", why: "nothing shows"},
		"another release's": {
			metadata: "{annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: other}}",
			keptFor:  unlessOurs, why: "the Helm release other/web owns it now",
		},
		"this release's": {
			metadata: "{annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: shop}}",
			keptFor:  "manifests version", why: "the Helm release shop/web owns it now",
		},
		"a manifest's": {
			metadata: "{managedFields: [{manager: step-shop}]}",
			keptFor:  "chart hook",
			why:      "a manifest of this component has it now",
		},
		"a controller's": {
			metadata: "{ownerReferences: [{kind: Shop, name: a, controller: true}]}",
			keptFor:  unlessOurs,
			why:      "Shop a owns it now",
		},
		"used by a cluster":    {metadata: "{ownerReferences: [{kind: Cluster, name: a}]}", keptFor: "manifests", why: "Cluster a owns it now"},
		"a peer's by its list": {edit: func(o *remove.Candidate) { o.Peer = "db" }, keptFor: unlessOurs, why: "the component db owns it now"},
		"in another step":      {edit: func(o *remove.Candidate) { o.WantedBy = "apply/20.yaml" }, keptFor: "manifests chart hook", why: "apply/20.yaml has it now"},
		"a hook by now":        {metadata: "{managedFields: [{manager: helm}]}", keptFor: "manifests version", why: "helm owns it now"},
		"applied by a peer": {
			metadata: "{managedFields: [{manager: step-db, operation: Apply}]}",
			keptFor:  unlessOurs,
			why:      "the component db owns it now",
		},
		"patched by a peer": {metadata: `{managedFields: [{manager: "step-db:action", operation: Update}]}`},
		"Argo CD's": {
			metadata: "{managedFields: [{manager: argocd-controller}]}",
			keptFor:  unlessOurs,
			why:      "argocd-controller owns it now",
		},
		"once upgraded by Flux": {
			metadata: "{managedFields: [{manager: helm-controller}]}",
			keptFor:  "manifests version",
			why:      "helm-controller owns it now",
		},
		"the owner of a claim": {
			edit:    func(o *remove.Candidate) { o.ClaimRisk = "owns a volume claim" },
			keptFor: "manifests chart", why: "it owns a volume claim", forNow: true,
		},
	} {
		for word, cause := range causes() {
			o := candidate(t, cmp.Or(c.resource, kube.ConfigMaps()), c.metadata)
			o.Cause = cause
			manager := self.Manager
			if cause == remove.LeftChart || cause == remove.HookPolicy {
				manager = kube.HelmManager
				o.Release = types.NamespacedName{Namespace: "shop", Name: "web"}
			}
			o.ManagedFields = append(o.ManagedFields, metav1.ManagedFieldsEntry{Manager: manager})
			if c.edit != nil {
				c.edit(&o)
			}
			got := remove.WhyKeep(o, self)
			wantKept := slices.Contains(strings.Fields(c.keptFor), word)
			if (got.Why != "") != wantKept || (wantKept && (!strings.Contains(got.Why, c.why) || got.ForNow != c.forNow)) {
				t.Errorf("%s, %s: got %+v; want it kept: %t, for %q", name, word, got, wantKept, c.why)
			}
		}
	}
}

func TestOnlyAGuardsDecisionDeletes(t *testing.T) {
	forged := remove.Decision{Live: candidate(t, kube.ConfigMaps(), "").Live}
	if err := remove.One(t.Context(), nil, forged); err == nil {
		t.Error("an object was deleted without the guard")
	}
}
