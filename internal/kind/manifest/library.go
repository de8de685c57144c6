package manifest

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
)

// Library parses a tree's manifest steps, each once. It needs no cluster.
type Library struct {
	settings *steps.Settings
	mask     *mask.Masker
	parsed   map[stepKey][]*Object
	// parsedWith has the fingerprints of what the placeholders stood for, where the digest does not cover that.
	parsedWith map[stepKey]string
	// charts has what other steps may need of the objects of Helm steps.
	charts map[stepKey][]*Object
	// unscoped holds the versioned objects that a cluster has shown to have no namespace.
	unscoped map[*Object]bool
}

// stepKey has the digest, since prepare may rewrite a step that has been parsed.
type stepKey struct {
	path   string
	digest steps.Digest
}

func keyOf(step steps.Step) stepKey { return stepKey{step.Path, step.Digest} }

// NewLibrary makes an empty library. The masker learns the Secrets and the values of each step that is parsed.
func NewLibrary(settings *steps.Settings, mask *mask.Masker) *Library {
	return &Library{settings: settings, mask: mask, parsed: map[stepKey][]*Object{}, parsedWith: map[stepKey]string{}, charts: map[stepKey][]*Object{}, unscoped: map[*Object]bool{}}
}

// Objects parses a step, with its placeholders replaced as far as the facts go. A step that is no manifest has none.
func (l *Library) Objects(release *steps.Release, step steps.Step, facts steps.Facts) ([]*Object, error) {
	objects, known := l.parsed[keyOf(step)]
	if (known && !step.DependsOnRun()) || step.Kind != steps.Manifest {
		return objects, nil
	}
	p, fingerprint := &parser{namespace: cmp.Or(l.settings.ManifestNamespace, "default"), mask: l.mask}, ""
	if step.Replaces() {
		p.scope = new(release.Scope(step, facts))
		uses := step.Uses(*p.scope)
		if fingerprint = uses.Fingerprint(); known && fingerprint == l.parsedWith[keyOf(step)] {
			return objects, nil
		}
		l.mask.LearnValues(uses)
	}
	objects, err := p.parse(step)
	if err == nil {
		l.parsed[keyOf(step)], l.parsedWith[keyOf(step)] = objects, fingerprint
	}
	return objects, err
}

// Check reports the bad documents of a release. It reads every step, since references reach across them.
func (l *Library) Check(release *steps.Release, facts steps.Facts) error {
	var problems steps.Problems
	for _, step := range release.Readable() {
		_, err := l.Objects(release, step, facts)
		problems.Add(err)
	}
	return problems.Err()
}

func (l *Library) objectsOf(release *steps.Release) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		for _, step := range release.Steps {
			for _, objects := range [][]*Object{l.parsed[keyOf(step)], l.charts[keyOf(step)]} {
				for _, o := range objects {
					if !yield(o) {
						return
					}
				}
			}
		}
	}
}

// Brings reports whether a release that has been checked has the CRD of a kind, by any of its names, or the APIService of its group.
func (l *Library) Brings(release *steps.Release, name steps.KindName) bool {
	for o := range l.objectsOf(release) {
		kind := schema.GroupKind{Group: kube.Text(o.Object, "spec", "group"), Kind: kube.Text(o.Object, "spec", "names", "kind")}
		shortNames, _, _ := unstructured.NestedStringSlice(o.Object, "spec", "names", "shortNames")
		word, _, _ := strings.Cut(strings.ToLower(string(name)), ".")
		if (kindOf(o.Unstructured) == kindAPIService && strings.HasSuffix(string(name), "."+kind.Group)) ||
			(kindOf(o.Unstructured) == kindDefinition && (name.Matches(kind) || word == kube.Text(o.Object, "spec", "names", "plural") || slices.Contains(shortNames, word))) {
			return true
		}
	}
	return false
}

// brings is Brings for one very kind.
func (l *Library) brings(release *steps.Release, kind schema.GroupKind) bool {
	for o := range l.objectsOf(release) {
		if kube.Text(o.Object, "spec", "group") == kind.Group &&
			(kindOf(o.Unstructured) == kindAPIService || (kindOf(o.Unstructured) == kindDefinition && kube.Text(o.Object, "spec", "names", "kind") == kind.Kind)) {
			return true
		}
	}
	return false
}
