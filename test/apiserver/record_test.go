// Package apiserver_test drives the real binary against a real kube-apiserver.
package apiserver_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

var server harness.Server

// shortTTL is for the tests that have to outwait a lock. A runner gives each write a third of it, which a slow machine must not miss.
const shortTTL = 15 * time.Second

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &server)) }

// site is a parallel test's workspace, with the cluster at v1.0.
func site(t *testing.T, scripts ...string) *harness.Site {
	t.Helper()
	t.Parallel()
	s := server.Site(t)
	s.Scripts(scripts...)
	s.Step(0, "baseline", "v1.0")
	return s
}

func field(s *harness.Site, object, path string) string {
	s.T.Helper()
	return s.Kubectl("get", object, "-o", "jsonpath={"+path+"}")
}

func resourceVersion(s *harness.Site) string {
	s.T.Helper()
	return field(s, "configmap/step-default", ".metadata.resourceVersion")
}

// as makes the site act as a user who has just these verbs on ConfigMaps.
func as(s *harness.Site, user string, verbs ...string) *harness.Site {
	if len(verbs) > 0 {
		server.Grant(s.T, s.Namespace, rbacv1.Subject{Kind: "User", Name: user}, verbs...)
	}
	config := server.Kubeconfig("test")
	config.AuthInfos["test"].Impersonate = user
	other := s.With()
	other.UseKubeconfig(config)
	return other
}

func TestResumeFromAnotherMachine(t *testing.T) {
	scripts := []string{"v1.1/migrate/10-a.sh", "v1.1/migrate/20-b.sh", "v1.1/apply/10-app.sh"}
	s := site(t, scripts...)
	s.Kubectl("label", "configmap/step-default", "team=platform")
	s.Write("fail-20-b.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the plain keys", s.Kubectl("get", "configmap/step-default", "-o", "jsonpath={.data.version} {.data.phase} {.data.target}"), "v1.0.0 partial v1.1.0")

	other := s.Elsewhere()
	offer := other.Step(0, "status").Says("stopped at migrate/20-b.sh", "exit 7").Offer()
	other.Scripts(scripts...)
	as(other, "pipeline", "get", "list", "create", "update").Shell(0, offer)
	other.Ran("migrate/20-b.sh", "apply/10-app.sh")
	harness.Equal(t, "version", field(s, "configmap/step-default", ".data.version"), "v1.1.0")
	harness.Equal(t, "another's label", field(s, "configmap/step-default", ".metadata.labels.team"), "platform")

	before := resourceVersion(s)
	s.Step(0, "upgrade", "--to", "v1.1").Says("Nothing to do")
	harness.Equal(t, "resourceVersion", resourceVersion(s), before)
}

func TestRefusalsOfferCommandsThatWork(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setUp, refused, then string }{
		"prepare without apply": {"step prepare --to v1.1", "prepare --to v1.2", "v1.1.0"},
		"skipped minor":         {"true", "prepare --to v1.2", "v1.2.0"},
		"downgrade":             {"step upgrade --to v1.1", "upgrade --to v1.0", "v1.0.0"},
		"apply before migrate":  {"step prepare --to v1.1", "apply", "v1.0.0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := site(t, "v1.0/apply/10-a.sh", "v1.1/apply/10-a.sh", "v1.2/apply/10-a.sh")
			s.Script("v1.1/migrate/10-m.sh", "# step: rollback keep")
			s.Shell(0, c.setUp)
			before, trace := resourceVersion(s), s.Read("trace")
			offer := s.Step(3, strings.Fields(c.refused)...).Says("Refused: ", "Nothing was run.").Offer()
			harness.Equal(t, "resourceVersion", resourceVersion(s), before)
			harness.Equal(t, "trace", s.Read("trace"), trace)
			s.With("STEP_NAMESPACE=").Shell(0, offer) // It has to carry -n itself.
			harness.Equal(t, "applied", s.Status().Applied, c.then)
		})
	}
}

