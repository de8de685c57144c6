// Package helm makes ordinary Helm releases in a way that survives a kill after any write.
//
// Helm's library loads, fetches and renders charts, and stores revisions. Its own install and upgrade are
// used only as dry runs: they go on writing after they are cancelled, pass over writes that fail, and
// delete a hook's Job while it runs. So this package sends every write itself, in Helm's order.
package helm

import (
	"context"
	"fmt"

	"helm.sh/helm/v4/pkg/cli"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
)

// Runner runs one component's Helm steps.
type Runner struct {
	*kube.Notices
	Library *manifest.Library
	// Applier is nil without a cluster.
	Applier *manifest.Applier
	// Record says where the component's record is. RecordNamespace is empty with a state file.
	Record, RecordNamespace string
	// Driver is the variable HELM_DRIVER.
	Driver string

	settings *cli.EnvSettings
	fetched  map[address][]byte
}

// Request is one Helm step of an upgrade.
type Request struct {
	// Request has the step, its options, and the stamp of this upgrade's run of it.
	manifest.Request
	*steps.HelmRelease
	Scope   values.Scope
	Upgrade checkpoint.UpgradeID
	// Afterwards makes a context for the last requests about an attempt that has stopped.
	Afterwards func(context.Context) (context.Context, context.CancelFunc)
}

// Result is what an attempt has left behind, whether or not it succeeded.
type Result struct {
	Revision checkpoint.HelmRevision // zero if it made none
	Last     []kube.LastLines
}

// attempt is one go at a request.
type attempt struct {
	*Runner
	Request
	Result
	history
}

// name is how the log calls the release.
func (a *attempt) name() kube.Ref {
	return kube.Ref{Kind: "Helm release", Namespace: a.Namespace, Name: a.HelmRelease.Release}
}

// Run installs, upgrades or removes a release, going on from wherever an earlier attempt stopped.
func (r *Runner) Run(ctx context.Context, request Request) (Result, error) {
	a := &attempt{Runner: r, Request: request}
	ctx = r.About(ctx, a.name(), false)
	err := a.readHistory(ctx)
	if err == nil {
		err = a.checkNotBusy()
	}
	if err == nil && request.Uninstall {
		err = a.uninstall(ctx)
	} else if err == nil {
		err = a.deploy(ctx)
	}
	if err != nil {
		err = r.Mask.Error(fmt.Errorf("%s: %w", a.name(), err))
	}
	return a.Result, err
}
