package action

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/steps"
)

type deleter struct {
	request
	*steps.Delete
	save func(objects []steps.Digest) error
}

func (deleter) verbs() []string { return []string{"delete"} }

// decide finds the objects to delete, and the choices that match none. It fails if one of them has to be kept.
func (d deleter) decide(ctx context.Context) (decisions []remove.Decision, absent []chosen, err error) {
	all, err := d.choose(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range all {
		if c.selects && kube.Protected(c.resource.GroupKind()) {
			return nil, nil, fmt.Errorf("%s: %w", c, steps.ErrSelectsProtected)
		}
		if c.missing() != nil {
			absent = append(absent, c)
		}
	}
	guard := remove.NewGuard(d.Session)
	for _, o := range distinct(all) {
		candidate := remove.Candidate{Live: o, Cause: remove.Named}
		if d.Orphan {
			candidate.Propagation = metav1.DeletePropagationOrphan
		}
		decision := guard.Decide(ctx, candidate)
		if !decision.Deletes() {
			return nil, nil, fmt.Errorf("%s cannot be deleted, as %s", o.Ref(), decision.Keep.Why)
		}
		decisions = append(decisions, decision)
	}
	return decisions, absent, nil
}

// selected identifies the objects of manifests and charts that only a selector chooses. Their labels may come from elsewhere, and go with them.
func (d deleter) selected(decisions []remove.Decision) (objects []steps.Digest) {
	for _, o := range decisions {
		named := slices.ContainsFunc(d.choices, func(c steps.Choice) bool { return !c.Selects() && c.Name == o.Name })
		if !named && (d.Applies(o.Live) || kube.HelmReleaseOf(o.Live).Name != "") {
			objects = append(objects, o.Key().Digest())
		}
	}
	return objects
}

func (d deleter) run(ctx context.Context) error {
	decisions, absent, err := d.decide(ctx)
	if err != nil {
		return err
	}
	if err := d.save(d.selected(decisions)); err != nil {
		return err
	}
	for _, c := range absent {
		if c.served() {
			d.Changed(change.Change{Object: c.ref(), Verb: change.Absent})
		} else {
			d.Warnf("%s: there is nothing to delete, as %v", c, kube.ErrNotServed)
		}
	}
	if d.noWait {
		return remove.All(ctx, d.Session, decisions)
	}
	return remove.AllAndWait(ctx, d.Session, decisions)
}

func (d deleter) preview(ctx context.Context) ([]change.Change, error) {
	decisions, absent, err := d.decide(ctx)
	var changes []change.Change
	for _, c := range absent {
		changes = append(changes, change.Change{Object: c.ref(), Verb: change.Absent})
	}
	for _, decision := range decisions {
		changes = append(changes, decision.Change())
	}
	return changes, err
}
