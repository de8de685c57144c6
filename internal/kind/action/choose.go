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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds the objects that an action chooses.

var (
	errMissing  = errors.New("does not exist")
	errUnscoped = errors.New("this kind has no namespace, so it cannot have a namespaceSelector; to choose namespaces themselves, use selector")
)

// listedIn is the namespace of a choice as the API takes it.
func listedIn(c steps.Choice) string { return strings.TrimPrefix(c.Namespace, steps.AllNamespaces) }

// chosen is a choice with the objects that it matches. One that names an object in each of some namespaces is one chosen for each.
type chosen struct {
	steps.Choice
	// written is the digest of the choice as its action has it.
	written  steps.Digest
	selects  bool
	resource kube.Resource // zero if the kind is not served
	objects  []kube.Live
}

func newChosen(c steps.Choice) chosen {
	return chosen{Choice: c, written: c.Digest(), selects: c.Selects()}
}

func (c chosen) in(namespace string) chosen {
	c.Choice = c.In(namespace)
	return c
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
	case len(c.objects) == 0 && c.All:
		return fmt.Errorf("%s %w", c.ref(), errMissing)
	case len(c.objects) == 0:
		return fmt.Errorf("%s %w", c, errMissing)
	}
	return nil
}

// orOptional adds the remedy to the error of a choice that has to match.
func orOptional(missing error) error {
	return fmt.Errorf("%w; if that is fine, add optional: true", missing)
}

// ref names the choice in a change.
func (c chosen) ref() kube.Ref {
	return kube.Ref{
		Kind:              cmp.Or(c.resource.Kind, string(c.Kind)),
		Namespace:         c.resource.Scope(listedIn(c.Choice)),
		Name:              c.Name,
		Selector:          c.Selector,
		NamespaceSelector: c.NamespaceSelector,
	}
}

// inEach is a choice with a namespaceSelector, for each of the namespaces that has selected. Those that are being deleted do not count.
func inEach[N metav1.Object](c chosen, namespaces []N) (each []chosen) {
	for _, namespace := range namespaces {
		if namespace.GetDeletionTimestamp() == nil {
			each = append(each, c.in(namespace.GetName()))
		}
	}
	return each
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
	var all []chosen
	for _, choice := range r.choices {
		c := newChosen(choice)
		found := []chosen{c}
		c.resource, err = kinds.Named(c.Kind)
		switch {
		case err == nil && c.NamespaceSelector != "":
			found, err = r.findInNamespaces(ctx, c)
		case err == nil:
			c.objects, err = r.find(ctx, c)
			found = []chosen{c}
		}
		if err != nil && !errors.Is(err, kube.ErrNotServed) {
			return nil, fmt.Errorf("%s: %w", c, err)
		}
		all = append(all, found...)
	}
	return all, nil
}

// findInNamespaces expects a named object in each of the namespaces. Any other choice is for all of them together.
func (r request) findInNamespaces(ctx context.Context, c chosen) ([]chosen, error) {
	if !c.resource.Namespaced {
		return nil, errUnscoped
	}
	namespaces, err := r.ListMetadata(ctx, kube.Namespaces(), "", c.NamespaceSelector)
	if err != nil {
		return nil, err
	}
	each := inEach(c, namespaces)
	errs := make([]error, len(each))
	kube.Parallel(len(each), func(i int) { each[i].objects, errs[i] = r.find(ctx, each[i]) })
	if c.Name != "" && len(each) > 0 {
		return each, cmp.Or(errs...)
	}
	for _, one := range each {
		c.objects = append(c.objects, one.objects...)
	}
	return []chosen{c}, cmp.Or(errs...)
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
