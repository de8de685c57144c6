package helm

import (
	"context"
	"errors"

	"io"
	"log"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/kube/fake"
	anyrelease "helm.sh/helm/v4/pkg/release"
	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/steps"
)

// This file has Helm's library make the next revision, without storing it.

// revision is a rendered one, with its objects.
type revision struct {
	*release.Release
	objects []*manifest.Object
	// pre and post are the events of its hooks.
	pre, post release.HookEvent
}

// nextRevision makes the revision that follows the history. For the same work it takes over the last one's manifest and hooks:
// a second rendering would have other passwords and certificates, and its lookups would see a cluster that is half upgraded.
func (a *attempt) nextRevision(ctx context.Context, c *content) (*revision, error) {
	earlier := a.earlierAttempt(c)
	if earlier == nil {
		return a.render(ctx, c)
	}
	next := &revision{Release: new(*earlier), pre: release.HookPreUpgrade, post: release.HookPostUpgrade}
	if stage := stageOf(earlier); stage == release.HookPreInstall || stage == release.HookPostInstall {
		next.pre, next.post = release.HookPreInstall, release.HookPostInstall
	}
	next.Version, next.Info, next.Labels, next.Hooks = earlier.Version+1, new(*earlier.Info), maps.Clone(earlier.Labels), nil
	next.Labels[revisionLabel], next.Info.LastDeployed = strconv.Itoa(next.Version), time.Now()
	for _, h := range earlier.Hooks {
		next.Hooks = append(next.Hooks, new(*h))
	}
	var err error
	next.objects, err = a.objectsOf(next.Release)
	return next, err
}

func (a *attempt) render(ctx context.Context, c *content) (*revision, error) {
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.KubeClient, config.Releases = &fake.PrintingKubeClient{Out: io.Discard}, storage.Init(driver.NewMemory())
	var err error
	if config.Capabilities, err = a.capabilities(ctx, c); err != nil {
		return nil, err
	}
	if a.Applier != nil {
		config.RESTClientGetter = readOnly(ctx, a.Applier.Config)
	}
	next, installs := &revision{pre: release.HookPreUpgrade, post: release.HookPostUpgrade}, a.neverInstalled()
	if installs {
		next.pre, next.post = release.HookPreInstall, release.HookPostInstall
	}
	name, namespace, last := a.HelmRelease.Release, a.Namespace, a.last()
	made, err := kube.Abandonable(ctx, func() (anyrelease.Releaser, error) {
		chart, err := c.load()
		switch {
		case err != nil:
			return nil, err
		case installs:
			install := action.NewInstall(config)
			install.ReleaseName, install.Namespace, install.DryRunStrategy, install.SkipCRDs = name, namespace, action.DryRunServer, true
			return install.RunWithContext(ctx, chart, c.values())
		}
		// Of the last revision, the next one takes only these.
		if err := config.Releases.Create(&release.Release{
			Name: name, Namespace: namespace, Version: last.Version, ApplyMethod: last.ApplyMethod,
			Info: &release.Info{Status: status.StatusDeployed, FirstDeployed: last.Info.FirstDeployed},
		}); err != nil {
			return nil, err
		}
		upgrade := action.NewUpgrade(config)
		upgrade.Namespace, upgrade.DryRunStrategy, upgrade.ResetValues = namespace, action.DryRunServer, true
		return upgrade.RunWithContext(ctx, name, chart, c.values())
	})
	if err != nil {
		return nil, renderError{err}
	}
	if next.Release, _ = made.(*release.Release); last != nil {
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

// renderError has Helm's own words.
type renderError struct{ cause error }

func (e renderError) Error() string {
	return "the chart cannot be rendered: " + strings.TrimSpace(e.cause.Error())
}
func (e renderError) Unwrap() error { return e.cause }

var sourceComment = regexp.MustCompile(`^(?:---\n)?# Source: (.*)`)

// objectsOf reads a revision's manifest, and marks the objects as its release's. With an error, it still returns those that have a name.
func (a *attempt) objectsOf(r *release.Release) ([]*manifest.Object, error) {
	documents := releaseutil.SplitManifests(r.Manifest)
	keys := releaseutil.BySplitManifestsOrder(slices.Collect(maps.Keys(documents)))
	sort.Sort(keys)
	sources := make([]steps.Source, len(keys))
	for i, key := range keys {
		sources[i] = steps.Source{Path: "the manifest", Text: []byte(documents[key] + "\n"), Built: true}
		if m := sourceComment.FindStringSubmatch(documents[key]); m != nil {
			sources[i].Path = m[1]
		}
	}
	objects, err := a.Library.ParseChart(sources, r.Namespace, renderedFor(r))
	for _, o := range objects {
		// Where these are no maps, err says so.
		_ = unstructured.SetNestedField(o.Object, "Helm", "metadata", "labels", managedByLabel)
		_ = unstructured.SetNestedField(o.Object, r.Name, "metadata", "annotations", nameAnnotation)
		_ = unstructured.SetNestedField(o.Object, r.Namespace, "metadata", "annotations", namespaceAnnotation)
	}
	return objects, err
}

// capabilities are the cluster's, with the kinds that the release brings up to this step, which the cluster may not list yet.
func (a *attempt) capabilities(ctx context.Context, c *content) (*common.Capabilities, error) {
	all := common.DefaultCapabilities.Copy()
	if a.Applier != nil {
		server := a.Applier.Discovery
		_, err := kube.Read(ctx, func(ctx context.Context) (*common.Capabilities, error) {
			found, err := kube.Abandonable(ctx, func() (found common.Capabilities, err error) {
				v, err := server.ServerVersion()
				if err == nil {
					found.KubeVersion = common.KubeVersion{Version: v.GitVersion, Major: v.Major, Minor: v.Minor}
					found.APIVersions, err = action.GetVersionSet(server)
				}
				return found, err
			})
			all.KubeVersion, all.APIVersions = found.KubeVersion, found.APIVersions
			return all, err
		})
		if err != nil {
			return nil, err
		}
	}
	all.APIVersions = slices.Clone(all.APIVersions)
	for _, crd := range slices.Concat(c.crds, a.Library.CRDsBefore(a.Request.Request.Release, a.Step.ID)) {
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

// RelayWarnings takes over the process's standard logger, which only Helm's library writes to.
func (r *Runner) RelayWarnings() {
	log.SetFlags(0)
	log.SetOutput(warnings{r.Notices})
}

type warnings struct{ *kube.Notices }

// quotedValue is how the library ends a warning with the value that it is about.
var quotedValue = regexp.MustCompile(`(?s)[ .]*(Ignoring non-table value)? \(.*`)

func (w warnings) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.HasPrefix(text, "INFO ") {
		for _, level := range []string{"warning: ", "Warning: ", "WARN ", "ERROR "} {
			text = strings.TrimPrefix(text, level)
		}
		w.Warnf("Helm warns: %s", quotedValue.ReplaceAllString(text, ""))
	}
	return len(line), nil
}
