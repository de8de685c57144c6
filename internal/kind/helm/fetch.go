package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/getter"
	"helm.sh/helm/v4/pkg/registry"
	"helm.sh/helm/v4/pkg/repo/v1"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file fetches remote charts, with the credentials that the Helm program keeps.

// address names one version of a remote chart.
type address struct {
	chart, repo, version string
	plainHTTP            bool
	// packed, if set, has a copy that takes the place of the download.
	packed *steps.Packed
}

func (at address) String() string {
	return strings.TrimSpace(fmt.Sprintf("the chart %s %s %s", at.chart, at.version, at.repo))
}

func (d *Driver) helmSettings() *cli.EnvSettings {
	if d.settings == nil {
		d.settings = cli.New()
	}
	return d.settings
}

func (a *attempt) address() address {
	return address{a.spec.Chart, a.spec.Repo, a.spec.Version, a.spec.PlainHTTP, a.packed()}
}

// fetchedChart is an archive, with the digest of its files. Packing the same files again does not change that.
type fetchedChart struct {
	archive []byte
	digest  steps.Digest
}

// FetchChart returns the digest of a step's remote chart. It is empty if the step has none, or is not known yet.
func (d *Driver) FetchChart(ctx context.Context, step driver.Attempt) (steps.Digest, error) {
	a, err := d.begin(step)
	if errors.As(err, new(driver.UnknownError)) {
		return "", nil
	}
	if err != nil || a.spec.Uninstall || !a.spec.Remote() {
		return "", err
	}
	chart, err := a.fetch(ctx)
	return chart.digest, err
}

// fetch asks once for a command, so what runs is what was checked.
func (a *attempt) fetch(ctx context.Context) (fetchedChart, error) {
	at := a.address()
	if chart, known := a.fetched[at]; known {
		return chart, nil
	}
	archive, err := a.archiveAt(ctx, at)
	if err != nil {
		return fetchedChart{}, err
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return fetchedChart{}, fmt.Errorf("the chart cannot be loaded: %w", err)
	}
	a.fetched[at] = fetchedChart{archive: archive, digest: steps.Digest(digestOf(loaded, nil))}
	return a.fetched[at], nil
}

func (d *Driver) archiveAt(ctx context.Context, at address) ([]byte, error) {
	if at.packed != nil {
		return at.packed.Fetch(at.String())
	}
	archive, err := d.downloadPatiently(ctx, at)
	if err != nil {
		return nil, fmt.Errorf("the chart cannot be fetched: %w", at.withRemedy(err, d.helmSettings()))
	}
	return archive, nil
}

const (
	fetchTries      = 5
	firstFetchPause = 500 * time.Millisecond
)

func (d *Driver) downloadPatiently(ctx context.Context, at address) ([]byte, error) {
	settings := d.helmSettings()
	pause := firstFetchPause
	for tries := 1; ; tries++ {
		archive, err := kube.Abandonable(ctx, func() ([]byte, error) { return at.download(settings) })
		if err == nil || ctx.Err() != nil || tries == fetchTries || !mayPass(err) {
			return archive, err
		}
		d.Warnf("the chart %s cannot be fetched: %v; trying again in %s", at.chart, err, pause)
		if clock.Sleep(ctx, pause) != nil {
			return nil, err
		}
		pause *= 2
	}
}

func (at address) download(settings *cli.EnvSettings) ([]byte, error) {
	location := at.chart
	entry, err := knownRepository(settings, cmp.Or(at.repo, at.chart))
	if err == nil && at.repo != "" {
		location, err = at.lookUp(entry)
	}
	switch {
	case err != nil:
		return nil, err
	case registry.IsOCI(location):
		return at.pull(settings, location)
	}
	web, err := getter.Getters().ByScheme("https")
	if err != nil {
		return nil, err
	}
	archive, err := web.Get(location,
		getter.WithURL(entry.URL),
		getter.WithBasicAuth(entry.Username, entry.Password),
		getter.WithPassCredentialsAll(entry.PassCredentialsAll),
		getter.WithTLSClientConfig(entry.CertFile, entry.KeyFile, entry.CAFile),
		getter.WithInsecureSkipVerifyTLS(entry.InsecureSkipTLSVerify),
		getter.WithAcceptHeader("application/gzip,application/octet-stream"),
	)
	if err != nil {
		return nil, err
	}
	return archive.Bytes(), nil
}

// knownRepository is what helm repo add has stored for a URL, or else an entry with just that URL.
func knownRepository(settings *cli.EnvSettings, url string) (*repo.Entry, error) {
	found := &repo.Entry{}
	file, err := repo.LoadFile(settings.RepositoryConfig)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return &repo.Entry{URL: url}, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s cannot be read; check it with: helm repo list", settings.RepositoryConfig) // The parser may quote a password.
	}
	for _, entry := range file.Repositories {
		if entry != nil && strings.HasPrefix(url+"/", strings.TrimRight(entry.URL, "/")+"/") && len(entry.URL) > len(found.URL) {
			found = entry
		}
	}
	found.URL = url
	return found, nil
}

// lookUp finds the chart in its repository's index, which it reads afresh.
// repo.FindChartInRepoURL would need a writable home folder for its cache, which a pod may lack.
func (at address) lookUp(entry *repo.Entry) (string, error) {
	entry.Name = "step"
	repository, err := repo.NewChartRepository(entry, getter.Getters())
	if err != nil {
		return "", err
	}
	if repository.CachePath, err = os.MkdirTemp("", "step-index-"); err != nil {
		return "", err
	}
	defer os.RemoveAll(repository.CachePath)
	path, err := repository.DownloadIndexFile()
	if err != nil {
		return "", err
	}
	index, err := repo.LoadIndexFile(path)
	if err != nil {
		return "", err
	}
	chart, err := index.Get(at.chart, at.version)
	switch {
	case errors.Is(err, repo.ErrNoChartName):
		return "", fmt.Errorf("%s has no chart %s", at.repo, at.chart)
	case err != nil:
		return "", err
	case len(chart.URLs) == 0:
		return "", fmt.Errorf("the index of %s has no URL for it", at.repo)
	}
	return repo.ResolveReferenceURL(at.repo, chart.URLs[0])
}

func (at address) pull(settings *cli.EnvSettings, location string) ([]byte, error) {
	options := []registry.ClientOption{registry.ClientOptCredentialsFile(settings.RegistryConfig), registry.ClientOptEnableCache(true)}
	if at.plainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	if name := location[strings.LastIndex(location, "/"):]; !strings.ContainsAny(name, ":@") {
		location += ":" + at.version
	}
	pulled, err := client.Pull(location)
	if err != nil && strings.Contains(err.Error(), "HTTP response to HTTPS client") {
		return nil, fmt.Errorf("%w; for a registry without TLS, add plainHTTP: true", err)
	} else if err != nil {
		return nil, err
	}
	return pulled.Chart.Data, nil
}
