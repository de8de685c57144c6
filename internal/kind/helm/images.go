package helm

import (
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/image"
)

// This file moves a chart's images to a registry. It edits the revision itself, so that the helm program rolls back to the same.

func (a *attempt) relocate(content map[string]any) bool {
	return a.step.Release.Relocate(a.step.Step, a.step.Facts(), content)
}

func (a *attempt) images() *image.Relocation { return a.step.Facts().ImagesOf(a.step.Step) }

func (a *attempt) relocateRevision(r *release.Release) {
	if a.images() == nil {
		return
	}
	r.Manifest = a.relocateText(r.Manifest)
	for _, h := range r.Hooks {
		h.Manifest = a.relocateText(h.Manifest)
	}
}

// relocateText writes again only the documents that change.
func (a *attempt) relocateText(text string) string {
	documents := inOrder(text)
	changed := false
	for i, document := range documents {
		var content map[string]any
		// Reading the revision's objects reports a fault.
		if utilyaml.Unmarshal(rendered("", document).Text, &content) != nil || !a.relocate(content) {
			continue
		}
		written, _ := yaml.Marshal(content) // It came from JSON.
		documents[i] = strings.TrimPrefix(sourceComment.FindString(document)+"\n"+string(written), "\n")
		changed = true
	}
	if !changed {
		return text
	}
	var out strings.Builder
	for _, document := range documents {
		out.WriteString("---\n" + string(rendered("", strings.TrimPrefix(document, "---\n")).Text))
	}
	return out.String()
}
