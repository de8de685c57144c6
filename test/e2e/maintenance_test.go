//go:build e2e

package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// maintenance is a place with a Deployment of two pods, and a migration that may only run while it has none.
func maintenance(t *testing.T) *place {
	p := newPlace(t)
	p.manifests()
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	p.Write("web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replicas: 2\n  selector: {matchLabels: {app: web}}\n"+
		"  template:\n   metadata: {labels: {app: web}}\n   spec: "+podSpec(busybox(), "Always", "trap exit TERM; sleep 3600 & wait", noTree)+"\n")
	p.Kubectl("create", "-f", "web.yaml")
	const scale = "{apiVersion: step.upgrade/v1, kind: Scale, objects: [{kind: Deployment, name: web}], replicas: %s}"
	p.Write("upgrades/v1.1/migrate/10-down.yaml", fmt.Sprintf(scale, "0"))
	p.Write("upgrades/v1.1/migrate/20-schema.sh", "[ -z \"$(kubectl -n \"$NS\" get pods -l app=web --field-selector status.phase=Running -o name)\" ] || exit 98\n"+script)
	p.Write("upgrades/v1.1/apply/90-up.yaml", "# step: undoes migrate/10-down.yaml\n"+fmt.Sprintf(scale, "previous"))
	return p
}

func (p *place) replicas() string {
	return p.Kubectl("get", "deployment/web", "-o", "jsonpath={.spec.replicas}")
}

func (p *place) cancel(run string) {
	p.Kubectl("patch", "pipelinerun", run, "--type=merge", "-p", `{"spec":{"status":"Cancelled"}}`)
}

func TestAFailedOrCancelledMigrationBringsTheReplicasBack(t *testing.T) {
	p := maintenance(t)
	p.set("fail-20-schema")
	p.ends(p.upgrade("to=v1.1"), false)
	p.ran("20-schema-1")
	harness.Equal(t, "replicas after a failure", p.replicas(), "2")

	p.unset("fail-20-schema")
	p.set("hold-20-schema")
	cancelled := p.upgrade("to=v1.1")
	p.awaitAttempt("20-schema-2")
	harness.Equal(t, "replicas during the migration", p.replicas(), "0")
	p.cancel(cancelled)
	harness.Slowly(t, "the lock to be freed", func() bool { return p.Status().Lock == nil })
	harness.Equal(t, "replicas after a cancellation", p.replicas(), "2")

	p.unset("hold-20-schema")
	p.Step(0, "rerun", "--follow")
	p.ran("20-schema-2", "20-schema-3")
	harness.Equal(t, "ready pods", p.Kubectl("get", "deployment/web", "-o", "jsonpath={.status.readyReplicas}"), "2")
}

func TestFinallyUndoesWhatAKilledRunnerLeaves(t *testing.T) {
	p := maintenance(t)
	p.set("hold-20-schema")
	run := p.upgrade("to=v1.1", "lock-ttl=20s")
	p.awaitAttempt("20-schema-1")
	// This reaches every process of the container but Tekton's own.
	p.Launch(p.Command("env", "kubectl", "-n", p.Namespace, "exec", run+"-migrate-pod", "-c", "step-run", "--", "bash", "-c", "kill -KILL -1")).Wait()
	p.Step(0, "status").Says("with migrate/10-down.yaml in effect")
	harness.Equal(t, "replicas after the kill", p.replicas(), "0")
	p.ends(run, false)
	harness.Contains(t, p.logs(run), "undid migrate/10-down.yaml")
	harness.Equal(t, "replicas after finally", p.replicas(), "2")
}

func TestAGracefulStopBetweenTwoTasksRunsTheUndo(t *testing.T) {
	p := maintenance(t)
	p.set("hold-20-schema")
	run := p.upgrade("to=v1.1")
	p.awaitAttempt("20-schema-1")
	p.Kubectl("patch", "pipelinerun", run, "--type=merge", "-p", `{"spec":{"status":"StoppedRunFinally"}}`)
	p.unset("hold-20-schema")
	p.ends(run, false)
	harness.Contains(t, p.logs(run), "migrate is complete", "undid migrate/10-down.yaml")
	harness.Equal(t, "replicas after finally", p.replicas(), "2")
}

func TestAnApprovalLetsAWaitingRunGoOn(t *testing.T) {
	p := maintenance(t)
	p.Write("upgrades/v1.1/apply/50-switch.sh", "# step: approve the data is whole\n"+script)
	held := p.upgrade("to=v1.1", "wait=0s")
	results := p.ends(held, false)
	harness.Equal(t, "the results", results["failed-step"]+results["held"], "approval: the upgrade to v1.1.0 is held for the approval of apply/50-switch.sh: the data is whole")
	harness.Contains(t, p.logs(held), "waits for an approval", "stopped as planned")
	harness.Equal(t, "replicas while it is held", p.replicas(), "0")

	run := p.upgrade("to=v1.1")
	harness.Slowly(t, "the run to wait", func() bool { return strings.Contains(p.logs(run), "the data is whole; waiting for up to") })
	p.ran("20-schema-1")
	p.Elsewhere().Step(0, "approve", "-n", p.Namespace, "--reason", "counted the rows")
	harness.Equal(t, "the version", p.ends(run, true)["version"], "v1.1.0")
	p.ran("50-switch-1")
	harness.Equal(t, "replicas", p.replicas(), "2")
}

func TestARouteAndAWindowInAToolboxWithoutZones(t *testing.T) {
	p := newPlace(t)
	zone, err := time.LoadLocation("Asia/Kathmandu")
	harness.Must(t, err)
	opens := time.Now().Add(3 * time.Hour).In(zone)
	p.Write("upgrades/step.yaml", p.Read("upgrades/step.yaml")+fmt.Sprintf("window: {from: %q, to: %q, zone: %s}\n", opens.Format("15:04"), opens.Add(time.Hour).Format("15:04"), zone))
	p.Write("upgrades/v1.1/prepare/10-bare.sh", "[ ! -e /usr/share/zoneinfo ]\n")
	p.Write("upgrades/v1.2/apply/10-app.sh", "")
	p.Step(0, "baseline", "v1.0")
	held := p.upgrade("to=v1.2", "through=true", "toolbox="+busybox())
	p.ends(held, false)
	harness.Contains(t, p.logs(held), opens.Format("Mon 2006-01-02 15:04")+" +05:45")
	harness.Equal(t, "the version", p.ends(p.upgrade("to=v1.2", "through=true", "toolbox="+busybox(), "now=true", "reason=a security fix"), true)["version"], "v1.2.0")
}
