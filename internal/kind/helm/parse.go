package helm

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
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

// inOrder splits a manifest into its documents, as Helm does.
func inOrder(manifest string) []string {
	byKey := releaseutil.SplitManifests(manifest)
	keys := releaseutil.BySplitManifestsOrder(slices.Collect(maps.Keys(byKey)))
	sort.Sort(keys)
	documents := make([]string, len(keys))
	for i, key := range keys {
		documents[i] = byKey[key]
	}
	return documents
}

// objectsOf reads a revision's manifest, and marks the objects as its release's. With an error, it still returns those that have a name.
func (d *Driver) objectsOf(r *release.Release) ([]*object.Object, error) {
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
