package apiserver_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// This file follows the pages of docs/tasks. The one about air gaps needs Tekton, and is in the e2e tests.

func TestThePageOnAdopting(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.4.2}")
	s.Write("chart/templates/web.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {host: {{ .Values.host | default \"none\" }}}\n")
	s.Helm("helm3", "package", "chart", "-d", "charts")
	s.Helm("helm3", "install", "shop", "chart", "--set", "host=shop.example.com")
	s.Kubectl("create", "configmap", "settings", "--from-literal=level=debug", "--from-literal=old=yes")
	uid := field(s, "configmap/web", ".metadata.uid")

	page := s.Page("docs/tasks/adopt.md", "helm -n shop", filepath.Join(harness.HelmFolder(t), "helm3")+" -n "+s.Namespace, "-n shop", "-n "+s.Namespace, "namespace: shop", "namespace: "+s.Namespace)
	s.Follow(page[:len(page)-1]...)
	harness.Equal(t, "the settings", field(s, "configmap/settings", ".data"), `{"level":"info"}`)
	harness.Equal(t, "the chart's value", field(s, "configmap/web", ".data.host"), "shop.example.com")
	harness.Contains(t, s.Helm("helm3", "status", "shop"), "REVISION: 2")
	s.Follow(page[len(page)-1])
	harness.Equal(t, "Helm's releases", s.Helm("helm3", "list", "-q"), "")
	harness.Equal(t, "the chart's object", field(s, "configmap/web", ".metadata.uid"), uid)
}

func TestThePageOnValues(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Follow(s.Page("docs/tasks/values-for-each-cluster.md", "{name: web}", "{name: web, namespace: "+s.Namespace+"}")...)
	harness.Equal(t, "the data", field(s, "configmap/web", ".data"), `{"url":"https://shop.example.com/","workers":"2"}`)
	s.Step(0, "check", "--cluster-name", "prod")
	s.Step(3, "check", "--cluster-name", "staging")
}

func TestThePageOnSharedScripts(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t)
	s.Follow(s.Page("docs/tasks/shared-scripts.md")...)
	harness.Equal(t, "the version", s.Status("--state-file", "state.json").Applied, "v1.1.0")
}

func TestThePageOnMaintenance(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Kubectl("create", "configmap", "settings")
	s.Step(0, "baseline", "v1.0")
	follow := func(opens time.Duration, blocks func([]harness.Block) []harness.Block) {
		from := time.Now().UTC().Add(opens)
		s.Follow(blocks(s.Page("docs/tasks/maintenance-period.md", "namespace: shop", "namespace: "+s.Namespace,
			`days: [Sat], from: "22:00", to: "02:00", zone: Europe/Stockholm`, fmt.Sprintf("from: %q, to: %q", from.Format("15:04"), from.Add(4*time.Hour).Format("15:04"))))...)
	}
	follow(3*time.Hour, func(page []harness.Block) []harness.Block { return page[:len(page)-1] })
	s.Step(6, "upgrade")
	follow(-time.Hour, func(page []harness.Block) []harness.Block { return []harness.Block{page[0], page[len(page)-1]} })
	harness.Equal(t, "the maintenance page", field(s, "configmap/settings", ".data.maintenance"), "off")
}

func TestThePageOnCatchingUp(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Scripts("v1.3/migrate/3.sh", "v1.4/migrate/4.sh", "v1.5/migrate/5.sh")
	s.Step(0, "baseline", "v1.2")
	s.Follow(s.Page("docs/tasks/catch-up.md")...)
	s.Ran("migrate/3.sh", "migrate/4.sh", "migrate/5.sh")
}

func TestThePageForThoseOnCall(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Step(0, "baseline", "v1.2")
	gateway := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = os.WriteFile(s.Path("pushed"), body, 0o644)
	}))
	defer gateway.Close()
	s.Follow(s.Page("docs/on-call.md", "http://pushgateway:9091", gateway.URL)...)
	harness.Contains(t, s.Read("step.prom"), `version="v1.2.0"`)
	harness.Contains(t, s.Read("pushed"), `version="v1.2.0"`)
}

func TestThePageOnRollingBack(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	app := "{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: " + s.Namespace + "}, data: {release: %s}}"
	s.Write("upgrades/v1.0/apply/10-app.yaml", fmt.Sprintf(app, "old"))
	s.Write("upgrades/v1.1/apply/10-app.yaml", fmt.Sprintf(app, "new"))
	s.Write("upgrades/v1.1/migrate/10-backup.sh", "# step: every-upgrade\necho backup=before-$STEP_TO_VERSION >>$STEP_OUTPUT_FILE")
	s.Write("upgrades/v1.1/migrate/20-index.sh", "echo index >>data")
	s.Write("upgrades/v1.1/migrate/30-cents.sh", "# step: rollback _30-euros.sh\necho cents >>data")
	s.Write("upgrades/v1.1/migrate/_30-euros.sh", "echo euros >>data")
	s.Step(0, "upgrade", "--install", "--to", "v1.0")
	s.Step(0, "upgrade", "--to", "v1.1")
	page := s.Page("docs/tasks/roll-back.md")
	s.Follow(page[:len(page)-1]...)
	harness.Equal(t, "the release", field(s, "configmap/app", ".data.release"), "old")
	s.Follow(page[len(page)-1])
	harness.Equal(t, "the data", s.Read("data"), "index\ncents\neuros\ncents\n")
}
