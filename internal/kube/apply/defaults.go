package apply

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file removes the server's own defaults where they stand in a manifest's way. Nobody owns them, so an apply cannot.

// strategyInTheWay names the field of a workload whose new update strategy is refused only for the defaults of its old one.
func strategyInTheWay(want *unstructured.Unstructured, err error) string {
	field := map[object.Kind]string{object.Deployment: "strategy", object.StatefulSet: "updateStrategy"}[object.KindOf(want)]
	status, refused := errors.AsType[*apierrors.StatusError](err)
	if field == "" || !refused || status.ErrStatus.Details == nil {
		return ""
	}
	if kube.MapsAt(want.Object, "spec."+field+".rollingUpdate") != nil || kube.Text(want.Object, "spec", field, "type") == "" {
		return ""
	}
	if causes := status.ErrStatus.Details.Causes; len(causes) != 1 || causes[0].Field != "spec."+field+".rollingUpdate" {
		return ""
	}
	return field
}

// switchStrategy changes the strategy alone, which starts no rollout.
func (p *Pass) switchStrategy(ctx context.Context, out *Outcome, want *unstructured.Unstructured, field string) error {
	_, err := p.patchAt(ctx, out, fields{"type": kube.Text(want.Object, "spec", field, "type"), "rollingUpdate": nil}, "spec", field)
	return err
}

type sender func(*unstructured.Unstructured) (*unstructured.Unstructured, error)

// tryWithStrategy takes the place of that in a dry run, which can make only one change.
func tryWithStrategy(want *unstructured.Unstructured, field string, send sender) (*unstructured.Unstructured, error) {
	rest := want.DeepCopy()
	unstructured.RemoveNestedField(rest.Object, "spec", field)
	live, err := send(rest)
	if err != nil {
		return nil, err
	}
	return live, unstructured.SetNestedMap(live.Object, fields{"type": kube.Text(want.Object, "spec", field, "type")}, "spec", field)
}

// dropStaleAccount removes a service account that the manifest no longer names. The server keeps
// the name in a deprecated field too, and fills it in again from there.
func (p *Pass) dropStaleAccount(ctx context.Context, out *Outcome, want, live *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	w, runsPods := object.WorkloadOf(want)
	spec := strings.Split(w.PodSpec, ".")
	if !runsPods || job.RunsOnce(want.GroupVersionKind().GroupKind()) {
		return live, nil
	}
	var owned *fieldpath.Set
	for _, name := range []string{"serviceAccountName", "serviceAccount"} {
		path := append(slices.Clone(spec), name)
		if kube.Text(want.Object, path...) != "" || kube.Text(live.Object, path...) == "" {
			return live, nil
		}
		if owned == nil {
			// In a dry run, what would have been adopted is still the installer's.
			owned = fieldsWhere(live, func(e metav1.ManagedFieldsEntry) bool { return !p.takesFrom(e.Manager) })
		}
		if owned.Has(pathOf(path...)) {
			return live, nil
		}
	}
	if dry {
		holder := kube.MapsAt(live.Object, w.PodSpec)[0]
		delete(holder, "serviceAccountName")
		delete(holder, "serviceAccount")
		return live, nil
	}
	return p.patchAt(ctx, out, fields{"serviceAccountName": nil, "serviceAccount": nil}, spec...)
}

func (p *Pass) patchAt(ctx context.Context, out *Outcome, patch fields, path ...string) (*unstructured.Unstructured, error) {
	for _, name := range slices.Backward(path) {
		patch = fields{name: patch}
	}
	return p.MergePatch(ctx, out.Key, p.FieldManager, patch)
}
