package apiserver_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/test/harness"
)

func events(s *harness.Site) string {
	return s.Kubectl("get", "events", "--field-selector", "involvedObject.name=step-default", "-o", `jsonpath={range .items[*]}{.type} {.reason}, {end}`)
}

func TestAFailureShowsInEventsAndInALabel(t *testing.T) {
	s := site(t, "v1.1/migrate/10-a.sh")
	s.Write("fail-10-a.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the Events", events(s), "Normal Baseline, Normal Opened, Normal Prepared, Warning Failed, ")
	harness.Contains(t, s.Kubectl("describe", "configmap", "step-default"), "failed v1.1.0 by ", " as admin: migrate/10-a.sh, exit 7")
	harness.Equal(t, "what is partial", s.Kubectl("get", "configmaps", "-l", "step.upgrade/phase=partial", "-o", "name"), "configmap/step-default\n")

	// Without the right, and with a server that never answers for Events, a run goes as it does otherwise.
	said := as(s, "carol", "get", "list", "create", "update").Step(1, "upgrade", "-o", "json").Omits(`"warnings"`)
	harness.Equal(t, "notes on Events", strings.Count(said.Stderr, "may not create them"), 1)
	s.Step(0, "history").Says(" as carol ")
	s.Step(0, "history", "-o", "json").Says(`"account": "carol"`)
	s.Remove("fail-10-a.sh")
	silent := s.With()
	server.Intercept(silent, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/events") {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}
		return r.Context().Err() != nil
	})
	silent.Step(0, "upgrade")
	harness.Equal(t, "the Events", events(s), "Normal Baseline, Normal Opened, Normal Prepared, Warning Failed, ")
	harness.Equal(t, "the label", field(s, "configmap/step-default", `.metadata.labels.step\.upgrade/phase`), "current")
}

// fleet gives a site the contexts east and west, whose records are in namespaces of those names with a prefix.
func fleet(t *testing.T) *harness.Site {
	t.Parallel()
	s := server.Site(t).With("STEP_NAMESPACE=")
	config := server.Kubeconfig("east")
	config.Contexts["west"] = config.Contexts["east"]
	s.UseKubeconfig(config)
	s.Write("upgrades/step.yaml", "namespace: "+s.Namespace+"-${STEP_CONTEXT}\nclusterName: ${STEP_CONTEXT}\nenv: {WHERE: \"${STEP_CONTEXT}\"}\n")
	s.Script("v1.1/migrate/10-a.sh", `echo "on $WHERE"`)
	for _, name := range []string{"east", "west"} {
		s.Kubectl("create", "namespace", s.Namespace+"-"+name)
		s.Step(0, "baseline", "v1.0", "--context", name)
	}
	return s
}

func TestABlankEntryOfAFleetIsNotTheCurrentContext(t *testing.T) {
	s := fleet(t)
	inFleet := s.With(tekton.VarNeedContext + "=true")
	for _, blank := range []string{"", " \n"} {
		inFleet.With("STEP_CONTEXT="+blank).Step(2, "upgrade", "--to", "v1.1").Says("blank entry")
		inFleet.With("STEP_CONTEXT="+blank).Step(2, "undo", "--owed").Says("blank entry")
	}
	s.With(tekton.VarNeedContext+"=sure").Step(2, "upgrade", "--to", "v1.1").Says(`need-context is "sure"`)
	s.Ran()
	inFleet.With("STEP_CONTEXT=west").Step(0, "upgrade", "--to", "v1.1").Says("on west")
}

