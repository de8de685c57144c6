package steps

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Component names a piece of software that has its own tree and record.
type Component string

// Kubernetes is the name by which a release requires a version of the API server.
const Kubernetes Component = "kubernetes"

// ParseComponent reads a component's name. It is folded to lower case, as it becomes part of object names.
func ParseComponent(text string) (Component, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if len(name) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%.80q is not a component's name: use at most 63 letters, digits, '-' and '.'", text)
	}
	return Component(name), nil
}

// ParseNamespace reads a namespace's name, folded to lower case.
func ParseNamespace(text string) (string, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf("%.80q is not a namespace: use at most 63 letters, digits and '-'", text)
	}
	return name, nil
}

func checkLabel(key, value string) error {
	switch {
	case strings.HasPrefix(key, "step.upgrade/"):
		return fmt.Errorf("label %.80q: step sets the labels under step.upgrade/ itself", key)
	case len(validation.IsQualifiedName(key)) > 0:
		return fmt.Errorf("%.80q is not a label's key, such as team or example.com/team", key)
	case len(validation.IsValidLabelValue(value)) > 0:
		return fmt.Errorf("%.80q is not a label's value: use at most 63 letters, digits, '-', '_' and '.'", value)
	}
	return nil
}
