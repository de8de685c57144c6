package helm

import (
	"context"
	"errors"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kind/helm/renderer"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file lists all that a chart can put in a cluster.

// Render lists the objects of a first installation in their order, then the other hooks, and then what only an upgrade has.
func (d *Driver) Render(ctx context.Context, step driver.Attempt) ([]*object.Object, error) {
	a, err := d.begin(step)
	var objects []*object.Object
	if err == nil {
		objects, err = a.everyObject(ctx)
	}
	if unknown, ok := errors.AsType[driver.UnknownError](err); ok {
		d.Warnf("%s is left out, as %s is not known; --set, --from and --cluster-name give what only a run knows", step.Step.ID, unknown.Placeholder.Text)
		return nil, nil
	}
	if err != nil && a != nil && ctx.Err() == nil {
		return nil, a.problem(err)
	}
	return objects, err
}

func (a *attempt) everyObject(ctx context.Context) ([]*object.Object, error) {
	if a.spec.Uninstall {
		return nil, nil
	}
	if a.Session == nil && a.Assumed.KubeVersion == "" {
		a.Warnf("charts are rendered for Kubernetes %s, with only its built-in APIs; give --kube-version and --api-versions, or name a cluster with --context",
			common.DefaultCapabilities.KubeVersion.Version)
	}
	c, next, err := a.forecast(ctx)
	if err != nil {
		return nil, err
	}
	objects := slices.Concat(c.crds, a.hookObjects(next.Release, next.pre), next.objects, a.hookObjects(next.Release, next.post))
	objects, err = a.withRest(objects, next.Release)
	if err != nil || !c.asksIfUpgrade {
		return objects, err
	}
	upgrade, err := a.renderAfter(ctx, c, &renderer.Previous{})
	if errors.As(err, new(renderError)) {
		// Many charts refuse an upgrade whose lookups find no password.
		a.Warnf("%s: what the chart has only in an upgrade is left out, as for an upgrade %v", a.step.Step.ID, err)
		return objects, nil
	}
	if err != nil {
		return nil, err
	}
	return a.withRest(objects, upgrade)
}

// withRest adds those of a revision's objects and hooks that are not listed yet.
func (a *attempt) withRest(listed []*object.Object, r *release.Release) ([]*object.Object, error) {
	rest, err := a.objectsOf(r)
	for _, h := range r.Hooks {
		read, fault := a.readHook(r, h)
		rest = append(rest, read.objects...)
		err = errors.Join(err, fault)
	}
	// Hooks for different events may share a name, and differ in their images.
	type identity struct {
		kube.ID
		events string
	}
	identify := func(o *object.Object) identity { return identity{o.ID(), o.GetAnnotations()[release.HookAnnotation]} }
	seen := map[identity]bool{}
	return slices.DeleteFunc(slices.Concat(listed, rest), func(o *object.Object) bool {
		repeated := seen[identify(o)]
		seen[identify(o)] = true
		return repeated
	}), err
}