func TestCheckingAFleet(t *testing.T) {
	s := fleet(t)
	s.Step(0, "check", "--all-contexts").Says("The check passed for 2 records.")
	s.Step(3, "check", "--all-contexts", "--to", "v1.1").Says("the check failed for east, west", "v1.1.0 is not the applied version")

	// A fleet's pod has its context in a variable, and whoever pastes its offer has not.
	s.Write("fail-10-a.sh", "")
	offer := s.With("STEP_CONTEXT=west").Step(1, "upgrade", "--to", "v1.1").Offer()
	s.Shell(1, offer).Says("on west", "exit 7")
	table := s.Step(3, "check", "--all", "--all-contexts").Says("the check failed for west.").Stdout
	if !regexp.MustCompile(`AGE +DETAIL\neast +default +current +v1.0.0 +- +\d+[sm]\nwest +default +partial +v1.0.0 +v1.1.0 +\d+[sm] +stopped at migrate/10-a.sh`).MatchString(table) {
		t.Fatal(table)
	}
	s.Step(0, "check", "--all-contexts", "--stuck-for", "1h")
	s.Step(0, "check", "--context", "west", "--stuck-for", "1h", "--to", "v1.1")
	s.Step(3, "check", "--context", "west", "--stuck-for", "1h", "--to", "v2.0").Says("v2.0.0 is neither the applied version nor")
	s.Step(3, "check", "--context", "east", "--all", "--name", "shop").Says("the check failed for shop")
	s.Step(0, "check", "--context", "west", "--stuck-for", "1h").Says("has not been stopped for 1h")
	harness.Eventually(t, "the upgrade to count as stuck", func() bool { return s.Start("check", "--context", "west", "--stuck-for", "2s").Wait().Code == 3 })
	s.Step(3, "check", "--all-contexts", "--stuck-for", "2s", "-o", "json").Says(`"problem": "the upgrade to v1.1.0 has been stopped for`)

	s.Write("hold-10-a.sh", "")
	s.Remove("fail-10-a.sh")
	s.Ran("migrate/10-a.sh", "migrate/10-a.sh")
	running := s.Start("upgrade", "--context", "west")
	s.AwaitStep("migrate/10-a.sh")
	s.Step(0, "check", "--all-contexts", "--stuck-for", "0s")
	s.Step(0, "status", "--context", "west").Says(" as admin, ")
	s.Remove("hold-10-a.sh")
	running.Exits(0)

	relay, config := server.Relay(t, 0)
	relay.Set(harness.Drop)
	whole := server.Kubeconfig("east")
	whole.Clusters["gone"], whole.Contexts["gone"] = config.Clusters["relay"], &api.Context{Cluster: "gone", AuthInfo: "east"}
	s.UseKubeconfig(whole)
	s.Step(5, "check", "--all-contexts").Says("gone could not be read")
	s.Step(0, "status", "--all-contexts", "-o", "prometheus").Says(`step_record_readable{context="gone",record_namespace="` + s.Namespace + `-gone",component="default"} 0`)

	s.Step(3, "check", "--all", "-n", s.Namespace).Says("there is no record in namespace " + s.Namespace)
	s.Step(0, "status", "--all", "-n", s.Namespace).Says("No records were found in namespace "+s.Namespace+".", "Note: found a record for ")
	harness.Equal(t, "the JSON", s.Step(0, "status", "--all", "-n", s.Namespace, "-o", "json").Stdout, "[]\n")
}

func TestAWaitForTheWindowIsNotStuck(t *testing.T) {
	s := site(t, "v1.1/migrate/10-a.sh")
	opens := time.Now().UTC().Add(3 * time.Hour)
	s.Write("upgrades/step.yaml", fmt.Sprintf("window: {from: %q, to: %q}", opens.Format("15:04"), opens.Add(time.Hour).Format("15:04")))
	s.With("STEP_TEKTON_RESULT_HELD=held").Step(6, "upgrade", "--to", "v1.1")
	harness.Contains(t, s.Read("held"), "window: the upgrade to v1.1.0 is held until its window opens")
	s.Step(0, "check", "--stuck-for", "0s")
	s.Step(3, "check")
	s.Step(0, "status", "-o", "prometheus").Says(`held="window"} 1`).Omits("stopped_timestamp")
}

func TestOnlyTheRunThatWasHeldSaysSo(t *testing.T) {
	t.Parallel()
	for hold, file := range map[string][2]string{
		"approval":   {"upgrades/v1.1/migrate/05-ask.sh", "# step: approve it"},
		"components": {"upgrades/v1.1/release.yaml", "requires: {database: v2.0}"},
	} {
		t.Run(hold, func(t *testing.T) {
			s := site(t, "v1.1/migrate/10-a.sh")
			s.Write(file[0], file[1])
			s = s.With("STEP_TEKTON_NAMESPACE=ci", "STEP_TEKTON_RESULT_HELD=held")
			held := func(env ...string) string {
				s.With(env...).Step(0, "status")
				word, _, _ := strings.Cut(s.Read("held"), ":")
				return word
			}
			s.With("STEP_TEKTON_PIPELINE_RUN=first").Step(6, "upgrade", "--to", "v1.1")
			s.With("STEP_TEKTON_PIPELINE_RUN=second").Step(2, "upgrade", "--to", "nonsense")
			harness.Equal(t, "the held run's result", held("STEP_TEKTON_PIPELINE_RUN=first", "STEP_TEKTON_MEMBER_OF=finally"), hold)
			harness.Equal(t, "the failed run's result", held("STEP_TEKTON_PIPELINE_RUN=second", "STEP_TEKTON_MEMBER_OF=finally"), "")
			harness.Equal(t, "a plain status", held(), hold)
		})
	}
}

