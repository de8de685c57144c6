package helm

import (
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/kube/fake"
	anyrelease "helm.sh/helm/v4/pkg/release"
	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	helmdriver "helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file has Helm's library make the next revision, without storing it.

// revision is a rendered one, with its objects.
type revision struct {
	*release.Release
	objects []*object.Object
	// pre and post are the events of its hooks.
	pre, post release.HookEvent
}

func newRevision(r *release.Release, installs bool) *revision {
	if installs {
		return &revision{Release: r, pre: release.HookPreInstall, post: release.HookPostInstall}
	}
	return &revision{Release: r, pre: release.HookPreUpgrade, post: release.HookPostUpgrade}
}

// nextRevision makes the revision that follows the history. For the same work it takes over the last one's manifest and hooks:
// a second rendering would have other passwords and certificates, and its lookups would see a cluster that is half upgraded.
func (a *attempt) nextRevision(ctx context.Context, c *content) (*revision, error) {
	earlier := a.attemptAt(a.work(c.digest))
	if earlier == nil {
		return a.render(ctx, c)
	}
	stage := stageOf(earlier)
	next := newRevision(successorOf(earlier), stage == release.HookPreInstall || stage == release.HookPostInstall)
	var err error
	next.objects, err = a.objectsOf(next.Release)
	return next, err
}

// successorOf is a copy of a revision, under the next number.
func successorOf(r *release.Release) *release.Release {
	next := new(*r)
	next.Version++
	next.Info = new(*r.Info)
	next.Info.LastDeployed = time.Now()
	next.Labels = maps.Clone(r.Labels)
	next.Labels[revisionLabel] = strconv.Itoa(next.Version)
	next.Hooks = nil
	for _, h := range r.Hooks {
		next.Hooks = append(next.Hooks, new(*h))
	}
	return next
}

func (a *attempt) render(ctx context.Context, c *content) (*revision, error) {
	capabilities, err := a.capabilities(ctx, c)
	if err != nil {
		return nil, err
	}
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.KubeClient = &fake.PrintingKubeClient{Out: io.Discard}
	config.Releases = storage.Init(helmdriver.NewMemory())
	config.Capabilities = capabilities
	if a.cluster != nil {
		config.RESTClientGetter = readOnly(ctx, a.cluster.Config)
	}
	before := a.history
	made, err := kube.Abandonable(ctx, func() (anyrelease.Releaser, error) { return dryRun(ctx, config, a.release(), c, before) })
	if err != nil {
		return nil, renderError{err}
	}
	next := newRevision(made.(*release.Release), a.neverInstalled())
	if last := a.last(); last != nil {
		next.Version = last.Version + 1
	}
	if next.objects, err = a.objectsOf(next.Release); err != nil {
		return nil, renderError{err}
	}
	for _, event := range []release.HookEvent{next.pre, next.post} {
		if _, err := a.hooksOf(next.Release, event); err != nil {
			return nil, renderError{err}
		}
	}
	return next, nil
}

// dryRun has Helm's own install or upgrade make a revision.
func dryRun(ctx context.Context, config *action.Configuration, name types.NamespacedName, c *content, before history) (anyrelease.Releaser, error) {
	chart, err := c.load()
	if err != nil {
		return nil, err
	}
	if before.neverInstalled() {
		install := action.NewInstall(config)
		install.ReleaseName = name.Name
		install.Namespace = name.Namespace
		install.DryRunStrategy = action.DryRunServer
		install.SkipCRDs = true
		return install.RunWithContext(ctx, chart, c.values())
	}
	// Of the last revision, the next one takes only these.
	last := before.last()
	err = config.Releases.Create(&release.Release{
		Name:        name.Name,
		Namespace:   name.Namespace,
		Version:     last.Version,
		ApplyMethod: last.ApplyMethod,
		Info:        &release.Info{Status: status.StatusDeployed, FirstDeployed: last.Info.FirstDeployed},
	})
	if err != nil {
		return nil, err
	}
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace = name.Namespace
	upgrade.DryRunStrategy = action.DryRunServer
	upgrade.ResetValues = true
	return upgrade.RunWithContext(ctx, name.Name, chart, c.values())
}

// renderError has Helm's own words.
type renderError struct{ cause error }

func (e renderError) Error() string {
	return "the chart cannot be rendered: " + strings.TrimSpace(e.cause.Error())
}
func (e renderError) Unwrap() error { return e.cause }

// capabilities are the cluster's, with the kinds that the release brings up to this step, which the cluster may not list yet.
func (a *attempt) capabilities(ctx context.Context, c *content) (*common.Capabilities, error) {
	all := common.DefaultCapabilities.Copy()
	all.APIVersions = slices.Clone(all.APIVersions)
	if a.cluster != nil {
		server, err := a.cluster.ServerVersion(ctx)
		if err != nil {
			return nil, err
		}
		kinds, err := a.cluster.Kinds(ctx)
		if err != nil {
			return nil, err
		}
		all.KubeVersion = common.KubeVersion{Version: server.GitVersion, Major: server.Major, Minor: server.Minor}
		all.APIVersions = kinds.APIVersions()
	}
	earlier := slices.DeleteFunc(slices.Clone(a.step.Release.Steps), func(s steps.Step) bool { return s.ID.Compare(a.step.Step.ID) >= 0 })
	for _, crd := range slices.AppendSeq(slices.Clone(c.crds), iter.Seq[*object.Object](a.Objects.Of(earlier))) {
		for _, kind := range crd.Serves() {
			all.APIVersions = append(all.APIVersions, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return all, nil
}

// lookups is the connection of a chart's lookup function, which needs nothing else of a getter.
type lookups struct {
	action.RESTClientGetter
	config *rest.Config
}

func (l lookups) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(l.config), nil }

func readOnly(ctx context.Context, config *rest.Config) lookups {
	bound := rest.CopyConfig(config)
	bound.Transport = cluster.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodGet {
			return nil, errors.New("rendering a chart may only read")
		}
		return config.Transport.RoundTrip(r.WithContext(ctx))
	})
	return lookups{config: bound}
}
