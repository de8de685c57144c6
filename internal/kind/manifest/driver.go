// Package manifest is the driver of manifest steps. It puts their objects in order, runs their Jobs once for each upgrade,
// and keeps versioned and aged objects renewed.
package manifest

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// fields is a decoded JSON object, as apimachinery has it.
type fields = map[string]any

// Driver implements [driver.Driver].
type Driver struct {
	*driver.Env
	// readWith has the last reading of each step, by its path.
	readWith map[string]reading
	// unscoped holds the versioned objects that the cluster has shown to have no namespace.
	unscoped map[*object.Object]bool
	// forecast holds the names of the versions that earlier steps would have made.
	forecast map[apply.Mode]map[kube.ID]string
	// applied has the UIDs of what this process has applied.
	applied map[steps.ID]map[kube.ID]types.UID
}

// New makes the driver.
func New(env *driver.Env) *Driver {
	return &Driver{
		Env:      env,
		readWith: map[string]reading{},
		unscoped: map[*object.Object]bool{},
		forecast: map[apply.Mode]map[kube.ID]string{apply.Checking: {}, apply.Previewing: {}},
		applied:  map[steps.ID]map[kube.ID]types.UID{},
	}
}

// Check reads every step of the release, since references reach across them.
func (d *Driver) Check(release *steps.Release, _ []steps.Step) error {
	if err := d.readAll(release, steps.Facts{}); err != nil {
		return err
	}
	var problems steps.Problems
	for _, early := range d.earlyReferences(release) {
		if !early.mayBeMeant() {
			problems.Add(early.problem())
		}
	}
	return problems.Err()
}

// Preflight asks the cluster only about steps that have no fault of their own.
func (d *Driver) Preflight(ctx context.Context, list []driver.Attempt) (findings []steps.Finding, err error) {
	for _, a := range list {
		found := d.faults(a)
		if found == nil && err == nil && d.Session != nil && a.Upgrade != nil {
			found, err = d.preflightInCluster(ctx, a)
		}
		findings = append(findings, found...)
	}
	return findings, err
}

func (d *Driver) preflightInCluster(ctx context.Context, a driver.Attempt) ([]steps.Finding, error) {
	ctx, cancel := a.LimitForecast(ctx)
	defer cancel()
	r, err := d.newRollout(ctx, a, apply.Checking)
	if err != nil {
		return nil, err
	}
	return r.pass.Preflight(ctx, r.objects, a.FollowsChange), context.Cause(ctx)
}

// Run applies a step's objects and, unless it has no-wait, waits until they are ready.
func (d *Driver) Run(ctx context.Context, a driver.Attempt) driver.Result {
	r, err := d.newRollout(ctx, a, apply.Applying)
	if err != nil {
		return driver.Result{Failure: err}
	}
	outcomes := r.pass.Apply(ctx, r.objects)
	if !r.pass.Dry() && ctx.Err() == nil && !a.Step.Options.NoWait {
		r.pass.Await(ctx, outcomes)
	}
	result := driver.Result{Failure: r.pass.Err(ctx, outcomes)}
	if result.Failure == nil {
		d.noteApplied(a.Step.ID, outcomes)
	}
	if result.Failure == nil && a.Step.Options.Verify {
		result.Failure = d.GiveTTLs(ctx, a, []steps.Step{a.Step}) // No resume goes by the outcome of its Jobs.
	}
	result.RanJobs = job.UseOf(r.objects)
	if a.Upgrade == nil {
		r.describeSync(outcomes, &result)
	}
	return result
}

func (d *Driver) noteApplied(step steps.ID, outcomes []*apply.Outcome) {
	d.applied[step] = map[kube.ID]types.UID{}
	for _, out := range outcomes {
		d.applied[step][out.Object.ID()] = out.UID()
	}
}

// Applied has the UIDs of a step's objects, if this process has run it to its end. Otherwise it is nil.
func (d *Driver) Applied(step steps.ID) map[kube.ID]types.UID { return d.applied[step] }

// Preview implements [driver.Driver].
func (d *Driver) Preview(ctx context.Context, a driver.Attempt) ([]change.Change, error) {
	r, err := d.newRollout(ctx, a, apply.Previewing)
	if err != nil {
		return nil, err
	}
	return r.pass.Preview(ctx, r.objects), nil
}

// Render lists a step's objects.
func (d *Driver) Render(_ context.Context, a driver.Attempt) ([]*object.Object, error) {
	return d.Read(a.Release, a.Step, a.Facts())
}