func TestTheExampleRulesFireOnRealMetrics(t *testing.T) {
	s := fleet(t)
	promtool, err := exec.Command(filepath.Join(harness.Root(), "hack", "promtool")).Output()
	harness.Must(t, err)
	s = s.With("PROMTOOL=" + strings.TrimSpace(string(promtool)))
	s.Write(`upgrades/v1.1/migrate/05-a "quoted\" name.sh`, `[ "$WHERE" = east ]`)
	s.Script("v1.1/migrate/10-a.sh", "# step: approve it")
	s.Step(6, "upgrade", "--to", "v1.1", "--context", "east")
	s.Step(1, "upgrade", "--to", "v1.1", "--context", "west")
	s.Step(2, "history", "-o", "prometheus")
	metrics := s.Step(0, "status", "--all", "--all-contexts", "-o", "prometheus").Stdout
	s.Write("metrics", metrics)
	s.Shell(0, `"$PROMTOOL" check metrics <metrics`)

	// A rule's test begins at the time 0, so the timestamps are moved there.
	var series strings.Builder
	for _, m := range regexp.MustCompile(`(?m)^(step_\S*\{.*\}) (\d+)$`).FindAllStringSubmatch(metrics, -1) {
		if strings.Contains(m[1], "_timestamp_seconds") {
			m[2] = "0"
		}
		fmt.Fprintf(&series, "  - {series: %q, values: %s+0x400}\n", m[1], m[2])
	}
	s.Copy("examples/on-call")
	s.Write("test.yaml", fmt.Sprintf(`rule_files: [alerts.yaml]
tests:
- interval: 1m
  input_series:
%s
  alert_rule_test:
  - {eval_time: 29m, alertname: UpgradeStuck}
  - {eval_time: 29m, alertname: UpgradeMetricsStale}
  - {eval_time: 31m, alertname: UpgradeHeld}
  - {eval_time: 31m, alertname: UpgradeRecordUnreadable}
  - eval_time: 31m
    alertname: UpgradeStuck
    exp_alerts:
    - exp_labels: {severity: page, context: west, record_namespace: %[2]s-west, component: default}
      exp_annotations: {summary: The upgrade of default on west has stopped. Begin with step status.}
  - eval_time: 5h
    alertname: UpgradeHeld
    exp_alerts:
    - exp_labels: {severity: ticket, context: east, record_namespace: %[2]s-east, component: default}
      exp_annotations: {summary: The upgrade of default on east waits for an approval or another component.}
`, series.String(), s.Namespace))
	s.Shell(0, `"$PROMTOOL" test rules test.yaml`).Says("SUCCESS")
}

func TestTheLastStatusOfARunNeedsNoGit(t *testing.T) {
	t.Parallel()
	s := server.Site(t).With("STEP_NAMESPACE=")
	s.Write("tree/step.yaml", "name: shop\nnamespace: "+s.Namespace)
	s.Scripts("v1.0/apply/10-a.sh")
	pod := s.With("STEP_TEKTON_NAMESPACE="+s.Namespace, "STEP_TEKTON_PIPELINE_RUN=run-1", "STEP_TEKTON_ASKED_BY=dana")
	pod.Step(0, "upgrade", "--to", "v1.0", "--install", "--settings", "tree/step.yaml")
	s.Step(0, "history", "--settings", "tree/step.yaml").Says("/run-1 as admin, asked for by dana")

	last := pod.Elsewhere().With("STEP_GIT_URL="+s.Path("no-such-repository"), "STEP_TEKTON_CLONE_FAILED="+s.Path("clone-failed"), "STEP_TEKTON_COMMAND=status", "STEP_SETTINGS=tree/step.yaml")
	last.Step(1, "clone")
	last.With("STEP_TEKTON_MEMBER_OF=finally", "STEP_TEKTON_COMMAND=undo").Step(1, "clone")
	last.With("STEP_TEKTON_MEMBER_OF=finally").Step(0, "clone").Says("going on without the tree")
	last.Step(0, "status").Says("shop: v1.0.0 is applied")
	last.Write("upgrades/step.yaml", "name: [left by an earlier run")
	last.With("STEP_DIR=.").Step(0, "status").Says("shop: v1.0.0 is applied")
	last.With("STEP_NAME=shop", "STEP_NAMESPACE="+s.Namespace, "STEP_TEKTON_PIPELINE_RUN=run-2").Step(0, "status").Says("shop: v1.0.0 is applied")
	last.With("STEP_TEKTON_PIPELINE_RUN=run-2").Step(0, "status").Says("no record names this run")
}
