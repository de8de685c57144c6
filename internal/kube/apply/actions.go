package apply

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube/crd"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file knows where applying an object depends on an action.

// leftToAction reports a forecast that failed for an object which an earlier action is yet to delete, edit or migrate.
func (p *Pass) leftToAction(o *Outcome) bool { return p.Forecasts() && p.actedOn(o.Object) }

func (p *Pass) actedOn(o *object.Object) bool {
	return slices.ContainsFunc(p.Pending, func(action steps.Action) bool {
		switch action.(type) {
		case *steps.Scale, *steps.Wait, *steps.Restart:
			return false
		}
		return steps.Chosen(action.Choices()).MayMatch(o.ID().Kind, o.GetNamespace(), o.GetName())
	})
}

// dropsStoredVersion explains a CRD that lacks a version in which objects may still be stored, or is empty.
func (p *Pass) dropsStoredVersion(o *object.Object, live *unstructured.Unstructured) string {
	if p.actedOn(o) {
		return ""
	}
	now := crd.Definition{Unstructured: live}
	next := crd.Definition{Unstructured: o.Unstructured}
	stored := slices.DeleteFunc(now.Stored(), func(name string) bool { return next.Version(name).Name != "" })
	if len(stored) == 0 {
		return ""
	}
	why := fmt.Sprintf("it drops %s, in which objects may still be stored. ", strings.Join(stored, " and "))
	if slices.Contains(stored, now.Storage().Name) {
		return why + "First apply a CRD that has both versions and stores the new one, and then add " + migrationOf(o.Unstructured)
	}
	return why + "Before it, add " + migrationOf(o.Unstructured)
}

func migrationOf(definition *unstructured.Unstructured) string {
	return fmt.Sprintf("the step {apiVersion: %s, kind: MigrateStorage, crd: %s}", steps.ActionVersion, definition.GetName())
}

// withMigration adds the remedy to the server's own refusal of such a CRD.
func withMigration(want *unstructured.Unstructured, err error) error {
	if object.KindOf(want) == object.Definition && apierrors.IsInvalid(err) && strings.Contains(err.Error(), "status.storedVersions") {
		return fmt.Errorf("%w (once the CRD stores the new version, and before this step, add %s)", err, migrationOf(want))
	}
	return err
}
