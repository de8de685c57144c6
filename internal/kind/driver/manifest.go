package driver

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// manifestDriver applies manifests to the cluster.
type manifestDriver struct{ *connection }

func (d *manifestDriver) Check(release *steps.Release, _ []steps.Step) error {
	return d.library.Check(release, steps.Facts{})
}

func (d *manifestDriver) Lint(release *steps.Release) []string { return d.library.Warnings(release) }

func (d *manifestDriver) LintSettings() []string { return d.library.IdleRules() }

func (d *manifestDriver) Preflight(ctx context.Context, list []Attempt) (findings []Finding, err error) {
	for _, a := range list {
		found := d.library.Faults(a.Step, kube.Ref{Kind: "ConfigMap", Namespace: d.Record.Namespace, Name: d.Record.Name}, a.Adopt || a.Step.Options.Adopt)
		if d.Cluster != nil && a.Upgrade != nil && found == nil && err == nil {
			if err = d.connect(); err == nil {
				limited, cancel := withinPreviewTimeout(ctx, a)
				found, err = d.applier.Preflight(limited, forecast(a), a.FollowsChange)
				cancel()
			}
		}
		for _, f := range found {
			findings = append(findings, Finding(f))
		}
	}
	return findings, err
}

func (d *manifestDriver) Run(ctx context.Context, a Attempt) Result {
	if err := a.checkKnown(); err != nil {
		return Result{Failure: err, NotLaunched: true}
	}
	outcomes, err := d.applier.Apply(ctx, manifestRequest(a))
	result := Result{Failure: err}
	if err == nil {
		d.keeper.Note(a.Step.ID, outcomes)
	} else {
		limited, cancel := afterwards(ctx)
		defer cancel()
		d.showLastLines(ctx, a, d.applier.LastLines(limited, outcomes), &result)
	}
	for i := 0; a.Upgrade == nil && i < len(outcomes); i++ {
		o := outcomes[i]
		if o.Change != "" && o.Change != manifest.Unchanged {
			result.Changes = append(result.Changes, d.mask.Message(fmt.Sprintf("%s %s", o.Ref, o.Change)))
		}
		if !o.Due.IsZero() {
			result.Renewals = append(result.Renewals, Renewal{Object: d.mask.Message(o.Ref.String()), Due: o.Due})
		}
	}
	return result
}

func manifestRequest(a Attempt) manifest.Request {
	force, u := a.Step.Options.Force, a.Upgrade
	if u == nil {
		return manifest.Request{Release: a.Release, Step: a.Step, Facts: a.facts(), Force: force == steps.ForceAlways, Compare: true}
	}
	// The round makes a Job run again when a person, or a moved target, reopens its step.
	run := fmt.Sprintf("%s/%s/%d", u.ID, u.Step(a.Step.ID).OriginalID(), u.Step(a.Step.ID).Round)
	return manifest.Request{Release: a.Release, Step: a.Step, Facts: a.facts(), Force: a.ForceConflicts || force != "", Adopt: a.Adopt || a.Step.Options.Adopt, Run: run}
}

// forecast is the request for a step that other steps may yet precede.
func forecast(a Attempt) manifest.Request {
	request := manifestRequest(a)
	for _, step := range a.Release.Steps {
		if step.Kind == steps.Actions && step.ID.Compare(a.Step.ID) < 0 && !a.Upgrade.Step(step.ID).State.Settled() {
			parts, _ := a.Release.Parts(step, request.Facts) // Its own check reports its faults.
			for _, part := range parts {
				request.Earlier = append(request.Earlier, part.Action)
			}
		}
	}
	return request
}

func (d *manifestDriver) Preview(ctx context.Context, a Attempt) (string, error) {
	if err := d.connect(); err != nil {
		return "", err
	}
	ctx, cancel := withinPreviewTimeout(ctx, a)
	defer cancel()
	return d.applier.Diff(ctx, forecast(a))
}

// CleanUp prunes old versions.
func (d *manifestDriver) CleanUp(ctx context.Context, a Attempt, list []steps.Step) (changes []string, err error) {
	if d.applier == nil {
		return nil, nil
	}
	pruned, err := d.applier.Prune(ctx, a.Release, a.facts(), list)
	for _, name := range pruned {
		changes = append(changes, d.mask.Message(name)+" pruned")
	}
	return changes, d.mask.Error(err)
}

// Render shows a step's objects, without a cluster.
func (d *manifestDriver) Render(_ context.Context, release *steps.Release, step steps.Step, facts steps.Facts, showSecrets bool) ([]*unstructured.Unstructured, error) {
	return d.library.Render(release, step, facts, showSecrets)
}
