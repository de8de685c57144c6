package driver

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/manifest"
	"github.com/step-upgrade/step/internal/steps"
)

// previewTimeout bounds the preview of one step, which has no lock whose loss would end it.
const previewTimeout = 2 * time.Minute

// manifestDriver applies manifests to the cluster.
type manifestDriver struct {
	Options
	library *manifest.Library
	applier *manifest.Applier
}

func newManifestDriver(o Options) *manifestDriver {
	return &manifestDriver{Options: o, library: manifest.NewLibrary(o.Settings)}
}

func (d *manifestDriver) Check(release *steps.Release, _ []steps.Step) error {
	return d.library.Check(release)
}

func (d *manifestDriver) Lint(release *steps.Release) []string { return d.library.Warnings(release) }

// Bind checks the lease before each request, so that a runner that wakes from being frozen sends none.
func (d *manifestDriver) Bind(lease *checkpoint.Lease) error {
	if d.Cluster == nil {
		return nil
	}
	return d.connect(&http.Client{Transport: cluster.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if err := lease.Err(); err != nil {
			return nil, err
		}
		return d.Cluster.HTTP.Transport.RoundTrip(r)
	})})
}

func (d *manifestDriver) connect(client *http.Client) (err error) {
	d.applier, err = manifest.NewApplier(d.library, d.Cluster.Config, client, d.Cluster.Now, d.Progress)
	return err
}

func (d *manifestDriver) Run(ctx context.Context, a Attempt) Result {
	outcomes, err := d.applier.Apply(ctx, manifestRequest(a))
	result := Result{Failure: err}
	for i := 0; a.Upgrade == nil && i < len(outcomes); i++ {
		o := outcomes[i]
		if o.Change != "" && o.Change != manifest.Unchanged {
			result.Changes = append(result.Changes, fmt.Sprintf("%s %s", o.Ref, o.Change))
		}
		if !o.Due.IsZero() {
			result.Renewals = append(result.Renewals, Renewal{Object: o.Ref.String(), Due: o.Due})
		}
	}
	return result
}

func manifestRequest(a Attempt) manifest.Request {
	force, u := a.Step.Options.Force, a.Upgrade
	if u == nil {
		return manifest.Request{Release: a.Release, Step: a.Step, Force: force == steps.ForceAlways, Compare: true}
	}
	// The round makes a Job run again when a person, or a moved target, reopens its step.
	run := fmt.Sprintf("%s/%s/%d", u.ID, u.Step(a.Step.ID).OriginalID(), u.Step(a.Step.ID).Round)
	return manifest.Request{Release: a.Release, Step: a.Step, Force: a.ForceConflicts || force != "", Run: run}
}

func (d *manifestDriver) Preview(ctx context.Context, a Attempt) (string, error) {
	if d.applier == nil {
		if err := d.connect(d.Cluster.HTTP); err != nil {
			return "", err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, previewTimeout, &cluster.Error{Doing: "read the objects of " + string(a.Step.ID), Cause: context.DeadlineExceeded})
	defer cancel()
	return d.applier.Diff(ctx, manifestRequest(a))
}

// CleanUp prunes old versions.
func (d *manifestDriver) CleanUp(ctx context.Context, release *steps.Release, list []steps.Step) (changes []string, err error) {
	if d.applier == nil {
		return nil, nil
	}
	pruned, err := d.applier.Prune(ctx, release, list)
	for _, name := range pruned {
		changes = append(changes, name+" pruned")
	}
	return changes, err
}
