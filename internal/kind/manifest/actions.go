package manifest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file knows where a manifest depends on an action.

// leftToAction reports a forecast that failed for an object which an earlier action is yet to delete, edit or migrate.
func (p *pass) leftToAction(o *Outcome) bool { return p.forecasts() && p.actedOn(o.object) }

func (p *pass) actedOn(o *Object) bool {
	return slices.ContainsFunc(p.Earlier, func(action steps.Action) bool {
		switch action.(type) {
		case *steps.Scale, *steps.Wait:
			return false
		}
		return slices.ContainsFunc(action.Choices(), func(c steps.Choice) bool {
			inNamespace := c.Namespace == "" || c.Namespace == steps.AllNamespaces || c.Namespace == o.GetNamespace()
			return c.Kind.Matches(o.GroupVersionKind().GroupKind()) && inNamespace && (c.Name == "" || c.Name == o.GetName())
		})
	})
}

// dropsStoredVersion explains a CRD that lacks a version in which objects may still be stored, or is empty.
func (p *pass) dropsStoredVersion(ctx context.Context, o *Object) string {
	if kindOf(o.Unstructured) != kindDefinition || p.actedOn(o) {
		return ""
	}
	live, _ := kube.Get(ctx, p.Definitions(), o.GetName())
	if live == nil {
		return ""
	}
	stored, _, _ := unstructured.NestedStringSlice(live.Object, "status", "storedVersions")
	versions := mapsAt(o.Object, "spec.versions")
	if stored = slices.DeleteFunc(stored, func(name string) bool {
		return slices.ContainsFunc(versions, func(v fields) bool { return v["name"] == name })
	}); len(stored) == 0 {
		return ""
	}
	why := fmt.Sprintf("it drops %s, in which objects may still be stored. ", strings.Join(stored, " and "))
	if slices.ContainsFunc(mapsAt(live.Object, "spec.versions"), func(v fields) bool { return v["storage"] == true && slices.Contains(stored, kube.Text(v, "name")) }) {
		return why + "First apply a CRD that has both versions and stores the new one, and then add " + migrationOf(o.Unstructured)
	}
	return why + "Before it, add " + migrationOf(o.Unstructured)
}

func migrationOf(definition *unstructured.Unstructured) string {
	return fmt.Sprintf("the step {apiVersion: %s, kind: MigrateStorage, crd: %s}", steps.ActionVersion, definition.GetName())
}

// withMigration adds the remedy to the server's own refusal of such a CRD.
func withMigration(want *unstructured.Unstructured, err error) error {
	if kindOf(want) == kindDefinition && apierrors.IsInvalid(err) && strings.Contains(err.Error(), "status.storedVersions") {
		return fmt.Errorf("%w (once the CRD stores the new version, and before this step, add %s)", err, migrationOf(want))
	}
	return err
}
