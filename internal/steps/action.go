package steps

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/steps/values"
)

// ActionVersion is the apiVersion of actions.
const ActionVersion = ActionGroup + "/v1"

// ActionGroup is the API group that is step's own.
const ActionGroup = "step.upgrade"

// AllNamespaces is the namespace of a [Choice] that selects in all of them.
const AllNamespaces = "*"

// Part is one document of an action step.
type Part struct {
	Action Action
	Line   int
	// Digest identifies the document with its placeholders replaced.
	Digest Digest
	// Unknown is set while it has a placeholder whose value is not known. Its action then lacks those fields.
	Unknown *values.Placeholder
}

// Action is one of the built-in actions.
type Action interface {
	// Choices are the objects that it works on.
	Choices() []Choice
}

// Choice chooses objects of one kind: by name, by a label selector that is never empty, or all of them.
type Choice struct {
	Kind KindName
	// Namespace is [AllNamespaces] if a NamespaceSelector narrows those down.
	Namespace, NamespaceSelector string
	Name, Selector               string
	All                          bool
}

func (c Choice) String() string {
	switch {
	case c.NamespaceSelector != "":
		return fmt.Sprintf("%s in namespaces with %s", c.In(AllNamespaces), c.NamespaceSelector)
	case c.All:
		return "every " + string(c.Kind)
	case c.Name != "":
		return fmt.Sprintf("%s %s", c.Kind, c.Name)
	}
	return fmt.Sprintf("%s with %s", c.Kind, c.Selector)
}

// In is the choice for one of the namespaces that it selects.
func (c Choice) In(namespace string) Choice {
	c.Namespace = namespace
	c.NamespaceSelector = ""
	return c
}

// Selects reports a choice that does not stand for one certain object.
func (c Choice) Selects() bool { return c.All || c.Selector != "" || c.NamespaceSelector != "" }

// Digest is the same for two choices that are written alike.
func (c Choice) Digest() Digest { return DigestOf(strings.ToLower(c.String()) + " in " + c.Namespace) }

// Chosen is the part of an action that chooses its objects.
type Chosen []Choice

// Choices implements [Action].
func (c Chosen) Choices() []Choice { return c }

// ChoosesSecrets reports whether any of the choices is of that kind.
func (c Chosen) ChoosesSecrets() bool {
	return slices.ContainsFunc(c, func(c Choice) bool { return c.Kind.Matches(schema.GroupKind{Kind: "Secret"}) })
}

// MayMatch reports whether one of the choices names an object, or has a selector for its kind and namespace. One that has no namespace matches in any.
func (c Chosen) MayMatch(kind schema.GroupKind, namespace, name string) bool {
	return slices.ContainsFunc(c, func(c Choice) bool {
		inNamespace := namespace == "" || c.Namespace == "" || c.Namespace == AllNamespaces || c.Namespace == namespace
		return c.Kind.Matches(kind) && inNamespace && (c.Name == "" || c.Name == name)
	})
}

// The actions.
type (
	// Delete deletes objects, and waits until they are gone.
	Delete struct {
		Chosen
		Orphan bool
	}
	// Patch edits objects.
	Patch struct {
		Chosen
		Body                map[string]any
		Strategic, Optional bool
	}
	// Scale sets a count of replicas or, with Previous, the count from before this upgrade.
	Scale struct {
		Chosen
		Replicas           int64
		Previous, Optional bool
	}
	// Restart replaces the pods of workloads.
	Restart struct {
		Chosen
		Optional bool
	}
	// Wait waits for objects. Without Until, it waits until they are ready.
	Wait struct {
		Chosen
		Until, FailIf *expression.Condition
	}
	// MigrateStorage rewrites a CRD's objects in its storage version.
	MigrateStorage struct{ CRD string }
)

// Choices implements [Action].
func (m *MigrateStorage) Choices() []Choice {
	return []Choice{{Kind: "customresourcedefinitions.apiextensions.k8s.io", Name: m.CRD}}
}
