package manifest

import (
	"cmp"
	"iter"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// Library parses a tree's manifest steps, each once. It needs no cluster.
type Library struct {
	settings *steps.Settings
	parsed   map[stepKey][]*Object
	// unscoped holds the versioned objects that a cluster has shown to have no namespace.
	unscoped map[*Object]bool
}

// stepKey has the digest, since prepare may rewrite a step that has been parsed.
type stepKey struct {
	path   string
	digest steps.Digest
}

func keyOf(step steps.Step) stepKey { return stepKey{step.Path, step.Digest} }

// NewLibrary makes an empty library.
func NewLibrary(settings *steps.Settings) *Library {
	return &Library{settings: settings, parsed: map[stepKey][]*Object{}, unscoped: map[*Object]bool{}}
}

func (l *Library) objects(step steps.Step) ([]*Object, error) {
	if objects, known := l.parsed[keyOf(step)]; known || step.Kind != steps.Manifest {
		return objects, nil
	}
	objects, err := parse(step, cmp.Or(l.settings.ManifestNamespace, "default"))
	if err == nil {
		l.parsed[keyOf(step)] = objects
	}
	return objects, err
}

// Check reports the bad documents of a release. It reads every step, since references reach across them.
func (l *Library) Check(release *steps.Release) error {
	var problems steps.Problems
	for _, step := range release.Readable() {
		_, err := l.objects(step)
		problems.Add(err)
	}
	return problems.Err()
}

func (l *Library) objectsOf(release *steps.Release) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		for _, step := range release.Steps {
			for _, o := range l.parsed[keyOf(step)] {
				if !yield(o) {
					return
				}
			}
		}
	}
}

// brings reports whether a release has the CRD or the APIService of a kind.
func (l *Library) brings(release *steps.Release, kind schema.GroupKind) bool {
	for o := range l.objectsOf(release) {
		if kube.Text(o.Object, "spec", "group") == kind.Group &&
			(kindOf(o.Unstructured) == kindAPIService || (kindOf(o.Unstructured) == kindDefinition && kube.Text(o.Object, "spec", "names", "kind") == kind.Kind)) {
			return true
		}
	}
	return false
}
