//go:build e2e

package e2e_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestTheServiceStartsOnlyOnceALateJobHasEnded(t *testing.T) {
	p := maintenance(t)
	p.Remove("upgrades/v1.1/migrate/20-schema.sh")
	// The Job notes how many replicas it sees as it ends.
	p.Write("upgrades/v1.1/migrate/20-job.yaml", "# step: timeout 1s\napiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\nspec:\n  backoffLimit: 0\n  template:\n   spec: "+
		podSpec(image(), "Never", "while kubectl get configmap hold; do sleep 1; done; "+
			"kubectl create configmap ran-beside-`kubectl get deployment web -o jsonpath={.spec.replicas}`", noTree)+"\n")
	p.set("hold")

	// A first run leaves the Job at work. So however slowly its pod starts, the next step's timeout meets it running.
	const step = "upgrades/v1.1/migrate/20-job.yaml"
	brief := p.Read(step)
	p.Write(step, strings.Replace(brief, "timeout 1s", "timeout 10m", 1))
	first := p.Start("upgrade", "--to", "v1.1")
	harness.Slowly(t, "the Job to be at work", func() bool {
		return p.Kubectl("get", "job/migrate", "--ignore-not-found", "-o", "jsonpath={.status.ready}") == "1"
	})
	first.Signal(syscall.SIGKILL)
	first.Wait()
	p.Write(step, brief)

	run := p.Start("upgrade", "--wait", "1m")
	run.AwaitLog("timed out after 1s")
	run.AwaitLog("/migrate to end")
	harness.Equal(t, "replicas while the Job works", p.replicas(), "0")
	p.unset("hold")
	run.Exits(1).Says("undone")
	p.ran("beside-0")
	harness.Equal(t, "ready pods", p.Kubectl("get", "deployment/web", "-o", "jsonpath={.status.readyReplicas}"), "2")

	// The resume takes the Job's outcome as its own.
	p.Write(step, strings.Replace(brief, "timeout 1s", "timeout 10m", 1))
	p.Step(0, "upgrade")
	p.ran()
}

func TestAChartsTestHoldsTheVersionAndSyncRepairsItsObjects(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	p.chart("true")
	p.Remove("upgrades/v1.1/chart/templates/migrate.yaml")
	p.Write("upgrades/v1.1/apply/10-shop.yaml", "{apiVersion: step.upgrade/v1, kind: Helm, release: shop, chart: ../chart, test: true}")
	p.Write("upgrades/v1.1/chart/templates/test.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: smoke, annotations: {helm.sh/hook: test}}\nspec: "+
		podSpec(image(), "Never", "! kubectl get configmap sick || { echo the shop is sick; exit 1; }", noTree)+"\n")
	p.set("sick")
	p.Step(1, "upgrade", "--to", "v1.1").Says("Failed: apply/10-shop.yaml:test", "the shop is sick")
	harness.Equal(t, "the version", p.Status().Applied, "v1.0.0")
	p.unset("sick")
	p.Step(0, "upgrade").Says("Ran 1 step")

	p.Kubectl("delete", "deployment/web")
	p.Step(1, "verify").Says("/web is gone", "step sync")
	p.Step(0, "sync").Says("/web created")
	harness.Equal(t, "ready pods", p.Kubectl("get", "deployment/web", "-o", "jsonpath={.status.readyReplicas}"), "1")
	p.Step(0, "verify").Says("Ran 1 verification")
}
