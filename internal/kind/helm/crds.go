package helm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/crd"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file decides which CRDs of a chart's crds/ are left as the cluster has them.

// spareOthersCRDs leaves alone those that are among another release's templates, and those of which someone else has installed a larger form.
func (a *attempt) spareOthersCRDs(ctx context.Context, c *content) error {
	whys := make([]string, len(c.crds))
	errs := make([]error, len(c.crds))
	earlier := a.earlierCRDs()
	kube.Parallel(len(c.crds), func(i int) { whys[i], errs[i] = a.whySpared(ctx, c.crds[i], earlier[c.crds[i].GetName()]) })
	for i, why := range slices.Backward(whys) {
		if why != "" {
			a.Warnf(`%s is not updated, as %s; add crds: skip, or take it over with "# step: adopt"`, kube.Definitions().Key("", c.crds[i].GetName()).Ref(), why)
			c.spared = append(c.spared, c.crds[i])
			c.crds = slices.Delete(c.crds, i, i+1)
		}
	}
	return cmp.Or(errs...)
}

// earlierCRDs gives, by name, the forms that the charts of the revisions in effect have in crds/.
func (a *attempt) earlierCRDs() map[string]*object.Object {
	byName := map[string]*object.Object{}
	if inEffect := a.inEffect(); len(inEffect) > 0 && inEffect[0].Chart != nil {
		for _, o := range a.crdsOf(inEffect[0]) {
			byName[o.GetName()] = o
		}
	}
	return byName
}

// crdsOf reads the crds/ of a revision's chart. A revision does not hold its subcharts.
func (a *attempt) crdsOf(r *release.Release) []*object.Object {
	var sources []steps.Source
	for _, file := range r.Chart.CRDObjects() {
		sources = append(sources, steps.Source{Path: file.Filename, Text: file.File.Data, Rendered: true})
	}
	objects, _ := a.parse(sources, a.spec.Namespace, 1) // One with a fault was never applied.
	return objects
}

func (a *attempt) whySpared(ctx context.Context, o, earlier *object.Object) (string, error) {
	if o.Kind() != object.Definition {
		return "", nil
	}
	found, err := a.cluster.Get(ctx, kube.Definitions().Key("", o.GetName()))
	if apierrors.IsForbidden(err) {
		return "", nil // Applying it names the missing right.
	} else if err != nil || found == nil {
		return "", err
	}
	if other := a.otherRelease(new(kube.LiveOf(kube.Definitions(), found))); other != "" {
		return "it belongs to " + other, nil
	}
	live := crd.Definition{Unstructured: found}
	lacking, err := crd.Lacks(crd.Definition{Unstructured: o.Unstructured}, live)
	if lacking == "" || err != nil {
		return "", err
	}
	if ours, err := a.installed(live, earlier); ours || err != nil {
		return "", err
	}
	return fmt.Sprintf("someone else has installed it with %s, which the chart's lacks", lacking), nil
}

// installed reports whether a CRD is there because of this release or this component, whoever applied it.
func (a *attempt) installed(live crd.Definition, earlier *object.Object) (bool, error) {
	if a.cluster.Applies(live) || kube.HelmReleaseOf(live) == a.release() {
		return true, nil
	}
	if earlier != nil {
		beyond, err := crd.Lacks(crd.Definition{Unstructured: earlier.Unstructured}, live)
		return beyond == "", err
	}
	byOthers := slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager != kube.HelmManager && e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:versions"`))
	})
	return a.last() != nil && !byOthers, nil
}
