package apiserver_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// This file follows the pages of docs/tasks, and the instructions on other pages. The one about air gaps needs Tekton,
// and is in the e2e tests.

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

func TestThePageOnTrees(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t)
	s.Follow(harness.Block{Language: "console", Text: harness.BlockUnder(t, "docs/tree.md", "Start a tree", "console")})
	status := s.Status("--state-file", "state.json")
	harness.Equal(t, "the version", status.Applied, "v1.1.0")
	harness.Equal(t, "the migration", status.Step("migrate/10-change.sh").State, "done")
}

func TestThePageOnSettings(t *testing.T) {
	t.Parallel()
	s := server.Site(t).With("STEP_NAMESPACE=")
	s.Step(0, "init")
	s.Follow(s.Page("docs/settings.md", "amespace: shop", "amespace: "+s.Namespace)...)
	s.Step(0, "validate").Omits("arning")
	s.Write("upgrades/v1.0/apply/30-target.sh", "echo $TARGET >target")
	s.Step(0, "upgrade", "--to", "v1.0", "--install")
	harness.Equal(t, "the record's label", field(s, "configmap/step-shop", ".metadata.labels.team"), "platform")
	harness.Equal(t, "the variable", s.Read("target"), "v1.0\n")
}

// installWithKeptLog installs v1.1 so that the component has a record, an inventory and a kept log.
func installWithKeptLog(s *harness.Site, name string) {
	s.T.Helper()
	s.Write("upgrades/step.yaml", "name: "+name+"\nprune: true\nkeepLog: 5\nmanifestNamespace: "+s.Namespace+"\n")
	s.Write("upgrades/v1.1/apply/10-app.yaml", object("ConfigMap", "app", "", ""))
	s.Write("upgrades/v1.1/apply/90-flaky.sh", "echo the first attempt\n[ -e tried ] || { touch tried; exit 1; }")
	s.Step(1, "upgrade", "--to", "v1.1", "--install")
	s.Step(0, "upgrade")
	s.Kubectl("get", "configmap/step-"+name, "configmap/step-"+name+".inventory-0", "secret/step-"+name+"-log")
}

func TestThePageOnRetiringAComponent(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	installWithKeptLog(s, "addon")
	s.Shell(0, strings.ReplaceAll(harness.BlockUnder(t, "docs/components.md", "Retiring a component", "sh"), "kube-system", s.Namespace))
	harness.Equal(t, "what is left", s.Kubectl("get", "configmaps,secrets", "-o", "name"), "configmap/app\n")
	harness.Contains(t, s.Read("step-addon.yaml"), "history")
}

func TestThePageOnMovingARecord(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write("upgrades/v1.1/chart/templates/web.yaml", object("ConfigMap", "web", "", ""))
	s.Write("upgrades/v1.1/apply/20-chart.yaml", helmStep(""))
	installWithKeptLog(s, "shop")
	history := s.Step(0, "history", "-o", "json").Stdout

	s = s.With("STEP_NAMESPACE=")
	moved := *s
	moved.Namespace += "-moved"
	page := s.Page("docs/tasks/move-record.md", "kube-system", s.Namespace, " upgrades", " "+moved.Namespace)
	settings, revision := page[len(page)-2], page[len(page)-1]
	s.Follow(page[:len(page)-2]...)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+settings.Text)
	harness.Equal(t, "the history", s.Step(0, "history", "-o", "json").Stdout, history)
	harness.Equal(t, "the new namespace", moved.Kubectl("get", "configmaps,secrets", "-o", "name"),
		"configmap/step-shop\nconfigmap/step-shop.inventory-0\nsecret/step-shop-log\n")
	harness.Contains(t, moved.Kubectl("get", "secret/step-shop-log", "-o", "go-template={{.data.log | base64decode}}"), "the first attempt")

	// As after a restore, the object gets a new UID.
	s.Shell(0, "kubectl -n "+s.Namespace+" get configmap/app -o yaml --show-managed-fields | kubectl replace --force -f -")
	s.Follow(revision)
	s.Write("upgrades/v1.2/apply/10-next.yaml", object("ConfigMap", "next", "", ""))
	s.Step(0, "upgrade", "--to", "v1.2")
	harness.Equal(t, "the old namespace, after pruning", s.Kubectl("get", "configmaps,secrets", "-o", "name"), "configmap/next\n")
}

func TestThePageOnRotatingASecret(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Step(0, "init")
	// No controller would make the Deployment ready.
	page := s.Page("docs/tasks/rotate-secret.md", "namespace: shop", "namespace: "+s.Namespace, "apiVersion: v1\n", "# step: no-wait\napiVersion: v1\n")
	s.Follow(page[:len(page)-1]...)
	harness.Equal(t, "the first Secret", field(s, "deploy/web", "..secretRef.name"), "database-ver-1")
	s.Step(3, "sync", "--values", "secrets.yaml")
	s.Step(0, "plan", "--to", "v1.0", "--revision", "other", "--values", "secrets.yaml", "--diff").Omits("Zq81xw", "Hk47pv")

	s.Follow(page[len(page)-1])
	harness.Equal(t, "the Secret in use", field(s, "deploy/web", "..secretRef.name"), "database-ver-2")
	harness.Equal(t, "the Secrets", s.Kubectl("get", "secrets", "-o", "go-template={{range .items}}{{.data.password | base64decode}};{{end}}"), "new-Hk47pv;")
	s.Step(3, "plan", "--rollback", "--values", "secrets.yaml")
}

func TestThePageOnAStuckJob(t *testing.T) {
	s := manifests(t)
	s.Scripts("v1.1/migrate/10-backup.sh")
	const step = "upgrades/v1.1/migrate/20-convert.yaml"
	job := "# step: rollback keep\n" + truthJob("convert", "", "")
	s.Write(step, "# step: timeout 2s\n"+job)
	runner := s.Start("upgrade", "--to", "v1.1")
	awaitNewJob(s, "convert")
	setJobStatus(s, `{"active":1,"ready":1,"startTime":"2026-01-01T00:00:00Z"}`)
	runner.Exits(1)
	stuck := uid(s, "job/convert")
	s.Step(1, "upgrade")
	harness.Equal(t, "the Job after a resume", uid(s, "job/convert"), stuck)
	s.Step(3, "abort", "--restored", "--reason", "restored").Says("still at work")

	// No garbage collector would end a deletion in the foreground.
	page := s.Page("docs/tasks/stuck-job.md", "-n shop", "-n "+s.Namespace, "=foreground", "=background")
	s.Follow(page[:len(page)-1]...)
	s.Write(step, job)
	completeJobs(s)
	s.Follow(page[len(page)-1])
	harness.Equal(t, "the version", s.Status().Applied, "v1.1.0")
	harness.Equal(t, "whether the Job is a new one", uid(s, "job/convert") != stuck, true)
	s.Ran("migrate/10-backup.sh")
}
