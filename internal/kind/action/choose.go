package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

// ref names the choice in a change.
func (c chosen) ref() kube.Ref {
	return kube.Ref{
		Kind:      cmp.Or(c.resource.Kind, string(c.Kind)),
		Namespace: c.resource.Scope(listedIn(c.Choice)),
		Name:      c.Name,
		Selector:  c.Selector,
	}
}

// choose finds the objects of each of the action's choices. With patient, a kind that is not served is given a moment to appear.
func (r request) choose(ctx context.Context, patient bool) (all []chosen, err error) {
	kube.WhileLagging(ctx, time.Now(), func() bool {
		all, err = r.chooseOnce(ctx)
		unserved := errors.As(err, new(*kube.MisnamedError)) || slices.ContainsFunc(all, func(c chosen) bool { return !c.served() })
		return apierrors.IsNotFound(err) || (patient && unserved)
	})
	return all, err
}

func (r request) chooseOnce(ctx context.Context) ([]chosen, error) {
	kinds, err := r.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]chosen, len(r.choices))
	for i, choice := range r.choices {
		c := chosen{Choice: choice}
		c.resource, err = kinds.Named(c.Kind)
		if err == nil {
			c.objects, err = r.find(ctx, c)
		}
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			return nil, fmt.Errorf("%s: %w", c, err)
		}
		all[i] = c
	}
	return all, nil
}

func (r request) find(ctx context.Context, c chosen) ([]kube.Live, error) {
	if c.Name != "" {
		return kube.Existing(r.LookUp(ctx, c.resource.Key(c.Namespace, c.Name)))
	}
	items, err := r.ListMetadata(ctx, c.resource, listedIn(c.Choice), c.Selector)
	// The settings may give the record the very labels that the component's objects have.
	return slices.DeleteFunc(items, kube.Live.IsBookkeeping), err
}

// distinct lists the chosen objects, each once.
func distinct(all []chosen) []kube.Live {
	var objects []kube.Live
	seen := map[types.UID]bool{}
	for _, c := range all {
		for _, o := range c.objects {
			if !seen[o.UID] {
				seen[o.UID] = true
				objects = append(objects, o)
			}
		}
	}
	return objects
}
