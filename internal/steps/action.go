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

// Choice chooses objects of one kind: by name, or else by a label selector that is never empty.
type Choice struct {
	Kind           KindName
	Namespace      string
	Name, Selector string
}

func (c Choice) String() string {
	if c.Name != "" {
		return fmt.Sprintf("%s %s", c.Kind, c.Name)
	}
	return fmt.Sprintf("%s with %s", c.Kind, c.Selector)
}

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
