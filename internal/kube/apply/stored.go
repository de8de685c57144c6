package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/crd"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/prose"
)

// This file checks a CRD against its stored objects.

// namedObjects is how many of the objects that a CRD would harm are named.
const namedObjects = 3

// checkStored fails if applying a CRD would drop a field that one of its objects has, or have one rejected that is valid now.
func (p *Pass) checkStored(ctx context.Context, o *object.Object) error {
	if o.Kind() != object.Definition || slices.Contains(p.DropsFields, o.GetName()) {
		return nil
	}
	found, err := p.Get(ctx, kube.Definitions().Key("", o.GetName()))
	if err != nil || found == nil {
		return err
	}
	return p.checkStoredUnder(ctx, o, found)
}

// checkStoredUnder is given the CRD as the cluster has it.
func (p *Pass) checkStoredUnder(ctx context.Context, o *object.Object, found *unstructured.Unstructured) error {
	if slices.Contains(p.DropsFields, o.GetName()) {
		return nil
	}
	live := crd.Definition{Unstructured: found}
	var harms []string
	for _, t := range crd.Transitions(live, crd.Definition{Unstructured: o.Unstructured}) {
		more, err := p.harmsOf(ctx, live.Resource(t.From.Name), t)
		if err != nil {
			return err
		}
		harms = append(harms, more...)
	}
	slices.Sort(harms)
	harms = slices.Compact(harms)
	if len(harms) == 0 {
		return nil
	}
	return &harmError{crd: o.GetName(), harms: prose.FirstFew(harms, namedObjects)}
}

type harmError struct {
	crd   string
	harms []string
}

func (e *harmError) Error() string {
	return fmt.Sprintf(`its new schema does not fit the stored objects: %s. Change them in an earlier step or, if this is meant, add "# step: drops-fields %s"`,
		strings.Join(e.harms, "; "), e.crd)
}

func (p *Pass) harmsOf(ctx context.Context, r kube.Resource, t crd.Transition) ([]string, error) {
	// It gives up soon, as the new CRD may be what mends a conversion webhook that is down.
	objects, err := p.List(p.About(ctx, r.Definition().Ref(), true), r, "", "")
	if err != nil {
		return p.possibleHarms(r, t, err)
	}
	if len(objects) == 0 {
		return nil, nil
	}
	checker, err := t.Checker()
	if err != nil {
		return nil, err
	}
	harms := make([]string, len(objects))
	kube.Parallel(len(objects), func(i int) { harms[i] = p.harmTo(ctx, checker, &objects[i]) })
	return slices.DeleteFunc(harms, func(harm string) bool { return harm == "" }), nil
}

// possibleHarms goes by the schemas alone.
func (p *Pass) possibleHarms(r kube.Resource, t crd.Transition, unread error) ([]string, error) {
	field, err := t.DroppedField()
	if field != "" {
		return []string{fmt.Sprintf("it drops %s, and whether one of them has that cannot be seen (%v)", field, unread)}, err
	}
	if err == nil {
		p.Warnf("the new schema of %s drops no field, but its objects could not be checked against it: %v", r.GroupResource(), unread)
	}
	return nil, err
}

func (p *Pass) harmTo(ctx context.Context, checker *crd.Checker, live *unstructured.Unstructured) string {
	rewritten := p.Rewrites != nil && p.Rewrites(live)
	if rewritten {
		// The release says what becomes of its own fields, and the server will judge the result.
		for path := range p.managerFields(live).Leaves().All() {
			if !isKey(path) && *path[0].FieldName != "metadata" && lookUp(live.Object, path) != nil {
				drop(live.Object, path)
			}
		}
	}
	if dropped := checker.Dropped(live.Object); dropped != nil {
		return fmt.Sprintf("%s would lose %s", kube.RefOf(live), someOf(dropped))
	}
	if rewritten {
		return ""
	}
	if rejected := checker.Rejected(ctx, live.Object); rejected != nil {
		return fmt.Sprintf("%s would be rejected, as %s", kube.RefOf(live), someOf(rejected))
	}
	return ""
}

// someOf joins the first few of some texts.
func someOf(texts []string) string {
	const shown = 3
	return prose.List(texts, shown)
}
