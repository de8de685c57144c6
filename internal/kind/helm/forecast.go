package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file tells what a step that has yet to run would do. It writes nothing.

// forecast renders a step's next revision, and lets the checks of the other steps know the kinds and namespaces that it brings.
// With an error, it still returns the content, if that could be loaded.
func (a *attempt) forecast(ctx context.Context) (*content, *revision, error) {
	c, err := a.loadContent(ctx)
	if err != nil {
		return nil, nil, err
	}
	brought := slices.Concat(c.crds, c.spared)
	if a.spec.CreateNamespace {
		brought = append(brought, &object.Object{Unstructured: a.namespaceObject()})
	}
	next, err := a.nextRevision(ctx, c)
	if err == nil {
		brought = slices.Concat(brought, next.objects, a.hookObjects(next.Release, next.pre, next.post))
	}
	a.Objects.Note(a.step.Step, brought)
	return c, next, err
}

// Preview says what a step would change in the cluster as it is now.
func (d *Driver) Preview(ctx context.Context, step driver.Attempt) ([]change.Change, error) {
	a, err := d.begin(step)
	if errors.As(err, new(driver.UnknownError)) {
		return []change.Change{change.NotYetKnown(kube.Ref{}, err)}, nil
	} else if err != nil {
		return nil, err
	}
	changes, err := a.preview(d.About(ctx, a.name(), true))
	if errors.As(err, new(driver.UnknownError)) || errors.As(err, new(missingError)) {
		changes = append(changes, change.NotYetKnown(a.name(), err))
	} else if err != nil {
		changes = append(changes, change.Failing(a.name(), err))
	}
	return changes, nil
}

func (a *attempt) preview(ctx context.Context) ([]change.Change, error) {
	if err := a.readHistory(ctx); err != nil {
		return nil, err
	}
	old := a.objectsIn(a.inEffect().applied())
	if a.spec.Uninstall && a.last() == nil {
		return []change.Change{{Object: a.name(), Verb: change.Absent}}, nil
	}
	if a.spec.Uninstall {
		return a.withDropped(ctx, []change.Change{{Object: a.name(), Verb: change.Uninstalled}}, old, nil)
	}
	c, next, err := a.forecast(ctx)
	if err != nil {
		return nil, err
	}
	changes := []change.Change{{
		Object: a.name(),
		Verb:   change.NewRevision,
		Reason: fmt.Sprintf("revision %d, of the chart %s", next.Version, c.title),
	}}
	for _, event := range []release.HookEvent{next.pre, next.post} {
		hooks, _ := a.hooksOf(next.Release, event) // Rendering has checked them.
		for _, h := range hooks {
			changes = append(changes, change.Change{Object: h.ref(), Verb: change.Hook, Reason: fmt.Sprintf("a %s hook", event)})
		}
	}
	changes, err = a.withDropped(ctx, changes, old, a.wanted(c, next))
	if err != nil {
		return changes, err
	}
	crds := a.crdPass(apply.Previewing).Preview(ctx, c.crds)
	objects := a.objectPass(apply.Previewing, next.Release, old).Preview(ctx, next.objects)
	return slices.Concat(changes, crds, objects), nil
}

func (a *attempt) withDropped(ctx context.Context, changes []change.Change, old, wanted []*object.Object) ([]change.Change, error) {
	decisions, err := a.dropped(ctx, old, wanted)
	for _, d := range decisions {
		changes = append(changes, d.Change())
	}
	return changes, err
}

// problem places an error in the step's file.
func (a *attempt) problem(err error) *steps.Problem {
	return &steps.Problem{Path: a.step.Step.Path, Line: a.line, Text: err.Error()}
}
