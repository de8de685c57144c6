package helm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file reads what a chart has rendered.

const managedByLabel = "app.kubernetes.io/managed-by"

// rendered ends the text with a newline only if it has none, as Helm's reader does. One more would join a final |+ block.
func rendered(path, text string) steps.Source {
	return steps.Source{Path: path, Text: []byte(strings.TrimSuffix(text, "\n") + "\n"), Built: true, Rendered: true}
}

// parse reads objects as Helm would take them: of two with one name, the later counts. With an error, it still returns every object that has a name.
func (d *Driver) parse(sources []steps.Source, namespace string, revision int) ([]*object.Object, error) {
	parser := object.Parser{Namespace: namespace, Mask: d.Mask, KeepsStringData: true}
	// One that asks for a generated name gets a name by which it can be found again.
	parser.Edit = func(o *object.Object, _ steps.Source) error {
		if prefix := o.GetGenerateName(); o.GetName() == "" && prefix != "" {
			o.SetName(fmt.Sprintf("%.52s%.4s-%d", prefix, object.Hash(o.Unstructured), revision))
			o.SetGenerateName("")
		}
		return nil
	}
	objects, err := parser.Parse(sources)
	last := map[kube.ID]*object.Object{}
	for _, o := range objects {
		last[o.ID()] = o
		o.Policy = object.Policy{Recreate: o.Policy.Recreate} // Versions and ages are for manifests.
	}
	return slices.DeleteFunc(objects, func(o *object.Object) bool { return last[o.ID()] != o }), err
}

var sourceComment = regexp.MustCompile(`^(?:---\n)?# Source: (.*)`)

// inOrder splits a manifest at each line that begins with ---, as Helm does. Helm's own function is slow for large CRDs.
func inOrder(manifest string) (documents []string) {
	parts := strings.Split("\n"+strings.TrimLeftFunc(manifest, unicode.IsSpace), "\n---")
	for i, part := range parts {
		if i < len(parts)-1 {
			part += "\n"
		}
		if document := strings.TrimLeftFunc(part, unicode.IsSpace); document != "" {
			documents = append(documents, document)
		}
	}
	return documents
}

// manifestKey is all that a revision's objects depend on.
type manifestKey struct {
	manifest, name, namespace string
	revision                  int
}

// objectsOf reads a revision's manifest, and marks the objects as its release's. With an error, it still returns those that have a name.
func (d *Driver) objectsOf(r *release.Release) ([]*object.Object, error) {
	key := manifestKey{manifest: r.Manifest, name: r.Name, namespace: r.Namespace, revision: renderedFor(r)}
	if objects, known := d.parsed.Get(key); known {
		return slices.Clone(objects.([]*object.Object)), nil
	}
	objects, err := d.parseManifest(r)
	if err == nil {
		d.parsed.Add(key, slices.Clone(objects))
	}
	return objects, err
}

func (d *Driver) parseManifest(r *release.Release) ([]*object.Object, error) {
	documents := inOrder(r.Manifest)
	sources := make([]steps.Source, len(documents))
	for i, document := range documents {
		sources[i] = rendered("the manifest", document)
		if m := sourceComment.FindStringSubmatch(document); m != nil {
			sources[i].Path = m[1]
		}
	}
	objects, err := d.parse(sources, r.Namespace, renderedFor(r))
	for _, o := range objects {
		// Where these are no maps, err says so.
		_ = unstructured.SetNestedField(o.Object, "Helm", "metadata", "labels", managedByLabel)
		_ = unstructured.SetNestedField(o.Object, r.Name, "metadata", "annotations", kube.HelmNameAnnotation)
		_ = unstructured.SetNestedField(o.Object, r.Namespace, "metadata", "annotations", kube.HelmNamespaceAnnotation)
	}
	return objects, err
}
