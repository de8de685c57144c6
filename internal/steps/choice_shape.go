package steps

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// This file reads how an action chooses its objects.

// ErrSelectsProtected is a Delete that would take whatever data a label happens to be on.
var ErrSelectsProtected = errors.New("a Namespace, CRD, PersistentVolume or claim must be named, not selected")

func checkDeleted(c Choice) error {
	if c.All {
		return errors.New(`a Delete cannot have "all"; give a name or a selector`)
	}
	kinds := []schema.GroupKind{
		{Kind: "Namespace"},
		{Kind: "PersistentVolume"},
		{Kind: "PersistentVolumeClaim"},
		{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
	}
	if c.Selects() && (slices.ContainsFunc(kinds, c.Kind.Matches) || slices.Contains([]KindName{"ns", "pv", "pvc", "crd", "crds"}, c.Kind)) {
		return ErrSelectsProtected
	}
	return nil
}

// choice reads one entry of "objects". Its messages quote nothing, as it may come from a value.
func choice(namespace string, chosen *Chosen, check func(Choice) error) shape {
	c := Choice{Namespace: namespace}
	fields := object(map[string]shape{
		"kind": scalar(func(value string) error {
			c.Kind = KindName(strings.TrimSpace(value))
			if !kindForm.MatchString(string(c.Kind)) {
				return errors.New("expected a kind such as Deployment or widgets.example.com")
			}
			return nil
		}),
		"namespace": scalar(func(value string) error {
			c.Namespace = strings.TrimSpace(value)
			if c.Namespace != AllNamespaces && validation.IsDNS1123Label(c.Namespace) != nil {
				return errors.New(`expected a namespace's name, or "*" for all`)
			}
			return nil
		}),
		"name": scalar(func(value string) error {
			c.Name = strings.TrimSpace(value)
			if strings.Trim(c.Name, ".") == "" || strings.ContainsAny(c.Name, "/%*,\n") {
				return errors.New("expected one object's name; for several, add entries or use a selector")
			}
			return nil
		}),
		"selector":          selector(&c.Selector),
		"namespaceSelector": selector(&c.NamespaceSelector).about("The labels of the namespaces to look in, in place of namespace."),
		"all":               boolean(&c.All).about("Choose every object of the kind, in place of name or selector."),
	}, "kind")
	return shape{schema: fields.schema, read: func(d *decoder, n *yaml.Node) {
		known := d.unknowns()
		fields.read(d, n)
		if entryOf(n, "namespaceSelector").Kind != 0 {
			c.Namespace = AllNamespaces
		}
		*chosen = append(*chosen, c)
		if n.Kind != yaml.MappingNode {
			return
		}
		err := checkChoice(c, n, d.unknowns() > known)
		if err == nil && check != nil {
			err = check(c)
		}
		if err != nil {
			d.problems.Addf(d.path, n.Line, "%v", err)
		}
	}}
}

// checkChoice finds keys that do not go together. With unknown, some of their values are yet to come.
func checkChoice(c Choice, n *yaml.Node, unknown bool) error {
	has := func(key string) bool { return entryOf(n, key).Kind != 0 }
	blank := func(key string) bool { return entryOf(n, key).Tag == "!!null" }
	ways := []bool{has("name") && !blank("name"), has("selector"), c.All || (has("all") && unknown)}
	switch {
	case blank("selector") || blank("namespaceSelector"):
		return errEmptySelector
	case len(slices.DeleteFunc(ways, func(given bool) bool { return !given })) != 1:
		return errors.New(`give either "name" or "selector", or "all: true"`)
	case blank("namespace"):
		return errors.New("the namespace is blank")
	case has("namespace") && has("namespaceSelector"):
		return errors.New(`give either "namespace" or "namespaceSelector"`)
	case c.Name != "" && c.Namespace == AllNamespaces && !has("namespaceSelector"):
		return errors.New(`only a selector or "all" can have the namespace "*"`)
	}
	return nil
}

var errEmptySelector = errors.New("the selector is empty, which would match every object")

// selector reads a label selector as kubectl, a Service or a Deployment has it.
func selector(field *string) shape {
	return shape{schema: &Schema{Type: []string{"string", "object"}}, read: func(d *decoder, n *yaml.Node) {
		var parsed labels.Selector
		var err error
		if n.Kind == yaml.ScalarNode {
			parsed, err = labels.Parse(n.Value)
		} else {
			var structured metav1.LabelSelector
			known := d.unknowns()
			d.read(structuredSelector(&structured, n), n)
			if d.unknowns() > known {
				return
			}
			parsed, err = metav1.LabelSelectorAsSelector(&structured)
		}
		switch {
		case err != nil:
			d.problems.Addf(d.path, n.Line, "expected a label selector, such as app=web or {app: web}")
		case parsed.Empty():
			d.problems.Addf(d.path, n.Line, "%v", errEmptySelector)
		default:
			*field = parsed.String()
		}
	}}
}

func structuredSelector(s *metav1.LabelSelector, n *yaml.Node) shape {
	s.MatchLabels = map[string]string{}
	equal := dictionary(strings.TrimSpace, func(key string) shape {
		return scalar(func(value string) error {
			s.MatchLabels[key] = value
			return nil
		})
	})
	if entryOf(n, "matchLabels").Kind == 0 && entryOf(n, "matchExpressions").Kind == 0 {
		return equal
	}
	return object(map[string]shape{"matchLabels": equal, "matchExpressions": list(func() shape {
		var e metav1.LabelSelectorRequirement
		return object(map[string]shape{
			"key": scalar(func(value string) error {
				e.Key = value
				return nil
			}),
			"operator": scalar(func(value string) error {
				e.Operator = metav1.LabelSelectorOperator(value)
				return nil
			}),
			"values": list(func() shape {
				return scalar(func(value string) error {
					e.Values = append(e.Values, value)
					return nil
				})
			}),
		}, "key", "operator").then(func(int) error {
			s.MatchExpressions = append(s.MatchExpressions, e)
			return nil
		})
	})})
}
