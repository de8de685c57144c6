package driver

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kind/helm"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// helmDriver installs, upgrades and removes Helm releases.
type helmDriver struct {
	actionDriver
	made *helm.Runner
}

// runner keeps the charts that it has fetched. With connected unset, it knows no cluster.
func (d *helmDriver) runner(connected bool) *helm.Runner {
	if d.made == nil {
		d.made = &helm.Runner{Notices: kube.NewNotices(d.Progress, d.mask), Library: d.library, Record: d.Record.String(), RecordNamespace: d.Record.Namespace}
		if d.StateFile != "" {
			host, _ := os.Hostname()
			d.made.Record = fmt.Sprint(host, ":", steps.RealPath(d.StateFile), ":", d.Settings.Name)
		}
		for _, entry := range d.Environ {
			if value, found := strings.CutPrefix(entry, "HELM_DRIVER="); found {
				d.made.Driver = value
			}
		}
		d.made.RelayWarnings()
	}
	if d.made.Applier = nil; connected {
		d.made.Applier = d.applier
	}
	return d.made
}

// request is that for a step that has been checked, given its one part.
func (d *helmDriver) request(a Attempt, part steps.Part, facts steps.Facts) helm.Request {
	request := helm.Request{Request: manifest.Request{Release: a.Release, Step: a.Step}, Scope: a.Release.Scope(a.Step, facts), Afterwards: d.whileHeld}
	if request.HelmRelease, _ = part.Action.(*steps.HelmRelease); a.Upgrade != nil {
		request.Request, request.Upgrade = forecast(a), a.Upgrade.ID
	}
	return request
}

// whileHeld is [afterwards], but has ended at once if the lock is lost.
func (d *helmDriver) whileHeld(ctx context.Context) (context.Context, context.CancelFunc) {
	limited, cancel := afterwards(ctx)
	if !d.lease.Load().MayWrite() {
		cancel()
	}
	return limited, cancel
}

func (d *helmDriver) Run(ctx context.Context, a Attempt) (result Result) {
	parts, err := d.parts(a)
	if err = cmp.Or(a.checkKnown(), err); err != nil {
		return Result{Failure: err, NotLaunched: true}
	}
	left, err := d.runner(true).Run(ctx, d.request(a, parts[0], a.facts()))
	if result.Helm, result.Failure = left.Revision, err; err != nil {
		d.showLastLines(ctx, a, left.Last, &result)
	}
	return result
}

func (d *helmDriver) Preflight(ctx context.Context, list []Attempt) (findings []Finding, err error) {
	if err := d.connect(); err != nil {
		return nil, err
	}
	for _, a := range list {
		parts, _ := d.parts(a) // It has been checked.
		if len(parts) != 1 || parts[0].Unknown != nil {
			continue
		}
		limited, cancel := withinPreviewTimeout(ctx, a)
		found, failure := d.runner(d.Cluster != nil && a.Upgrade != nil).
			Preflight(limited, d.request(a, parts[0], a.facts()), parts[0].Line, helm.Outlook{AfterPrepare: a.FollowsPrepare, AfterChange: a.FollowsChange})
		cancel()
		for _, f := range found {
			findings = append(findings, Finding(f))
		}
		err = cmp.Or(err, failure)
	}
	return findings, err
}

func (d *helmDriver) Preview(ctx context.Context, a Attempt) (string, error) {
	parts, err := d.parts(a)
	if err = cmp.Or(err, d.connect()); err != nil {
		return "", err
	}
	if unknown := parts[0].Unknown; unknown != nil {
		return fmt.Sprintf("cannot be checked yet: %s is not known until its step runs\n", unknown.Text), nil
	}
	ctx, cancel := withinPreviewTimeout(ctx, a)
	defer cancel()
	return d.runner(true).Preview(ctx, d.request(a, parts[0], a.facts()))
}

// Render shows the objects of a step's chart, without a cluster.
func (d *helmDriver) Render(ctx context.Context, release *steps.Release, step steps.Step, facts steps.Facts, showSecrets bool) ([]*unstructured.Unstructured, error) {
	parts, err := release.Parts(step, facts)
	if err != nil {
		return nil, err
	}
	runner := d.runner(false)
	if unknown := parts[0].Unknown; unknown != nil {
		runner.Warnf("%s is left out, as %s is not known; --set, --from and --cluster-name give what only a run knows", step.ID, unknown.Text)
		return nil, nil
	}
	objects, err := runner.Render(ctx, d.request(Attempt{Release: release, Step: step}, parts[0], facts), showSecrets)
	if err != nil && ctx.Err() == nil {
		err = &steps.Problem{Path: step.Path, Line: parts[0].Line, Text: err.Error()}
	}
	return objects, err
}
