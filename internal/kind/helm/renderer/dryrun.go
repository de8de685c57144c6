package renderer

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube/fake"
	anyrelease "helm.sh/helm/v4/pkg/release"
	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	helmdriver "helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/client-go/rest"
)

// dryRun has Helm's own install or upgrade make a revision.
func dryRun(request Request, lookups http.RoundTripper) (*release.Release, error) {
	files := make([]*archive.BufferedFile, len(request.Files))
	for i, f := range request.Files {
		files[i] = &archive.BufferedFile{Name: f.Name, ModTime: f.ModTime, Data: f.Data}
	}
	loaded, err := loader.LoadFiles(files)
	if err != nil {
		return nil, err
	}
	var values map[string]any
	if err := json.Unmarshal(request.Values, &values); err != nil {
		return nil, err
	}
	run := upgrade
	if request.Follows == nil || request.Follows.Version == 0 {
		run = install
	}
	made, err := run(configuration(request, lookups), request, loaded, values)
	if err != nil {
		return nil, err
	}
	return made.(*release.Release), nil
}

func configuration(request Request, lookups http.RoundTripper) *action.Configuration {
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	config.KubeClient = &fake.PrintingKubeClient{Out: io.Discard}
	config.Releases = storage.Init(helmdriver.NewMemory())
	config.Capabilities = common.DefaultCapabilities.Copy()
	config.Capabilities.KubeVersion = request.KubeVersion
	config.Capabilities.APIVersions = request.APIVersions
	if request.Lookups {
		config.RESTClientGetter = connection{transport: lookups}
	}
	return config
}

func install(config *action.Configuration, request Request, c *chart.Chart, values map[string]any) (anyrelease.Releaser, error) {
	run := action.NewInstall(config)
	run.ReleaseName = request.Name
	run.Namespace = request.Namespace
	run.DryRunStrategy = action.DryRunServer
	run.SkipCRDs = true
	run.SkipSchemaValidation = request.SkipSchemas
	run.ServerSideApply = !request.ClientSide
	run.IsUpgrade = request.Follows != nil
	return run.Run(c, values)
}

func upgrade(config *action.Configuration, request Request, c *chart.Chart, values map[string]any) (anyrelease.Releaser, error) {
	err := config.Releases.Create(&release.Release{
		Name:        request.Name,
		Namespace:   request.Namespace,
		Version:     request.Follows.Version,
		ApplyMethod: request.Follows.ApplyMethod,
		Info:        &release.Info{Status: status.StatusDeployed, FirstDeployed: request.Follows.FirstDeployed},
	})
	if err != nil {
		return nil, err
	}
	run := action.NewUpgrade(config)
	run.Namespace = request.Namespace
	run.DryRunStrategy = action.DryRunServer
	run.ResetValues = true
	run.SkipSchemaValidation = request.SkipSchemas
	if request.ClientSide {
		run.ServerSideApply = "false"
	}
	return run.Run(request.Name, c, values)
}

// connection is that of a chart's lookup function, which needs nothing else of a getter.
type connection struct {
	action.RESTClientGetter
	transport http.RoundTripper
}

func (c connection) ToRESTConfig() (*rest.Config, error) {
	return &rest.Config{Host: "http://cluster.invalid", Transport: c.transport, QPS: -1}, nil
}
