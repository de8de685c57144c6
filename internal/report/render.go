package report

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/version"
)

// Rendering is a release's objects as they would be applied.
type Rendering struct {
	Target   version.Version `json:"target"`
	Steps    []RenderedStep  `json:"steps"`
	Warnings []string        `json:"warnings,omitempty"`
}

// RenderedStep is one step's objects.
type RenderedStep struct {
	ID      steps.ID                     `json:"id"`
	Objects []*unstructured.Unstructured `json:"objects"`
}

// Print implements [View]. It writes only YAML.
func (r *Rendering) Print(p Printer) {
	for _, step := range r.Steps {
		for _, object := range step.Objects {
			text, _ := yaml.Marshal(object.Object) // It came from JSON.
			fmt.Fprintf(p.Out, "---\n# Source: %s\n%s", strings.Trim(strconv.QuoteToGraphic(string(step.ID)), `"`), text)
		}
	}
}

// Resources are YAML documents for kubectl.
type Resources string

// Print implements [View].
func (r Resources) Print(p Printer) { fmt.Fprint(p.Out, r) }

// MarshalJSON gives a List, which kubectl takes too.
func (r Resources) MarshalJSON() ([]byte, error) {
	converted, err := document.Convert([]byte(r), document.YAML)
	if err != nil {
		return nil, err
	}
	var items []string
	for _, item := range converted {
		if item.Err != nil {
			return nil, item.Err
		}
		items = append(items, string(item.JSON))
	}
	return []byte(`{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(items, ",") + "]}"), nil
}
