package kube

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/step-upgrade/step/internal/steps"
)

// Chooser tells whether an action's choice covers an object. It asks for the cluster's kinds only if it has to, and once.
type Chooser struct{ kinds func() (*Kinds, error) }

// NewChooser makes one for work that ends with ctx.
func (c *Client) NewChooser(ctx context.Context) *Chooser {
	return &Chooser{sync.OnceValues(func() (*Kinds, error) { return c.Kinds(ctx) })}
}

// Chooses reports whether one of the choices names an object, or selects its labels.
func (c *Chooser) Chooses(choices []steps.Choice, key Key, objectLabels map[string]string) (bool, error) {
	for _, choice := range choices {
		selector, err := labels.Parse(choice.Selector)
		inNamespace := key.Namespace == "" || choice.Namespace == steps.AllNamespaces || choice.Namespace == key.Namespace
		if err != nil || !inNamespace || cmp.Or(choice.Name, key.Name) != key.Name || !selector.Matches(labels.Set(objectLabels)) {
			continue
		}
		if choice.Kind.Matches(key.Resource.GroupKind()) {
			return true, nil
		}
		kinds, err := c.kinds()
		if err != nil {
			return false, err
		}
		if named, err := kinds.Named(choice.Kind); err == nil && named.GroupKind() == key.Resource.GroupKind() {
			return true, nil
		}
	}
	return false, nil
}
