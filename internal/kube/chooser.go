package kube

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/step-upgrade/step/internal/steps"
)

// Chooser tells whether an action's choice covers an object. It asks for the cluster's kinds and namespaces only if it has to, and once.
type Chooser struct {
	kinds      func() (*Kinds, error)
	namespaces func() ([]Live, error)
	selectors  sync.Map // each labels.Selector, by its text
}

// NewChooser makes one for work that ends with ctx.
func (c *Client) NewChooser(ctx context.Context) *Chooser {
	return &Chooser{
		kinds:      sync.OnceValues(func() (*Kinds, error) { return c.Kinds(ctx) }),
		namespaces: sync.OnceValues(func() ([]Live, error) { return c.ListMetadata(ctx, Namespaces(), "", "") }),
	}
}

// Chooses reports whether one of the choices names an object, or selects its labels.
func (c *Chooser) Chooses(choices []steps.Choice, key Key, objectLabels map[string]string) (bool, error) {
	for _, choice := range choices {
		inNamespace := key.Namespace == "" || choice.Namespace == steps.AllNamespaces || choice.Namespace == key.Namespace
		if !inNamespace || cmp.Or(choice.Name, key.Name) != key.Name || !c.selects(choice.Selector, objectLabels) {
			continue
		}
		chosen, err := c.hasKind(choice, key)
		if chosen && choice.NamespaceSelector != "" {
			chosen, err = c.selectsNamespace(choice, key.Namespace)
		}
		if chosen || err != nil {
			return chosen, err
		}
	}
	return false, nil
}

// selects parses each selector once. One that is not valid selects nothing.
func (c *Chooser) selects(selector string, set labels.Set) bool {
	if known, found := c.selectors.Load(selector); found {
		return known.(labels.Selector).Matches(set)
	}
	parsed, err := labels.Parse(selector)
	if err != nil {
		return false
	}
	c.selectors.Store(selector, parsed)
	return parsed.Matches(set)
}

func (c *Chooser) hasKind(choice steps.Choice, key Key) (bool, error) {
	if choice.Kind.Matches(key.Resource.GroupKind()) {
		return true, nil
	}
	kinds, err := c.kinds()
	if err != nil {
		return false, err
	}
	named, unknown := kinds.Named(choice.Kind)
	return unknown == nil && named.GroupKind() == key.Resource.GroupKind(), nil
}

func (c *Chooser) selectsNamespace(choice steps.Choice, name string) (bool, error) {
	all, err := c.namespaces()
	return slices.ContainsFunc(all, func(n Live) bool { return n.Name == name && c.selects(choice.NamespaceSelector, n.Labels) }), err
}
