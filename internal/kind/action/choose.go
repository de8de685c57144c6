package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds the objects that an action chooses.

var errMissing = errors.New("does not exist")

// listedIn is the namespace of a choice as the API takes it.
func listedIn(c steps.Choice) string { return strings.TrimPrefix(c.Namespace, steps.AllNamespaces) }

// chosen is a choice with the objects that it matches.
type chosen struct {
	steps.Choice
	resource kube.Resource // zero if the kind is not served
	objects  []kube.Live
}

func (c chosen) served() bool { return c.resource.Kind != "" }

func (c chosen) String() string {
	if c.resource.Namespaced && c.Namespace != steps.AllNamespaces {
		return fmt.Sprintf("%s in %s", c.Choice, c.Namespace)
	}
	return c.Choice.String()
}

// missing explains a choice that matches nothing, or is nil.
func (c chosen) missing() error {
	switch {
	case !c.served():
		return fmt.Errorf("%s: %w", c, kube.ErrNotServed)
	case len(c.objects) == 0:
		return fmt.Errorf("%s %w", c, errMissing)
	}
	return nil
}

// choose finds the objects of each of the action's choices. With patient, a kind that is not served is given a moment to appear.
func (j job) choose(ctx context.Context, patient bool) ([]chosen, error) {
	for pace := kube.NewPace(); ; {
		all, err := j.chooseOnce(ctx)
		lags := apierrors.IsNotFound(err) || (patient && (errors.As(err, new(*kube.MisnamedError)) || slices.ContainsFunc(all, func(c chosen) bool { return !c.served() })))
		if !lags || pace.Waited() > discoveryLag || pace.Rest(ctx) != nil {
			return all, err
		}
	}
}

func (j job) chooseOnce(ctx context.Context) ([]chosen, error) {
	kinds, err := j.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]chosen, len(j.Action.Choices()))
	for i, choice := range j.Action.Choices() {
		c := &all[i]
		c.Choice = choice
		if c.resource, err = kinds.Named(c.Kind); err == nil {
			err = j.find(ctx, c)
		}
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			return nil, fmt.Errorf("%s: %w", c, err)
		}
	}
	return all, nil
}

func (j job) find(ctx context.Context, c *chosen) error {
	if c.Name != "" {
		found, err := j.LookUp(ctx, c.resource, c.Namespace, []string{c.Name})
		if found[c.Name] != nil {
			c.objects = []kube.Live{{Resource: c.resource, Metadata: found[c.Name]}}
		}
		return err
	}
	items, err := j.ListMetadata(ctx, c.resource, listedIn(c.Choice), c.Selector)
	for i := range items {
		// The settings may give the record the very labels that the component's objects have.
		if o := (kube.Live{Resource: c.resource, Metadata: &items[i]}); !o.IsBookkeeping() {
			c.objects = append(c.objects, o)
		}
	}
	return err
}

// toChange lists the chosen objects, each once, unless one of them is or holds the record.
func (j job) toChange(all []chosen) (objects []kube.Live, err error) {
	_, deletes := j.Action.(*steps.Delete)
	seen := map[types.UID]bool{}
	for _, c := range all {
		for _, o := range c.objects {
			isRecord := o.Resource.Kind == "ConfigMap" && o.Namespace == j.Record.Namespace && o.Name == j.Record.Name
			if isRecord || (deletes && o.Resource.Kind == "Namespace" && o.Name == j.Record.Namespace) {
				return nil, fmt.Errorf("%s holds this component's own record", o.Ref())
			}
			if !seen[o.UID] {
				seen[o.UID], objects = true, append(objects, o)
			}
		}
	}
	return objects, nil
}
