package manifest

import (
	"cmp"
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// rollout is one pass over a step's objects. It implements [apply.Strategy].
type rollout struct {
	*Driver
	pass    *apply.Pass
	objects []*object.Object
	// stamp marks Jobs, so that a resume knows its own. A sync has none, and leaves Jobs out.
	stamp  string
	noWait bool

	backends  backends
	versioned versionedSet
	versions  *versionCache
}

func (d *Driver) newRollout(ctx context.Context, a driver.Attempt, mode apply.Mode) (*rollout, error) {
	facts := a.Facts()
	home := a.Release.Home(a.Step)
	if home != a.Release {
		_ = d.readAll(home, steps.Facts{Versions: facts.Abandoned, Images: facts.AbandonedImages}) // Only its versioned objects are needed.
	}
	_ = d.readAll(a.Release, facts) // What an output does to another step is that step's to report.
	objects, err := d.Read(a.Release, a.Step, facts)
	if err != nil {
		return nil, err
	}
	if a.Upgrade == nil {
		objects = slices.DeleteFunc(slices.Clone(objects), isJob)
	}
	options := d.ApplyOptions(a, mode, d.Session.Manager)
	options.TakeFrom = []string{apply.KubectlApply}
	options.Rewrites = func(live *unstructured.Unstructured) bool {
		return d.Session.Applies(live) && d.Objects.Of(a.Unskipped()).Has(func(o *object.Object) bool {
			return o.GetName() == live.GetName() && o.Kind() == object.KindOf(live) && cmp.Or(live.GetNamespace(), o.GetNamespace()) == o.GetNamespace()
		})
	}
	if a.Upgrade != nil {
		previous := sync.OnceValue(func() map[kube.ID]*object.Object { return d.appliedObjects(a) })
		options.Previous = func(id kube.ID) *object.Object { return previous()[id] }
	}
	r := &rollout{
		Driver:    d,
		pass:      apply.New(d.Session, mode, options),
		objects:   objects,
		stamp:     a.Stamp(),
		noWait:    a.Step.Options.NoWait,
		backends:  backendsIn(objects),
		versioned: d.versionedIn(home),
		versions:  newVersionCache(d.Session.Client),
	}
	r.pass.Strategy = r
	if mode.Forecasts() {
		r.versions.chosen = d.forecast[mode]
	}
	for _, list := range r.versioned {
		for _, o := range list {
			resource, err := d.Session.Resource(d.About(ctx, o.Ref(), true), o.GroupVersionKind())
			d.unscoped[o] = err == nil && !resource.Namespaced // Applying it reports a kind that cannot be found.
		}
	}
	return r, nil
}

// Write implements [apply.Strategy].
func (r *rollout) Write(ctx context.Context, out *apply.Outcome, want *unstructured.Unstructured) error {
	o := out.Object
	if isJob(o) {
		return r.runJob(ctx, out, want)
	}
	if o.Policy.MaxAge == 0 || o.Policy.Versioned {
		return r.pass.Update(ctx, out, want)
	}
	if err := r.pass.ReadBefore(ctx, out); err != nil {
		return err
	}
	if out.Before != nil && r.aged(o, out.Before) && r.pass.WhyNotReplaced(out, out.Before) == "" {
		return r.pass.Renew(ctx, out, want)
	}
	return r.pass.Update(ctx, out, want)
}

// Verbs implements [apply.Strategy].
func (r *rollout) Verbs(o *object.Object) []string {
	var verbs []string
	if isJob(o) || o.Policy.MaxAge > 0 {
		verbs = append(verbs, "get")
	}
	if o.Policy.Versioned {
		verbs = append(verbs, "list")
	}
	return verbs
}

func (r *rollout) aged(o *object.Object, live metav1.Object) bool {
	return o.Policy.MaxAge > 0 && r.pass.Mode != apply.Comparing && r.Session.Now().Sub(live.GetCreationTimestamp().Time) >= o.Policy.MaxAge
}

// describeSync says what has changed, and what is renewed next.
func (r *rollout) describeSync(outcomes []*apply.Outcome, result *driver.Result) {
	result.Changes = apply.ChangesIn(outcomes)
	for _, out := range outcomes {
		if out.Verb == "" {
			continue
		}
		policy := out.Object.Policy
		if policy.MaxAge > 0 && (policy.Versioned || r.pass.WhyNotReplaced(out, out.Applied) == "") {
			due := out.Applied.GetCreationTimestamp().Add(policy.MaxAge).UTC()
			result.Renewals = append(result.Renewals, driver.Renewal{Object: out.Ref.String(), Due: due})
		}
	}
}

func annotate(u *unstructured.Unstructured, key, value string) {
	_ = unstructured.SetNestedField(u.Object, value, "metadata", "annotations", key) // Parsing made sure that these are maps.
}
