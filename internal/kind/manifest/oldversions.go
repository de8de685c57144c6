package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// PruneVersions deletes the versions of these steps' objects that are past their number and unused. If it cannot tell whether one is used, it keeps it.
func (d *Driver) PruneVersions(ctx context.Context, a driver.Attempt, list []steps.Step) ([]change.Change, error) {
	if d.Session == nil || len(list) == 0 {
		return nil, nil
	}
	if err := d.readAll(a.Release, a.Facts()); err != nil {
		return nil, err
	}
	p := &pruning{Usage: d.Usage(), guard: remove.NewGuard(d.Session), deleted: map[types.UID]bool{}}
	var errs []error
	for _, step := range list {
		for _, o := range d.objectsOf(step) {
			if !o.Policy.Versioned || kube.Protected(o.ID().Kind) {
				continue
			}
			if err := p.prune(d.About(ctx, o.Ref(), true), o); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", o.Ref(), err))
			}
		}
	}
	return p.changes, errors.Join(errs...)
}

type pruning struct {
	*Usage
	guard   *remove.Guard
	deleted map[types.UID]bool
	changes []change.Change
}

func (p *pruning) prune(ctx context.Context, o *object.Object) error {
	versions, err := p.versions.of(ctx, o)
	if err != nil {
		return err
	}
	versions = slices.DeleteFunc(versions, func(v version) bool { return v.DeletionTimestamp != nil })
	for _, old := range versions[min(o.Policy.Versions, len(versions)):] {
		if !p.Session.Applies(old) {
			continue // Its name only looks like that of a version.
		}
		user, err := p.UserOf(ctx, old.Live, p.deleted)
		if err != nil {
			return fmt.Errorf("cannot tell which are in use: %w", err)
		}
		if user != nil {
			p.Emit(progress.ObjectKept{Object: old.Ref(), Why: user.String() + " uses it"})
			continue
		}
		decision := p.guard.Decide(ctx, remove.Candidate{Live: old.Live, Cause: remove.OldVersion})
		if !decision.Deletes() {
			p.Emit(progress.ObjectKept{Object: old.Ref(), Why: decision.Keep.Why})
			continue
		}
		if err := remove.One(ctx, p.Session, decision); err != nil {
			return err
		}
		p.deleted[old.UID] = true
		p.changes = append(p.changes, decision.Change())
	}
	return nil
}