func TestGuardsFailClosed(t *testing.T) {
	t.Parallel()
	overwrite := func(patch string) func(*harness.Site) *harness.Site {
		return func(s *harness.Site) *harness.Site {
			s.Kubectl("patch", "configmap/step-default", "-p", patch)
			return s
		}
	}
	via := func(s *harness.Site, config *api.Config) *harness.Site {
		other := s.With()
		other.UseKubeconfig(config)
		return other
	}
	for name, c := range map[string]struct {
		breakIt    func(*harness.Site) *harness.Site
		says, kind string
	}{
		"unreachable": {func(s *harness.Site) *harness.Site {
			relay, config := server.Relay(s.T, 0)
			relay.Set(harness.Drop)
			return via(s, config)
		}, "cannot read ConfigMap", "unavailable"},
		"a proxy's 404": {func(s *harness.Site) *harness.Site {
			proxy := httptest.NewServer(http.NotFoundHandler())
			s.T.Cleanup(proxy.Close)
			config := server.Kubeconfig("test")
			config.Clusters["test"] = &api.Cluster{Server: proxy.URL}
			return via(s, config)
		}, "cannot read ConfigMap", "unavailable"},
		"no kubeconfig": {func(s *harness.Site) *harness.Site { return s.With("KUBECONFIG=" + s.Path("typo")) }, "no cluster is configured", "cluster"},
		"no rights":     {func(s *harness.Site) *harness.Site { return as(s, "nobody") }, "get, list, create and update", "denied"},
		"read only":     {func(s *harness.Site) *harness.Site { return as(s, "viewer", "get", "list") }, "forbidden", "denied"},
		"corrupt":       {overwrite(`{"data":{"record":"{\"format\":1,"}}`), "corrupt", "corrupt"},
		"emptied":       {overwrite(`{"data":{"record":null}}`), "corrupt", "corrupt"},
		"newer":         {overwrite(`{"data":{"record":"{\"format\":2,\"applied\":7}"}}`), "use a newer step", "too-new"},
	} {
		t.Run(name, func(t *testing.T) {
			s := site(t, "v1.1/prepare/10-p.sh", "v1.1/apply/10-a.sh")
			broken := c.breakIt(s)
			before := resourceVersion(s)
			broken.Step(5, "upgrade", "--to", "v1.1", "--install", "-o", "json").Says(c.says, `"kind": "`+c.kind+`"`)
			s.Ran()
			if name == "newer" {
				s.Step(5, "baseline", "v1.0", "--replace", "--reason", "try")
			}
			harness.Equal(t, "resourceVersion", resourceVersion(s), before)
			if c.says == "corrupt" {
				s.Step(5, "status")
				s.Step(5, "baseline", "v1.0")
				s.Step(0, "baseline", "v1.0", "--replace", "--reason", "someone edited it")
				s.Step(0, "upgrade", "--to", "v1.1")
			}
		})
	}
}

func TestScriptsReachTheRecordsCluster(t *testing.T) {
	s := site(t)
	s.Script("v1.1/apply/10-a.sh", `kubectl -n "$STEP_NAMESPACE" get configmap step-default -o 'jsonpath={.data.phase}' >phase; echo "$KUBECONFIG" >path`)
	config := server.Kubeconfig("right")
	config.CurrentContext = "another"
	s.UseKubeconfig(config)
	// A pipe can be read once.
	s.Shell(0, `step upgrade --to v1.1 --context right --kubeconfig <(cat "$KUBECONFIG")`)
	harness.Equal(t, "the phase that the script saw", s.Read("phase"), "partial")
	if _, err := os.Stat(strings.TrimSpace(s.Read("path"))); !os.IsNotExist(err) {
		t.Fatalf("the scripts' kubeconfig was left behind: %v", err)
	}
}

func TestNoRecordPointsToOthers(t *testing.T) {
	s := site(t, "v1.1/apply/10-a.sh")
	s.Step(3, "upgrade", "--to", "v1.1", "--name", "typo").Says("step baseline VERSION", "--install", "use --name default")
}

func TestKeptLinesGoToASecret(t *testing.T) {
	s := site(t)
	s.Write("upgrades/step.yaml", "keepLog: 1\n")
	s.Write("upgrades/v1.1/apply/10-a.sh", "echo first; echo token=hunter2; exit 3\n")
	s.Step(1, "upgrade", "--to", "v1.1")
	s.Shell(0, `kubectl -n "$STEP_NAMESPACE" get configmap -o yaml; step status; step history`).Omits("hunter2")
	s.Elsewhere().Step(0, "status", "--log").Says("| token=hunter2").Omits("first")
}

func TestStatusAwayFromTheTreeShowsTheOnlyRecord(t *testing.T) {
	s := site(t, "v1.1/migrate/10-a.sh")
	s.Write("upgrades/step.yaml", "name: shop\n")
	s.Step(0, "baseline", "v1.0")
	s.Kubectl("delete", "configmap", "step-default")
	s.Write("fail-10-a.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1")
	away := s.With()
	away.Dir = t.TempDir()
	away.Step(0, "status").Says("shop", "migrate/10-a.sh", "--name shop")
	away.Step(0, "status", "--name", "default").Says("a record for shop")

	s.Step(0, "baseline", "v2.0", "--name", "mail")
	away.Step(0, "status").Says("use --name shop", "use --name mail")
}
