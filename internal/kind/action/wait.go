package action

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/expression"
)

type waiter struct {
	request
	*steps.Wait
}

func (waiter) verbs() []string { return nil }

// observer is what a Wait remembers between its looks.
type observer struct {
	waiter
	kinds *kube.Kinds
	// lacksKind is set when the kinds are to be asked for again.
	lacksKind bool
	first     map[types.UID]firstSeen
}

type firstSeen struct {
	wait.Target
	waited time.Duration
}

func (w waiter) observer() *observer { return &observer{waiter: w, first: map[types.UID]firstSeen{}} }

func (w waiter) run(ctx context.Context) error { return wait.For(ctx, w.Session, w.observer().look) }

func (w waiter) preview(ctx context.Context) ([]change.Change, error) {
	watch := wait.NewWatch(ctx, w.Client)
	defer watch.Stop()
	all, err := w.observer().look(ctx, watch)
	var changes []change.Change
	for _, s := range all {
		if s.State == readiness.Ready {
			s.Why = "it is as awaited"
		}
		changes = append(changes, change.Change{Object: s.Object, Verb: change.Awaited, Reason: "now, " + s.Why})
	}
	return changes, err
}

func (w *observer) look(ctx context.Context, watch *wait.Watch) (all []wait.Status, err error) {
	if w.kinds == nil || (w.lacksKind && watch.Timely()) {
		if w.kinds, err = w.Kinds(ctx); err != nil {
			return nil, err
		}
	}
	w.lacksKind = false
	for _, choice := range w.Chosen {
		found, err := w.lookAt(ctx, watch, newChosen(choice))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (w *observer) lookAt(ctx context.Context, watch *wait.Watch, c chosen) (all []wait.Status, err error) {
	var objects []unstructured.Unstructured
	c.resource, err = w.kinds.Named(c.Kind)
	switch {
	case err == nil && c.NamespaceSelector != "":
		all, err = w.lookInNamespaces(ctx, watch, c)
	case err == nil:
		objects, err = fetch(ctx, watch, c)
		all = w.statusesOf(c, objects, watch)
	}
	switch {
	case err != nil && (!c.served() || apierrors.IsNotFound(err)): // An operator may yet bring the kind.
		w.lacksKind = true
		return []wait.Status{{Object: c.ref(), Verdict: readiness.Waitingf("%v", err)}}, nil
	case err != nil:
		return nil, fmt.Errorf("%s: %w", c, err)
	case len(all) == 0:
		return []wait.Status{noneOf(c)}, nil
	}
	return all, nil
}

func (w *observer) lookInNamespaces(ctx context.Context, watch *wait.Watch, c chosen) (all []wait.Status, err error) {
	if !c.resource.Namespaced {
		return nil, errUnscoped
	}
	listed, err := watch.List(ctx, kube.Namespaces(), "", c.NamespaceSelector)
	if err != nil {
		return nil, err
	}
	namespaces := make([]*unstructured.Unstructured, len(listed))
	for i := range listed {
		namespaces[i] = &listed[i]
	}
	for _, one := range inEach(c, namespaces) {
		objects, err := fetch(ctx, watch, one)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 && c.Name != "" {
			all = append(all, noneOf(one))
		}
		all = append(all, w.statusesOf(one, objects, watch)...)
	}
	return all, nil
}

func noneOf(c chosen) wait.Status {
	return wait.Status{Object: c.ref(), Verdict: readiness.Waitingf("there is none")}
}

func (w *observer) statusesOf(c chosen, objects []unstructured.Unstructured, watch *wait.Watch) (all []wait.Status) {
	for i := range objects {
		live := &objects[i]
		all = append(all, wait.Status{Object: kube.RefOf(live), Live: live, Verdict: w.judge(c.resource, live, watch.Waited())})
	}
	return all
}

func fetch(ctx context.Context, watch *wait.Watch, c chosen) ([]unstructured.Unstructured, error) {
	if c.Name == "" {
		return watch.List(ctx, c.resource, listedIn(c.Choice), c.Selector)
	}
	live, err := watch.Get(ctx, c.resource.Key(listedIn(c.Choice), c.Name))
	if live == nil {
		return nil, err
	}
	return []unstructured.Unstructured{*live}, nil
}

func (w *observer) judge(r kube.Resource, live *unstructured.Unstructured, waited time.Duration) readiness.Verdict {
	w.Mask.Learn(live)
	if w.FailIf != nil {
		switch holds, err := w.FailIf.Holds(live.Object); {
		case holds:
			return readiness.Failedf("failed: %s%s", w.FailIf, stateFor(w.FailIf, live))
		case err != nil && !errors.Is(err, expression.ErrAbsent):
			return readiness.Failedf("%v", err)
		}
	}
	if w.Until == nil {
		first, seen := w.first[live.GetUID()]
		if !seen {
			first = firstSeen{wait.Target{Key: r.Key(live.GetNamespace(), live.GetName()), Applied: live}, waited}
			w.first[live.GetUID()] = first
		}
		return first.Judge(w.Session, live, waited-first.waited)
	}
	switch holds, err := w.Until.Holds(live.Object); {
	case holds:
		return readiness.Verdict{State: readiness.Ready}
	case err != nil && !errors.Is(err, expression.ErrAbsent):
		return readiness.Failedf("%v", err)
	}
	return readiness.Waitingf("%s is not true%s", w.Until, stateFor(w.Until, live))
}
