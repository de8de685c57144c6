package helm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/scripttext"
)

// This file compares a done step with the cluster, and repairs its objects. It goes by the stored revision, so it needs no chart.

// Inspect implements [driver.Inspector].
func (d *Driver) Inspect(ctx context.Context, step driver.Attempt) (driver.Inspection, error) {
	_, in, err := d.inspect(ctx, step)
	return in, err
}

// inspect returns no attempt if there is no revision to compare objects with.
func (d *Driver) inspect(ctx context.Context, step driver.Attempt) (*attempt, driver.Inspection, error) {
	var in driver.Inspection
	spec := step.Release.HelmRelease(step.Step, step.Facts())
	if spec == nil || d.isSuperseded(step, spec) {
		return nil, in, nil
	}
	a, err := d.byName(ctx, step, spec.Name())
	if apierrors.IsForbidden(err) {
		return nil, driver.Inspection{Denied: err}, nil
	} else if err != nil {
		return nil, in, fmt.Errorf("%s: %w", a.name(), err)
	}
	a.spec = spec
	if !a.checkRevision(&in) {
		return nil, in, nil
	}
	objects, _ := a.objectsOf(a.last()) // They were checked before it was stored.
	in, err = a.Env.Inspect(ctx, step, a.objectPass(apply.Comparing, a.last(), nil), slices.Concat(a.namesOfCRDs(), objects))
	return a, in, err
}

// isSuperseded reports whether a later step has worked on the same Helm release.
func (d *Driver) isSuperseded(step driver.Attempt, spec *steps.HelmRelease) bool {
	return slices.ContainsFunc(step.RanSince(), func(later steps.Step) bool {
		theirs := step.Release.HelmRelease(later, step.Facts())
		return later.ID != step.Step.ID && theirs != nil && theirs.Name() == spec.Name()
	})
}

// namesOfCRDs has those of crds/, with only their names. Another chart may have a later form of one, so they only have to exist.
func (a *attempt) namesOfCRDs() (objects []*object.Object) {
	crds := a.earlierCRDs()
	for _, name := range slices.Sorted(maps.Keys(crds)) {
		if o := *crds[name]; !a.spec.SkipCRDs && o.Kind() == object.Definition {
			o.Unstructured = &unstructured.Unstructured{}
			o.SetGroupVersionKind(crds[name].GroupVersionKind())
			o.SetName(name)
			objects = append(objects, &o)
		}
	}
	return objects
}

// checkRevision notes if the release is not as the step has left it. It reports whether the last revision has the objects that are to be there.
func (a *attempt) checkRevision(in *driver.Inspection) bool {
	named := scripttext.Object{Name: a.spec.Release, Kinds: []string{"helm"}}
	now := a.state(a.runner)
	exists := now != absent && now != uninstalled
	last := a.last()
	switch {
	case a.spec.Uninstall && exists && !a.madeByScript(named):
		in.Note(a.step, a.name(), steps.Changed, "was installed again", strconv.Itoa(last.Version))
	case a.spec.Uninstall, !exists && a.step.DeletedByRelease(named):
	case !exists:
		in.Note(a.step, a.name(), steps.Changed, "was uninstalled", "")
	case now == deployed && (a.standsFor(a.step.Checkpoint().Helm.Revision, a.runner) || a.madeByScript(named)):
		return true
	default:
		by := "helm"
		if label(last, runnerLabel) != "" {
			by = "another run of step"
		}
		in.Note(a.step, a.name(), steps.Changed,
			fmt.Sprintf("was changed by %s: its revision %d is %s (%s)", by, last.Version, last.Info.Status, checkpoint.Brief(a.Mask.Message(last.Info.Description))), "")
	}
	return false
}

// standsFor reports whether the last revision has the objects of the one that a step has made. If that one's number is not
// on record, it is the last of the component's. If there is none, as after a baseline, any will do.
func (h history) standsFor(revision int, runner string) bool {
	for _, r := range slices.Backward(h) {
		if r.Version == revision || (revision == 0 && label(r, runnerLabel) == runner) {
			return r.Manifest == h.last().Manifest
		}
	}
	return revision == 0
}

// madeByScript reports whether a later script of the release has made the last revision. A rollback never counts as the release's own work.
func (a *attempt) madeByScript(named scripttext.Object) bool {
	last := a.last()
	return !strings.HasPrefix(last.Info.Description, "Rollback") &&
		a.step.ChangedByRelease(named, apply.FieldChange{Manager: kube.HelmManager, At: last.Info.LastDeployed})
}

// repair applies again those of the stored revision's objects that are missing or changed. It runs no hook, and makes no revision.
func (d *Driver) repair(ctx context.Context, step driver.Attempt) driver.Result {
	a, in, err := d.inspect(ctx, step)
	if in.Denied != nil {
		d.Warnf("%s was not repaired in full, for want of a right: %v", step.Step.ID, in.Denied)
	}
	if a == nil && len(in.Differences) > 0 {
		err = fmt.Errorf("%s. Only an upgrade makes a revision, so run one with a new --revision", in.Differences[0])
	}
	if a == nil || err != nil {
		return driver.Result{Failure: err}
	}
	crds := a.earlierCRDs()
	for i, o := range in.Broken {
		if whole := crds[o.GetName()]; whole != nil && o.Kind() == object.Definition && o.Object["spec"] == nil {
			in.Broken[i] = whole
		}
	}
	pass := a.objectPass(apply.Applying, a.last(), nil)
	outcomes := pass.Apply(ctx, in.Broken)
	if !pass.Dry() && ctx.Err() == nil && !step.Step.Options.NoWait {
		pass.Await(ctx, outcomes)
	}
	return driver.Result{Failure: pass.Err(ctx, outcomes), Changes: apply.ChangesIn(outcomes)}
}

// Owned implements [driver.Inspector].
func (d *Driver) Owned(ctx context.Context, step driver.Attempt) (*driver.Owned, error) {
	spec := step.Release.HelmRelease(step.Step, step.Facts())
	if spec == nil {
		return nil, nil
	}
	a, err := d.byName(ctx, step, spec.Name())
	maker := label(a.last(), runnerLabel)
	if maker == "" || maker == d.runner {
		return nil, err
	}
	return &driver.Owned{Object: a.name(), MadeUnder: func(record types.NamespacedName) bool { return shortHash(record.String()) == maker }}, nil
}
