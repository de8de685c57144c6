package object

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// Index has the objects of the steps that have been read, so that the checks of one step can know what the others bring.
type Index struct{ byStep map[stepKey][]*Object }

// stepKey has the digest, since prepare may rewrite a step that has been read.
type stepKey struct {
	path   string
	digest steps.Digest
}

// NewIndex makes an empty index.
func NewIndex() *Index { return &Index{byStep: map[stepKey][]*Object{}} }

// Note takes in a step's objects, in place of any that it had.
func (x *Index) Note(step steps.Step, objects []*Object) {
	x.byStep[stepKey{step.Path, step.Digest}] = objects
}

// OfStep is what has been noted for a step, if anything.
func (x *Index) OfStep(step steps.Step) ([]*Object, bool) {
	objects, noted := x.byStep[stepKey{step.Path, step.Digest}]
	return objects, noted
}

// Of is the objects of some steps.
func (x *Index) Of(list []steps.Step) Set {
	return func(yield func(*Object) bool) {
		for _, step := range list {
			objects, _ := x.OfStep(step)
			for _, o := range objects {
				if !yield(o) {
					return
				}
			}
		}
	}
}

// StepWith finds the first of some steps that has an object.
func (x *Index) StepWith(list []steps.Step, live kube.Live) (steps.Step, bool) {
	for _, step := range list {
		objects, _ := x.OfStep(step)
		if slices.ContainsFunc(objects, func(o *Object) bool { return o.GetName() == live.Name && o.names(live) }) {
			return step, true
		}
	}
	return steps.Step{}, false
}

func (o *Object) names(live kube.Live) bool {
	return o.ID().Kind == live.Resource.GroupKind() && live.Resource.Key(o.GetNamespace(), o.GetName()) == live.Key()
}

// All is the objects of every step that has been read, of any release.
func (x *Index) All() Set {
	return Set(slices.Values(slices.Concat(slices.Collect(maps.Values(x.byStep))...)))
}

// Set is the objects of some steps.
type Set iter.Seq[*Object]

// Has reports whether one of them matches.
func (s Set) Has(matches func(*Object) bool) bool {
	for o := range s {
		if matches(o) {
			return true
		}
	}
	return false
}

// Brings reports whether it has the CRD of a kind, or the APIService of its group.
func (s Set) Brings(kind schema.GroupKind) bool {
	return s.Has(func(o *Object) bool {
		return (o.Kind() == Definition && o.defines() == kind) || (o.Kind() == APIService && o.defines().Group == kind.Group)
	})
}

// BringsNamed is [Set.Brings] for a kind under any of its names.
func (s Set) BringsNamed(name steps.KindName) bool {
	word, _, _ := strings.Cut(strings.ToLower(string(name)), ".")
	return s.Has(func(o *Object) bool {
		switch o.Kind() {
		case APIService:
			return strings.HasSuffix(string(name), "."+o.defines().Group)
		case Definition:
			shortNames, _, _ := unstructured.NestedStringSlice(o.Object, "spec", "names", "shortNames")
			return name.Matches(o.defines()) || word == kube.Text(o.Object, "spec", "names", "plural") || slices.Contains(shortNames, word)
		}
		return false
	})
}

// Unscoped gives a test for the objects that have no namespace, as far as that can be told without a cluster.
func (s Set) Unscoped() func(*Object) bool {
	defined := map[schema.GroupKind]bool{}
	for o := range s {
		if o.Kind() == Definition && kube.Text(o.Object, "spec", "scope") == "Cluster" {
			defined[o.defines()] = true
		}
	}
	return func(o *Object) bool {
		return defined[o.ID().Kind] || openapi.IsCertainlyClusterScoped(kyaml.TypeMeta{APIVersion: o.GetAPIVersion(), Kind: o.GetKind()})
	}
}

// defines is the kind of a CRD, or the group of an APIService.
func (o *Object) defines() schema.GroupKind {
	return schema.GroupKind{Group: kube.Text(o.Object, "spec", "group"), Kind: kube.Text(o.Object, "spec", "names", "kind")}
}

// Serves lists the kinds that a CRD serves. Any other object has none.
func (o *Object) Serves() []schema.GroupVersionKind {
	if o.Kind() != Definition {
		return nil
	}
	var kinds []schema.GroupVersionKind
	for _, version := range kube.MapsAt(o.Object, "spec.versions") {
		if version["served"] == true {
			kinds = append(kinds, o.defines().WithVersion(kube.Text(version, "name")))
		}
	}
	return kinds
}
