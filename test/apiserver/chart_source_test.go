package apiserver_test

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/step-upgrade/step/test/harness"
)

const chartPassword = "chart-hunter2"

// withPassword serves on loopback, to those who know the password.
func withPassword(t *testing.T, next http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == chartPassword {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// packaged is a site whose chart is in charts/ as two archives, and whose first step is a migration.
func packaged(t *testing.T) *harness.Site {
	s := shop(manifests(t))
	s.Scripts("v1.1/migrate/10-first.sh")
	s.Helm("helm4", "package", "old", shopChart, "--destination", "charts")
	return s
}

func TestAChartFromAnArchive(t *testing.T) {
	s := packaged(t)
	s.Write(shopStep, action("Helm", "release: shop, chart: ../../../charts/shop-1.0.0.tgz, version: 2.0.0"))
	s.Step(3, "upgrade", "--to", "v1.1").Says("the chart has the version 1.0.0, not 2.0.0")
	s.Write(shopStep, action("Helm", "release: shop, chart: ../../../charts/shop-2.0.0.tgz"))
	s.Step(0, "upgrade", "--to", "v1.1")
	isAt(s, 2)
}

func TestAChartFromARepository(t *testing.T) {
	s := packaged(t)
	url := withPassword(t, http.FileServer(http.Dir(s.Path("charts"))))
	s.Helm("helm3", "repo", "index", "charts")
	from := func(fields string) { s.Write(shopStep, action("Helm", "release: shop, repo: '"+url+"', "+fields)) }
	from("chart: shop, version: 1.0.0")
	s.Step(0, "validate")
	s.Step(3, "upgrade", "--to", "v1.1").Says("10-shop.yaml:2: the chart cannot be fetched", "401 Unauthorized", "helm repo add")
	s.Helm("helm3", "repo", "add", "theirs", url+"/", "--username", "ci", "--password", chartPassword)
	from("chart: shop, version: 3.0.0")
	s.Step(3, "upgrade", "--to", "v1.1").Says("no chart version found for shop-3.0.0")
	from("chart: shopp, version: 1.0.0")
	s.Step(3, "upgrade", "--to", "v1.1").Says("has no chart shopp")
	s.Ran()
	from("chart: shop, version: 1.0.0")
	s.Step(0, "render").Says("kind: Note")
	s.Step(0, "upgrade", "--to", "v1.1").Omits(chartPassword)
	isAt(s, 1)
}

func TestAChartFromARegistry(t *testing.T) {
	s := packaged(t)
	host := strings.TrimPrefix(withPassword(t, registry.New(registry.Logger(log.New(io.Discard, "", 0)))), "http://")
	login := func(s *harness.Site) {
		s.Helm("helm4", "registry", "login", host, "--plain-http", "--username", "ci", "--password", chartPassword)
	}
	publisher := s.With("HOME=" + t.TempDir())
	login(publisher)
	publisher.Helm("helm4", "push", "charts/shop-2.0.0.tgz", "oci://"+host+"/charts", "--plain-http")
	from := func(fields string) {
		s.Write(shopStep, action("Helm", "release: shop, chart: 'oci://"+host+"/charts/shop', "+fields))
	}
	from("version: 2.0.0")
	s.Step(3, "upgrade", "--to", "v1.1").Says("add plainHTTP: true")
	from("version: 2.0.0, plainHTTP: true")
	s.Step(3, "upgrade", "--to", "v1.1").Says("the chart cannot be fetched", "helm registry login")
	s.Ran()
	login(s)
	s.Step(0, "upgrade", "--to", "v1.1").Omits(chartPassword)
	isAt(s, 2)
}

func TestABadChartStopsTheRunBeforeItsFirstStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ file, text, says string }{
		"a missing dependency": {"Chart.yaml", "{apiVersion: v2, name: shop, version: 2.0.0, dependencies: [{name: db, version: 1.0.0}]}",
			"missing in charts/ directory: db; run: helm dependency build upgrades/v1.1/chart"},
		"a required value":   {"templates/bad.yaml", `{{ required "set a host" .Values.host }}`, "execution error at (shop/templates/bad.yaml:1:3): set a host"},
		"its schema":         {"values.schema.json", `{"properties": {"greeting": {"type": "integer"}}}`, "values don't meet the specifications of the schema(s) in the following chart(s): shop: - at"},
		"another Kubernetes": {"Chart.yaml", "{apiVersion: v2, name: shop, version: 2.0.0, kubeVersion: <1.20.0}", "chart requires kubeVersion: <1.20.0"},
		"a removed kind":     {"templates/bad.yaml", "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}}", "use policy/v1"},
		"a broken CRD":       {"crds/bad.yaml", "a: [", "shop/crds/bad.yaml:1"},
		"no chart":           {"Chart.yaml", "", "the chart cannot be loaded"},
	} {
		t.Run(name, func(t *testing.T) {
			s := shop(manifests(t))
			s.Scripts("v1.1/migrate/10-first.sh")
			s.Write(shopChart+"/"+c.file, c.text)
			s.Step(3, "upgrade", "--to", "v1.1").Says(c.says)
			s.Ran()
		})
	}
}

