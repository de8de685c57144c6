package manifest

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// Render lists a step's objects as they would be applied, as far as that can be told without a cluster.
func (l *Library) Render(release *steps.Release, step steps.Step, facts steps.Facts, showSecrets bool) ([]*unstructured.Unstructured, error) {
	objects, err := l.Objects(release, step, facts)
	return l.Show(release, objects, showSecrets), err
}

// Show is [Library.Render] for objects at hand.
func (l *Library) Show(release *steps.Release, objects []*Object, showSecrets bool) []*unstructured.Unstructured {
	unscoped := map[schema.GroupKind]bool{}
	for o := range l.objectsOf(release) {
		if kindOf(o.Unstructured) == kindDefinition && kube.Text(o.Object, "spec", "scope") == "Cluster" {
			unscoped[schema.GroupKind{Group: kube.Text(o.Object, "spec", "group"), Kind: kube.Text(o.Object, "spec", "names", "kind")}] = true
		}
	}
	rendered := make([]*unstructured.Unstructured, len(objects))
	for i, o := range objects {
		if rendered[i] = o.DeepCopy(); !showSecrets {
			rendered[i] = l.mask.Object(o.Unstructured)
		}
		if unscoped[o.GroupVersionKind().GroupKind()] || openapi.IsCertainlyClusterScoped(kyaml.TypeMeta{APIVersion: o.GetAPIVersion(), Kind: o.GetKind()}) {
			rendered[i].SetNamespace("")
		}
	}
	return rendered
}
