package apiserver_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestVerifyFindsWhatSyncRepairs(t *testing.T) {
	t.Parallel()
	for _, method := range []string{", serverSide: true", ", serverSide: false"} {
		t.Run(method, func(t *testing.T) {
			s := shop(manifests(t))
			writeHooks(s, shopChart)
			runs := completeJobs(s)
			s.Write(shopStep, helmStep(method))
			s.Write("upgrades/v1.1/apply/50-extra.yaml", labelled("extra", "")+labelled("demo", ""))
			s.Write("upgrades/v1.1/apply/60-ours.yaml", action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {greeting: ours, added: too}}")+
				action("Delete", "objects: [{kind: cm, name: demo}, {kind: cm, name: new}]"))
			s.Step(0, "upgrade", "--to", "v1.1")
			hooks := runs.String()
			s.Step(0, "sync").Says("Nothing changed")
			before := resourceVersion(s)
			s.Step(0, "verify").Omits("WRN")

			s.Kubectl("delete", "cm/app", "cm/extra")
			var result struct {
				Findings []struct{ Step, Object, Problem string }
			}
			found := s.Step(1, "verify", "-o", "json")
			harness.Must(t, json.Unmarshal([]byte(found.Stdout), &result))
			harness.Equal(t, "the findings", fmt.Sprint(result.Findings),
				fmt.Sprintf("[{%s ConfigMap %s/app is gone} {apply/50-extra.yaml ConfigMap %[2]s/extra is gone}]", strings.TrimPrefix(shopStep, "upgrades/v1.1/"), s.Namespace))
			harness.Equal(t, "the record", resourceVersion(s), before)

			s.Shell(0, found.Offer()).Says("Made 2 changes")
			s.Step(0, "sync").Says("Nothing changed")
			s.Step(0, "verify")
			harness.Equal(t, "what the Patch has set", field(s, "cm/app", ".data.greeting}{.data.added"), "ourstoo")
			harness.Equal(t, "the ConfigMaps", versions(s), "app extra")
			harness.Equal(t, "the history", revisions(s, "helm4"), "deployed")
			harness.Equal(t, "the hooks that ran", runs.String(), hooks)
		})
	}
}

func TestVerifyChecksReadiness(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-web.yaml", strings.TrimPrefix(deployment("web", "c"), "# step: no-wait\n"))
	upgrade := s.Start("upgrade", "--to", "v1.1")
	upgrade.AwaitLog("waiting for Deployment")
	turnReady(s, "web")
	upgrade.Exits(0)
	s.Step(0, "verify")
	s.Kubectl("patch", "deploy/web", "--subresource", "status", "--type", "merge", "-p", `{"status":{"readyReplicas":0,"availableReplicas":0}}`)
	s.Step(1, "verify").Says("/web is not ready")
	patient := s.Start("verify", "--wait", "10m")
	patient.AwaitLog("waiting for Deployment")
	turnReady(s, "web")
	patient.Exits(0)
}

func TestVerifyWithOnlyTheRightToRead(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-app.yaml", sized("large"))
	s.Step(0, "upgrade", "--to", "v1.1")
	reader := as(s, "auditor", "get", "list")
	reader.Step(0, "verify").Omits("WRN")
	s.Kubectl("patch", "cm/app", "-p", `{"data":{"size":"small"}}`)
	reader.Step(1, "verify").Says(`was changed by "kubectl-patch"`)

	// What it may not read is not taken to be right.
	s.Write("upgrades/v1.1/apply/10-app.yaml", object("Secret", "db", "", ""))
	s.Step(0, "upgrade", "--to", "v1.1.1")
	reader.Step(1, "verify").Says("could not be compared in full", "forbidden")
}

func TestAChartsTestsAndAJobAreVerifications(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"prune: true\n")
	s.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write("upgrades/v1.1/chart/templates/test.yaml", truthJob("test", "helm.sh/hook: test", ""))
	s.Write("upgrades/v1.1/apply/10-shop.yaml", helmStep(", test: true"))
	s.Write("upgrades/v1.1/apply/05-smoke.yaml", "# step: verify\n"+truthJob("smoke", "", ""))
	s.Scripts("v1.1/apply/20-later.sh")
	end := func(p *harness.Process, test string) *harness.Process {
		endNextJob(s, "smoke", "Complete")
		endNextJob(s, "test", test)
		return p
	}
	end(s.Start("upgrade", "--to", "v1.1"), "Failed").Exits(1).Says("Failed: apply/10-shop.yaml:test", "a test hook did not succeed")
	s.Ran("apply/20-later.sh")
	harness.Equal(t, "the phase", s.Status().Phase, "partial")
	end(s.Start("upgrade"), "Complete").Exits(0)
	s.Ran()
	harness.Contains(t, s.Helm("helm4", "status", "shop"), "REVISION: 1", "TEST SUITE:     test", "Succeeded")
	end(s.Start("verify"), "Failed").Exits(1).Says("apply/10-shop.yaml:test")
	harness.Contains(t, s.Helm("helm4", "status", "shop"), "Succeeded")
}
