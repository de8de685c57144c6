package helm

import (
	"context"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// LearnSecrets shows the mask the Secrets of a step that is not about to be rendered, as its release has them in the cluster.
// The stored revisions have those that the chart has generated too, which a new rendering would not.
func (d *Driver) LearnSecrets(ctx context.Context, step driver.Attempt) error {
	parts, err := d.Parts(step)
	if err != nil {
		return err
	}
	spec := parts[0].Action.(*steps.HelmRelease)
	if spec.Release == "" {
		return nil // Only the run will know its name.
	}
	a, err := d.byName(ctx, step, spec.Name())
	if err != nil {
		return err
	}
	ctx = d.About(ctx, a.name(), true)
	named := map[kube.Key]bool{}
	for _, r := range a.inEffect() {
		sources := []steps.Source{rendered("the manifest", r.Manifest)}
		for _, h := range r.Hooks {
			sources = append(sources, rendered(h.Path, h.Manifest))
		}
		objects, _ := d.parse(sources, r.Namespace, renderedFor(r)) // An object with a fault is shown to the mask all the same.
		for _, o := range objects {
			if o.Kind() == object.Secret {
				named[kube.Secrets().Key(o.GetNamespace(), o.GetName())] = true
			}
		}
	}
	// A live Secret may have a password that only the installation has rendered.
	for key := range named {
		live, err := a.cluster.Get(ctx, key)
		if err != nil {
			return err
		}
		d.Mask.Learn(live)
	}
	return nil
}