func TestPrepareMayFetchAChartsDependencies(t *testing.T) {
	s := shop(manifests(t))
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	s.Write(shopChart+"/Chart.yaml", "{apiVersion: v2, name: shop, version: 2.0.0, dependencies: [{name: db, version: 1.0.0}]}")
	s.Scripts("v1.1/prepare/10-build.sh", "v1.1/migrate/10-first.sh")
	s.Step(0, "validate").Says("prepare has to see to that")
	s.Step(3, "upgrade", "--to", "v1.1").Says("helm dependency build")
	s.Ran("prepare/10-build.sh")
	s.Write("upgrades/v1.1/prepare/10-build.sh", "mkdir -p "+shopChart+"/charts/db; echo '{apiVersion: v2, name: db, version: 1.0.0}' >"+shopChart+"/charts/db/Chart.yaml")
	s.Step(0, "upgrade")
	isAt(s, 2)
}

func TestAnEditedChartIsDriftOnceItsStepIsDone(t *testing.T) {
	s := shop(manifests(t))
	s.Write("upgrades/v1.1/shop [prod].yaml", "greeting: one")
	s.Write(shopStep, helmStep(", valuesFiles: '../shop [prod].yaml'"))
	s.Scripts("v1.1/apply/20-check.sh")
	s.Write("fail-20-check.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1")
	for i, file := range []string{shopChart + "/templates/all.yaml", "upgrades/v1.1/shop [prod].yaml"} {
		s.Write(file, s.Read(file)+"\n# edited")
		s.Step(3, "upgrade").Says("changed", "apply/10-shop.yaml")
		s.Step(0, "resolve", "apply/10-shop.yaml", "--redo", "--reason", "edited")
		s.Step(1, "upgrade").Says([]string{"revision 2 is deployed", "revision 3 is deployed"}[i])
	}
}

// fromURL has the step fetch the chart's second version from a server of the test's.
func fromURL(s *harness.Site, options string, server *httptest.Server) {
	s.T.Cleanup(server.Close)
	s.Write(shopStep, options+action("Helm", "release: shop, version: 2.0.0, chart: '"+server.URL+"/shop-2.0.0.tgz'"))
}

func TestFetchingIsTriedAgainAfterAPassingError(t *testing.T) {
	s := packaged(t)
	var requests, status atomic.Int64
	files := http.FileServer(http.Dir(s.Path("charts")))
	fromURL(s, "", httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(int(status.Load()))
			return
		}
		files.ServeHTTP(w, r)
	})))
	status.Store(http.StatusNotFound)
	s.Step(3, "upgrade", "--to", "v1.1").Says("404 Not Found").Omits("trying again")
	status.Store(http.StatusServiceUnavailable)
	requests.Store(0)
	s.Step(0, "upgrade", "--to", "v1.1").Says("503 Service Unavailable; trying again")
	harness.Equal(t, "the requests", requests.Load(), 2)
	isAt(s, 2)
}

func TestAChartFromAServerWithAPrivateCA(t *testing.T) {
	if runtime.GOOS == "darwin" {
		t.Skip("macOS takes certificates only from its keychain")
	}
	s := packaged(t)
	private := httptest.NewUnstartedServer(http.FileServer(http.Dir(s.Path("charts"))))
	private.Config.ErrorLog = log.New(io.Discard, "", 0)
	private.StartTLS()
	fromURL(s, "", private)
	s.Step(3, "upgrade", "--to", "v1.1").Says("unknown authority", "set SSL_CERT_FILE").Omits("trying again")
	s.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw})))
	s.With("SSL_CERT_FILE="+s.Path("ca.pem")).Step(0, "upgrade", "--to", "v1.1")
	isAt(s, 2)
}

func TestAnApprovalIsOfTheChartThatWasFetched(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"with preflight": "", "without": "# step: no-preflight\n"} {
		t.Run(name, func(t *testing.T) {
			s := packaged(t)
			fromURL(s, "# step: approve the diff\n"+options, httptest.NewServer(http.FileServer(http.Dir(s.Path("charts")))))
			publish := func() { s.Helm("helm4", "package", shopChart, "--destination", "charts") }
			s.Step(6, "upgrade", "--to", "v1.1")
			s.Step(0, "approve", "--reason", "read")
			s.Write(shopChart+"/values.yaml", "greeting: unread\n")
			publish()
			s.Step(6, "upgrade").Says("has been published again", "is void")
			harness.Equal(t, "ConfigMaps", versions(s), "")

			s.Step(0, "approve", "--reason", "read again")
			harness.Must(t, os.Chtimes(s.Path(shopChart+"/values.yaml"), time.Time{}, time.Unix(1e9, 0)))
			publish()
			s.Step(0, "upgrade").Omits("WRN")
			harness.Equal(t, "the greeting", field(s, "cm/app", ".data.greeting"), "unread")
		})
	}
}
