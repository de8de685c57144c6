//go:build e2e

package e2e_test

import (
	"fmt"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/step-upgrade/step/test/harness"
)

func TestTheShopIsRolledBackByAPipeline(t *testing.T) {
	p := newPlace(t)
	p.volumeForTheShop(p.Namespace)
	p.Kubectl("label", "namespace", p.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=baseline")
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	p.Shell(0, fmt.Sprintf(`rm -r upgrades && cp -r examples/shop/upgrades .
		grep -rlE 'amespace: shop|-n shop' upgrades | xargs sed -i -E 's/(amespace:|-n) shop/\1 %s/'`, p.Namespace))
	// This waits after the down step, while the shop is stopped.
	p.Write("upgrades/v1.0/apply/05-wait.sh", fmt.Sprintf("while kubectl -n %s get configmap hold >/dev/null 2>&1; do sleep 1; done\n", p.Namespace))
	url, commit := serveGit(p)
	source := []pipelinev1.WorkspaceBinding{{Name: "source", EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	shared := []string{"cluster-name=staging", "lock-ttl=10s", "git-url=" + url, "git-revision=" + commit()}
	inShop := func(command string) string { return p.Kubectl("exec", "deployment/web", "--", "sh", "-c", command) }
	const look = "cd /data; echo $VERSION; ls; cat *"

	p.Step(0, "upgrade", "--to", "v1.0", "--install", "--cluster-name", "staging")
	inShop(`printf '1,12.50\n2,0.05\n' >/data/orders.csv`)
	before := inShop(look)
	p.ends(p.start("step-upgrade", source, append(shared, "to=v1.1", "through=true")...), true)
	harness.Contains(t, inShop(look), "v1.1.0", "2,005")

	p.set("hold")
	evicted := p.start("step-rollback", source, append(shared, "reason=the checkout is slow")...)
	harness.Slowly(t, "the rollback to pass its down step", func() bool { return p.Status().Step("apply/05-wait.sh").State == "running" })
	p.Step(3, "check")
	p.Kubectl("delete", "pod", evicted+"-rollback-pod")
	p.unset("hold")
	// Tekton either fails the run or makes the pod again. A new run has to do in both cases.
	results := p.ends(p.start("step-rollback", source, append(shared, "reason=the checkout is slow")...), true)
	harness.Equal(t, "the results", results["version"]+" "+results["phase"], "v1.0.0 current")
	p.Step(0, "verify", "--wait", "2m", "--cluster-name", "staging")
	harness.Equal(t, "the shop", inShop(look), before)
	p.Step(0, "history").Says("the checkout is slow", "BACKUP=backups/staging-before-v1.1.0", "interrupted")
}
