package manifest

import (
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
)

// reading is all that a step's objects depend on, where its digest does not cover that.
type reading struct {
	// fingerprint is that of what its placeholders stood for.
	fingerprint string
	images      *image.Relocation
}

// Read parses a step, with its placeholders replaced as far as the facts go. It does so once for the same facts.
// A step that is no manifest has no objects.
func (d *Driver) Read(release *steps.Release, step steps.Step, facts steps.Facts) ([]*object.Object, error) {
	if step.Kind != steps.Manifest {
		return nil, nil
	}
	objects, known := d.Objects.OfStep(step)
	images := facts.ImagesOf(step)
	sameImages := !facts.Known() || images == d.readWith[step.Path].images
	if known && sameImages && !step.DependsOnRun() {
		return objects, nil
	}
	scope := release.Scope(step, facts)
	with := reading{images: images}
	if step.Replaces() {
		with.fingerprint = string(step.Digest) + step.Uses(scope).Fingerprint()
		if known && with == d.readWith[step.Path] {
			return objects, nil
		}
	}
	parser := object.Parser{Namespace: release.Home(step).ManifestNamespace(), Mask: d.Mask}
	parser.Edit = func(o *object.Object, source steps.Source) (err error) {
		if step.Replaces() {
			err = d.replacePlaceholders(o, source, scope)
		}
		release.Relocate(step, facts, o.Object)
		return err
	}
	sources, err := step.Sources()
	if err != nil {
		return nil, err
	}
	var problems steps.Problems
	objects, err = parser.Parse(sources)
	problems.Add(err)
	problems.Add(checkUnique(objects))
	if err := problems.Err(); err != nil {
		return nil, err
	}
	d.Objects.Note(step, objects)
	d.readWith[step.Path] = with
	return objects, nil
}

func (d *Driver) readAll(release *steps.Release, facts steps.Facts) error {
	var problems steps.Problems
	for _, step := range release.Readable() {
		_, err := d.Read(release, step, facts)
		problems.Add(err)
	}
	return problems.Err()
}

// objectsOf is those of a manifest step that has been read.
func (d *Driver) objectsOf(step steps.Step) []*object.Object {
	if step.Kind != steps.Manifest {
		return nil
	}
	objects, _ := d.Objects.OfStep(step)
	return objects
}

func checkUnique(objects []*object.Object) error {
	var problems steps.Problems
	seen := map[kube.ID]*object.Object{}
	for _, o := range objects {
		if other := seen[o.ID()]; other != nil && o.NameKnown() {
			problems.Add(o.Problemf("is also at %s:%d, in the same step", other.Path, other.Line))
		}
		seen[o.ID()] = o
	}
	return problems.Err()
}

func (d *Driver) replacePlaceholders(o *object.Object, source steps.Source, scope values.Scope) error {
	if source.Built {
		decodePlaceholders(o.Unstructured)
	}
	if o.Kind() == object.Secret {
		d.Mask.LearnSecret(o.Object, scope)
	}
	replacer := values.Replacer{Scope: scope}
	replaced, err := replacer.Object(o.Object)
	if err != nil {
		return err
	}
	o.Object = replaced
	o.Unknown = replacer.Uses.Unknown()
	return nil
}

// decodePlaceholders makes text again of those entries of a Secret in which kustomize has encoded a placeholder.
func decodePlaceholders(u *unstructured.Unstructured) {
	for key, encoded := range mask.SecretData(u) {
		plain, _ := base64.StdEncoding.DecodeString(encoded) // The object's own check reports what is not base64.
		if !values.Mentioned(plain) || kube.Text(u.Object, "stringData", key) != "" {
			continue
		}
		if unstructured.SetNestedField(u.Object, string(plain), "stringData", key) == nil {
			unstructured.RemoveNestedField(u.Object, "data", key)
		}
	}
}

// appliedObjects reads the manifests of the applied release's apply/, as far as the tree has them.
func (d *Driver) appliedObjects(a driver.Attempt) map[kube.ID]*object.Object {
	if a.ReadApplied == nil {
		return nil
	}
	folder := a.ReadApplied()
	if folder == nil || folder.Dir == a.Release.Dir {
		return nil
	}
	// A reader of its own, as this is asked for while the target's objects are in use.
	reader := New(&driver.Env{Options: d.Options, Mask: d.Mask, Objects: object.NewIndex()})
	byID := map[kube.ID]*object.Object{}
	for _, step := range folder.Readable() {
		if step.ID.Stage() != steps.Apply {
			continue
		}
		objects, _ := reader.Read(folder, step, steps.Facts{}) // With a fault, its fields are only warned of.
		for _, o := range objects {
			byID[o.ID()] = o
		}
	}
	return byID
}
