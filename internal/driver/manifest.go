package driver

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/manifest"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// previewTimeout bounds the preview of one step, which has no lock whose loss would end it.
const previewTimeout = 2 * time.Minute

// manifestDriver applies manifests to the cluster.
type manifestDriver struct {
	Options
	library *manifest.Library
	applier *manifest.Applier
	lease   atomic.Pointer[checkpoint.Lease] // nil until it is bound
}

func newManifestDriver(o Options) *manifestDriver {
	return &manifestDriver{Options: o, library: manifest.NewLibrary(o.Settings)}
}

func (d *manifestDriver) Check(release *steps.Release, _ []steps.Step) error {
	return d.library.Check(release)
}

func (d *manifestDriver) Lint(release *steps.Release) []string { return d.library.Warnings(release) }

func (d *manifestDriver) LintSettings() []string { return d.library.IdleRules() }

func (d *manifestDriver) Preflight(ctx context.Context, list []Attempt) (findings []Finding, err error) {
	for _, a := range list {
		found := d.library.Faults(a.Step, kube.Ref{Kind: "ConfigMap", Namespace: d.Record.Namespace, Name: d.Record.Name}, a.Adopt || a.Step.Options.Adopt)
		if d.Cluster != nil && a.Upgrade != nil && found == nil && err == nil {
			if err = d.connect(); err == nil {
				limited, cancel := withinPreviewTimeout(ctx, a)
				found, err = d.applier.Preflight(limited, manifestRequest(a), a.FollowsChange)
				cancel()
			}
		}
		for _, f := range found {
			findings = append(findings, Finding(f))
		}
	}
	return findings, err
}

func (d *manifestDriver) Bind(lease *checkpoint.Lease) error {
	d.lease.Store(lease)
	return d.connect()
}

// connect makes the applier. It checks the lease before each request, so that a runner that wakes from being frozen sends none.
func (d *manifestDriver) connect() (err error) {
	if d.Cluster == nil || d.applier != nil {
		return nil
	}
	client := &http.Client{Transport: cluster.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if lease := d.lease.Load(); lease != nil && lease.Err() != nil {
			return nil, lease.Err()
		}
		return d.Cluster.HTTP.Transport.RoundTrip(r)
	})}
	c, err := kube.NewClient(d.Cluster.Config, client)
	d.applier = manifest.NewApplier(d.library, &kube.Session{Client: c, Notices: kube.NewNotices(d.Progress, kube.NewMasker()), Manager: kube.ManagerPrefix + string(d.Settings.Name), Now: d.Cluster.Now})
	return err
}

// showLastLines shows what the containers behind a failure said last, and keeps that if the settings ask for it.
func (d *manifestDriver) showLastLines(ctx context.Context, a Attempt, outcomes []*manifest.Outcome, result *Result) {
	limited, cancel := afterwards(ctx)
	defer cancel()
	var kept []byte
	for _, last := range d.applier.LastLines(limited, outcomes) {
		lines := strings.Split(strings.TrimSuffix(last.Text, "\n"), "\n")
		for _, line := range lines {
			d.Progress.Emit(progress.ContainerLine{Pod: last.Pod, Container: last.Container, Text: line})
		}
		kept = fmt.Appendf(kept, "pod %s, container %s:\n%s\n", last.Pod, last.Container, strings.Join(lines[max(0, len(lines)-d.Settings.KeepLog):], "\n"))
	}
	switch {
	case d.Settings.KeepLog == 0 || a.Upgrade == nil:
	case kept == nil:
		result.LogError = "no container of the step had lines that could be read"
	default:
		d.keepLog(ctx, d.lease.Load(), a.Step.ID, kept, result)
	}
}

func (d *manifestDriver) Run(ctx context.Context, a Attempt) Result {
	outcomes, err := d.applier.Apply(ctx, manifestRequest(a))
	result := Result{Failure: err}
	if err != nil {
		d.showLastLines(ctx, a, outcomes, &result)
	}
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
	return manifest.Request{Release: a.Release, Step: a.Step, Force: a.ForceConflicts || force != "", Adopt: a.Adopt || a.Step.Options.Adopt, Run: run}
}

func (d *manifestDriver) Preview(ctx context.Context, a Attempt) (string, error) {
	if err := d.connect(); err != nil {
		return "", err
	}
	ctx, cancel := withinPreviewTimeout(ctx, a)
	defer cancel()
	return d.applier.Diff(ctx, manifestRequest(a))
}

func withinPreviewTimeout(ctx context.Context, a Attempt) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, previewTimeout, &cluster.Error{Doing: "read the objects of " + string(a.Step.ID), Cause: context.DeadlineExceeded})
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
