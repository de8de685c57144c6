package manifest

import (
	"cmp"
	"context"
	"slices"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// Inspect implements [driver.Inspector].
func (d *Driver) Inspect(ctx context.Context, a driver.Attempt) (driver.Inspection, error) {
	r, err := d.newRollout(ctx, a, apply.Comparing)
	if err != nil {
		return driver.Inspection{}, err
	}
	return d.Env.Inspect(ctx, a, r.pass, r.objects)
}

// Owned implements [driver.Inspector]. Two installations may share a CRD or a ClusterRole, so those count only in a release that has nothing else.
func (d *Driver) Owned(ctx context.Context, a driver.Attempt) (*driver.Owned, error) {
	release := d.Objects.Of(a.Release.Steps)
	unscoped := release.Unscoped()
	hasOthers := release.Has(func(o *object.Object) bool { return !unscoped(o) }) ||
		slices.ContainsFunc(a.Release.Steps, func(s steps.Step) bool { return s.Kind == steps.Helm })
	var ids []kube.ID
	for _, o := range d.objectsOf(a.Step) {
		if o.NameKnown() && (!hasOthers || !unscoped(o)) {
			ids = append(ids, o.ID())
		}
	}
	kinds, err := d.Session.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	for _, found := range d.Session.Find(ctx, kinds, ids) {
		if found.Live != nil && d.Session.Applies(found.Live) {
			return &driver.Owned{Object: found.Live.Ref()}, nil
		}
		err = cmp.Or(err, found.Err)
	}
	return nil, err
}
