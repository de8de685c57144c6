// Package helm is the driver of Helm steps. It makes ordinary Helm releases in a way that survives a kill after any write.
//
// Helm's library loads, fetches and renders charts, and stores revisions. Its own install and upgrade are
// used only as dry runs: they go on writing after they are cancelled, pass over writes that fail, and
// delete a hook's Job while it runs. So this package sends every write itself, in Helm's order.
package helm

import (
	"context"
	"fmt"
	"os"
	"strings"

	"helm.sh/helm/v4/pkg/cli"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kind/helm/renderer"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/steps"
)

const cachedRevisions = 16

// Driver implements [driver.Driver].
type Driver struct {
	*driver.Env
	// runner is the same for two runs only if they need the same lock.
	runner string
	// storage is the variable HELM_DRIVER.
	storage string

	settings *cli.EnvSettings
	fetched  map[address]fetchedChart
	renderer renderer.Renderer
	// parsed has the objects of the latest manifests, and decoded the latest revisions by the versions of their Secrets.
	// Preflight and the run both need them, and they are slow to read if they have large CRDs.
	parsed, decoded *lru.Cache
	// firstSteps has, for each Helm release, the path of the first step that was checked for it.
	firstSteps map[types.NamespacedName]string
}

// New makes the driver.
func New(env *driver.Env) *Driver {
	record := env.Record.String()
	if env.StateFile != "" {
		host, _ := os.Hostname() // Without it, the path alone has to do.
		record = fmt.Sprint(host, ":", steps.RealPath(env.StateFile), ":", env.Settings.Name)
	}
	d := &Driver{
		Env:        env,
		runner:     shortHash(record),
		fetched:    map[address]fetchedChart{},
		renderer:   renderer.Renderer{Warnings: warnings{env.Notices}},
		parsed:     lru.New(cachedRevisions),
		decoded:    lru.New(cachedRevisions),
		firstSteps: map[types.NamespacedName]string{},
	}
	for _, entry := range env.Environ {
		if value, found := strings.CutPrefix(entry, "HELM_DRIVER="); found {
			d.storage = value
		}
	}
	return d
}

// Beside is a driver for other work on the same charts. It fetches none again.
func (d *Driver) Beside(env *driver.Env) *Driver {
	other := New(env)
	other.fetched = d.fetched
	return other
}

// Close ends the process that renders charts.
func (d *Driver) Close() { d.renderer.Close() }

// attempt is one go at a Helm step.
type attempt struct {
	*Driver
	step driver.Attempt
	spec *steps.HelmRelease
	line int
	// cluster is nil where a step is only checked or rendered without one.
	cluster *kube.Session

	hookGuard *remove.Guard // nil until a hook is to be deleted

	history
	made checkpoint.HelmRevision // zero until it has made one
	// ranJobs is set once it has run a hook's Job after the chart's objects.
	ranJobs job.Use
}

// begin reads a step. Its error is a [driver.UnknownError] if that has a placeholder whose value is not known yet.
func (d *Driver) begin(step driver.Attempt) (*attempt, error) {
	d.relayWarnings()
	parts, err := d.Parts(step)
	if err != nil {
		return nil, err
	}
	if parts[0].Unknown != nil {
		return nil, driver.UnknownError{Placeholder: parts[0].Unknown}
	}
	a := &attempt{Driver: d, step: step, spec: parts[0].Action.(*steps.HelmRelease), line: parts[0].Line}
	if step.Checkpoints() != nil && d.Session != nil {
		a.cluster = d.Session
	}
	return a, nil
}

// byName is an attempt at a Helm release that exists, for work that needs no chart. It has read the history.
func (d *Driver) byName(ctx context.Context, step driver.Attempt, name types.NamespacedName) (*attempt, error) {
	d.relayWarnings()
	a := &attempt{Driver: d, step: step, spec: &steps.HelmRelease{Release: name.Name, Namespace: name.Namespace}, cluster: d.Session}
	return a, a.readHistory(d.About(ctx, a.name(), true))
}

// name is how the log calls the release.
func (a *attempt) name() kube.Ref {
	return kube.Ref{Kind: "Helm release", Namespace: a.spec.Namespace, Name: a.spec.Release}
}

func (a *attempt) say(verb change.Verb, format string, args ...any) {
	a.Changed(change.Change{Object: a.name(), Verb: verb, Reason: fmt.Sprintf(format, args...)})
}

// Check implements [driver.Driver].
func (d *Driver) Check(release *steps.Release, list []steps.Step) error {
	return d.CheckParts(release, list)
}

// Run installs, upgrades or removes a release, going on from wherever an earlier attempt stopped. In a sync, it repairs the objects.
func (d *Driver) Run(ctx context.Context, step driver.Attempt) driver.Result {
	if step.Upgrade == nil {
		return d.repair(ctx, step)
	}
	a, err := d.begin(step)
	if err != nil {
		return driver.Result{Failure: err, NotLaunched: true}
	}
	err = a.run(d.About(ctx, a.name(), false))
	if err != nil {
		err = fmt.Errorf("%s: %w", a.name(), err)
	}
	return driver.Result{Failure: err, Helm: a.made, Chart: d.fetched[a.address()].digest, RanJobs: a.ranJobs}
}

func (a *attempt) run(ctx context.Context) error {
	if err := a.readHistory(ctx); err != nil {
		return err
	}
	if err := a.checkNotBusy(); err != nil {
		return err
	}
	if a.spec.Uninstall {
		return a.uninstall(ctx)
	}
	return a.deploy(ctx)
}
