//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// podSpec is a restricted pod's spec that runs a shell command, as flow YAML.
func podSpec(image, restart, command, more string) string {
	return fmt.Sprintf(`{restartPolicy: %s, serviceAccountName: step, terminationGracePeriodSeconds: 10, %s
    containers: [{name: main, image: %q, command: [sh, -c, %q], volumeMounts: [{name: tree, mountPath: /tree}],
      securityContext: {runAsNonRoot: true, runAsUser: 65532, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]}`,
		restart, more, image, command)
}

const noTree = "volumes: [{name: tree, emptyDir: {}}],"

func (p *place) manifests() {
	p.Write("upgrades/step.yaml", p.Read("upgrades/step.yaml")+"manifestNamespace: "+p.Namespace+"\n")
	p.Step(0, "baseline", "v1.0")
}

func (p *place) job(release, command string) {
	p.Write("upgrades/"+release+"/migrate/10-job.yaml", "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate}\nspec:\n  backoffLimit: 0\n  template:\n   spec: "+
		podSpec(image(), "Never", command, noTree)+"\n")
}

func (p *place) jobUID() string {
	return p.Kubectl("get", "job/migrate", "--ignore-not-found", "-o", "jsonpath={.metadata.uid}")
}

func TestJobsRunOncePerUpgrade(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	const gated = "kubectl create configmap ran-$HOSTNAME; while kubectl get configmap hold; do sleep 1; done; ! kubectl get configmap fail"
	p.job("v1.1", gated)
	p.job("v1.2", gated)
	p.set("hold")
	killed := p.Start("upgrade", "--to", "v1.1")
	harness.Slowly(t, "the Job's pod", func() bool { return len(p.attempts()) == 1 })
	killed.Signal(syscall.SIGKILL)
	first := p.jobUID()
	resumed := p.Start("upgrade")
	resumed.AwaitLog("Job " + p.Namespace + "/migrate: awaited")
	p.unset("hold")
	resumed.Exits(0)
	harness.Equal(t, "the Job", p.jobUID(), first)
	harness.Equal(t, "pods that ran", len(p.attempts()), 1)

	// The same manifest in the next release runs again; having failed, it is replaced.
	p.set("fail")
	p.Step(1, "upgrade", "--to", "v1.2").Says("Job "+p.Namespace+"/migrate: failed", "exited with 1")
	harness.Equal(t, "pods that ran", len(p.attempts()), 2)
	p.unset("fail")
	p.Step(0, "upgrade")
	harness.Equal(t, "pods that ran", len(p.attempts()), 3)
}

func TestAnUnreadyDeploymentKeepsTheVersion(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	deployment := func(timeout, placement string) {
		p.Write("upgrades/v1.1/apply/10-app.yaml", "# step: timeout "+timeout+"\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\nspec:\n"+
			"  selector: {matchLabels: {app: app}}\n  template:\n   metadata: {labels: {app: app}}\n   spec: "+podSpec(image(), "Always", "sleep 3600", noTree+placement)+"\n")
	}
	deployment("20s", "nodeSelector: {no-such: node},")
	p.Step(1, "upgrade", "--to", "v1.1").Says("waiting for Deployment", "timed out after 20s", "Deployment "+p.Namespace+"/app: not ready", "didn't match")
	harness.Equal(t, "version", p.recordField(".data.version"), "v1.0.0")
	deployment("5m", "")
	p.Step(0, "upgrade")
	harness.Equal(t, "ready pods", p.Kubectl("get", "deployment/app", "-o", "jsonpath={.status.readyReplicas}"), "1")
}

func TestAsProcessOne(t *testing.T) {
	p := newPlace(t)
	p.Write("upgrades/v1.1/apply/10-orphans.sh", "for i in 1 2 3; do (setsid true &); (sleep 60 &); done\n")
	p.Write("upgrades/v1.1/apply/20-stubborn.sh", `trap '' TERM
echo "init: $(tr '\0' ' ' </proc/1/cmdline), zombies: $(cat /proc/[0-9]*/status | grep -c '^State:.Z')."
kubectl create configmap ran-stubborn
sleep 600
`)
	p.Step(0, "baseline", "v1.0")
	volume, err := json.Marshal(p.tree().ConfigMap)
	harness.Must(t, err)
	p.Write("pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: runner}\nspec: "+
		podSpec(image(), "Never", "exec step upgrade --to v1.1 --dir /tree/upgrades", fmt.Sprintf("volumes: [{name: tree, configMap: %s}],", volume)))
	p.Kubectl("create", "-f", "pod.yaml")
	p.awaitAttempt("stubborn")
	if logs := p.Kubectl("logs", "runner"); !strings.Contains(logs, "init: step upgrade") || !strings.Contains(logs, "zombies: 0.") {
		t.Fatal(logs)
	}
	p.Kubectl("delete", "pod", "runner")
	p.Step(0, "status").Says("interrupted", "stopped by SIGTERM").Omits("Locked")
}
