//go:build e2e

package e2e_test

import (
	"fmt"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// It is not parallel, so it runs before any other test has made a record.
func TestOnePassWithRealPods(t *testing.T) {
	p := connect(t)
	harness.Slowly(t, "a cluster without records", func() bool {
		return p.Kubectl("get", "configmaps", "--all-namespaces", "-l", "step.upgrade/record", "-o", "name") == ""
	})
	p.Namespace = "step-e2e-real"
	t.Cleanup(func() { p.removeNamespace(p.Namespace) })
	p.Write("upgrades/step.yaml", fmt.Sprintf("namespace: %s\nmanifestNamespace: %[1]s\nenv: {NS: %[1]s}\ntest: {before: _account.yaml}\n", p.Namespace))
	for _, release := range []string{"v1.0", "v1.1"} {
		p.Write("upgrades/"+release+"/apply/10-web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n"+
			"  template:\n   metadata: {labels: {app: web}}\n   spec: "+podSpec(busybox(), "Always", "echo "+release+"; sleep 3600", noTree)+"\n")
	}
	p.Write("upgrades/_account.yaml", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: step}}")
	p.Write("upgrades/v1.1/migrate/10-ask-the-pod.sh", `kubectl -n "$NS" annotate --overwrite deployment web asked=yes
echo "answer=$(kubectl -n "$NS" exec deployment/web -- echo from-the-pod)" >>"$STEP_OUTPUT_FILE"`)
	p.Write("upgrades/v1.1/migrate/20-job.yaml", "apiVersion: batch/v1\nkind: Job\nmetadata: {name: schema}\nspec:\n  template:\n   spec: "+podSpec(busybox(), "Never", "echo migrated", noTree)+"\n")

	const test = `step test --real --kubeconfig "$KUBECONFIG"`
	p.Shell(0, test).Says("3 steps agreed in 6 trials", "one pass on a real cluster")
	harness.Equal(t, "the Job's log", p.Kubectl("logs", "job/schema"), "migrated\n")
	p.Step(0, "status", "-o", "json").Says(`"ANSWER": "from-the-pod"`, `"attempts": 3`)
	p.Shell(3, test).Says("this cluster has a record")
}
