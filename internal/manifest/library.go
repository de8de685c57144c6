package manifest

import (
	"cmp"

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

// Warnings lists what is allowed in a checked release, but is probably not meant.
func (l *Library) Warnings(release *steps.Release) []string {
	var warnings []string
	warnf := func(o *Object, format string, args ...any) {
		warnings = append(warnings, o.problem(format, args...).Error())
	}
	versioned := l.versionedIn(release)
	seen := map[identity]steps.ID{}
	for _, step := range release.Steps {
		objects := l.parsed[keyOf(step)]
		for _, o := range objects {
			if first, twice := seen[o.identity()]; twice {
				warnf(o, "is also in %s; a manifest is the whole object, so each undoes the other's fields", first)
			}
			seen[o.identity()] = step.ID
		}
		for _, o := range objects {
			if protected(o.Unstructured) && (o.policy.recreate || o.policy.versioned || o.policy.maxAge > 0) {
				warnf(o, "is never deleted, whatever its annotations say")
			}
			for _, ref := range l.references(o.Unstructured, versioned) {
				if _, applied := seen[ref.to.identity()]; !applied {
					warnf(o, "refers to %s %s, whose new version comes only in a later step", ref.to.GetKind(), ref.to.GetName())
				}
			}
		}
	}
	return warnings
}
