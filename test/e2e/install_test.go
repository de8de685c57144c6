//go:build e2e

package e2e_test

import (
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/step-upgrade/step/test/harness"
)

func TestFromTheBinaryAloneToARerun(t *testing.T) {
	p := newNamespace(t)
	generate := "step generate tekton --in " + p.Namespace + " --image " + image()
	p.Elsewhere().Shell(0, generate+" | kubectl apply -f -")
	t.Cleanup(func() {
		p.Elsewhere().Shell(0, generate+" | kubectl delete -f -; kubectl -n kube-system delete configmap step-default --ignore-not-found")
	})
	p.Write("upgrades/step.yaml", "keepLog: 10\n")
	p.Write("upgrades/v1.1/migrate/10-schema.sh", `kubectl version --client; [ "$STEP_ATTEMPT" != 1 ] || { echo "the database is away"; exit 7; }`)
	task := func(pairs ...string) string {
		return p.runTask(pipelinev1.TaskRunSpec{TaskRef: &pipelinev1.TaskRef{Name: "step"}, Params: params(pairs...)})
	}

	harness.Contains(t, task("command=baseline", "args=[v1.0]"), "v1.0.0")
	p.ends(p.upgrade("to=v1.1"), false)
	task("command=status", "args=[--log]")
	harness.Contains(t, p.Kubectl("logs", "-c", "step-run", "--tail=-1", "-l", "tekton.dev/task=step,!tekton.dev/pipelineRun"), "| the database is away", "| Client Version: v1.34")
	harness.Contains(t, p.Kubectl("get", "events", "-n", "kube-system", "--field-selector", "type=Warning,involvedObject.name=step-default"), "in PipelineRun "+p.Namespace)
	harness.Contains(t, p.Kubectl("get", "configmaps", "--all-namespaces", "-l", "step.upgrade/phase=partial"), "kube-system")

	laptop := p.Elsewhere()
	laptop.Step(0, "status", "--log").Says("the database is away")
	laptop.Step(0, "rerun", "--follow").Says("It succeeded.")
	history := strings.Split(strings.TrimSpace(laptop.Step(0, "history").Stdout), "\n")
	harness.Contains(t, history[len(history)-1], "applied", " as system:serviceaccount:"+p.Namespace+":step, asked for by ")
}
