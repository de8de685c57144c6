//go:build e2e

package e2e_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// chart writes a Helm step whose chart has a Deployment, and a hook that runs a command before it.
func (p *place) chart(migration string) {
	p.Write("upgrades/v1.1/apply/10-shop.yaml", "{apiVersion: step.upgrade/v1, kind: Helm, release: shop, chart: ../chart}")
	p.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	p.Write("upgrades/v1.1/chart/templates/web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n"+
		"  template:\n   metadata: {labels: {app: web}}\n   spec: "+podSpec(busybox(), "Always", "sleep 3600", noTree)+"\n")
	p.Write("upgrades/v1.1/chart/templates/migrate.yaml", `apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded,hook-failed"}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template:
   spec: `+podSpec(image(), "Never", migration, noTree)+"\n")
}

func TestAHelmStepOutlivesItsPod(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	p.Write("upgrades/v1.1/prepare/10-bare.sh", "! command -v helm\n")
	p.chart("kubectl create configmap ran-$HOSTNAME; while kubectl get configmap hold; do sleep 1; done")
	p.set("hold")
	run := p.upgrade("to=v1.1", "toolbox="+busybox())
	harness.Slowly(t, "the hook's pod", func() bool { return len(p.attempts()) == 1 })
	job := p.jobUID()
	p.Kubectl("delete", "pod", run+"-apply-pod")
	// Tekton may make the pod again, which would leave nothing to rerun.
	p.cancel(run)
	p.ends(run, false)
	harness.Slowly(t, "the lock to be freed", func() bool { return p.Status().Lock == nil })
	attempts := p.Status().Step("apply/10-shop.yaml").Attempts

	rerun := p.Start("rerun", "--follow")
	harness.Slowly(t, "the next attempt", func() bool { return p.Status().Step("apply/10-shop.yaml").Attempts > attempts })
	harness.Equal(t, "the hook's Job", p.jobUID(), job)
	p.unset("hold")
	rerun.Exits(0)
	harness.Equal(t, "pods that migrated", len(p.attempts()), 1)
	harness.Equal(t, "ready pods", p.Kubectl("get", "deployment/web", "-o", "jsonpath={.status.readyReplicas}"), "1")
	harness.Contains(t, p.Helm("helm4", "status", "shop"), "STATUS: deployed", "REVISION: 2")
}

func TestAFailedHooksLogIsShownAndKept(t *testing.T) {
	p := newPlace(t)
	p.Write("upgrades/step.yaml", p.Read("upgrades/step.yaml")+"keepLog: 20\n")
	p.manifests()
	p.chart(`echo "ERROR: column $((6*7)) does not exist" >&2; exit 3`)
	const own = "ERROR: column 42 does not exist"
	p.Step(1, "upgrade", "--to", "v1.1").Says("a pre-install hook did not succeed", own)
	p.Step(0, "status", "--log").Says(own, "shop, revision 1")
	harness.Equal(t, "the Job that its policy deletes", p.jobUID(), "")
}

func TestAStuckHookGivesWayToAFix(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	p.chart("true")
	const template, step = "upgrades/v1.1/chart/templates/migrate.yaml", "upgrades/v1.1/apply/10-shop.yaml"
	good, plain := p.Read(template), p.Read(step)
	p.Write(template, strings.Replace(good, image(), "localhost/no-such:image", 1))
	p.Write(step, "# step: timeout 10s\n"+plain)
	p.Step(1, "upgrade", "--to", "v1.1").Says("timed out", "migrate: not ready")
	p.Write(template, good)
	p.Write(step, plain)
	p.Step(0, "upgrade").Says("has no container that runs, so it is stopped", "revision 2 is deployed")
}
