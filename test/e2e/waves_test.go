//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const threeWaves = `waves:
  - {name: canary, contexts: [canary], soak: 5s}
  - {name: eu, contexts: ["eu-*"], mayFail: 1}
  - {name: us, contexts: [us]}
`

func TestTheGeneratedPipelineDoesThreeWaves(t *testing.T) {
	p := newPlace(t, "v1.1/migrate/1-schema.sh")
	p.Write("upgrades/fleet.yaml", threeWaves)
	clusters, workspaces := p.clusters("canary=v1.0", "eu-1=v1.0", "eu-2=v1.0", "us=v1.0")
	canary, one, two, us := clusters[0], clusters[1], clusters[2], clusters[3]
	p.Shell(0, fmt.Sprintf("step generate tekton --fleet --kubeconfig fleet --in %s --image %s | kubectl apply -f -", p.Namespace, image()))

	canary.set("fail-1-schema")
	run := p.start("step-waves-default", workspaces, "to=v1.1")
	harness.Equal(t, "the failed steps", p.ends(run, false)["failed-step"], "canary: migrate/1-schema.sh")
	canary.ran("1-schema-1")
	one.ran()

	// One failure is within mayFail, so the last wave runs. The run still fails.
	canary.unset("fail-1-schema")
	two.set("fail-1-schema")
	p.Step(1, "rerun", p.Namespace+"/"+run, "--follow").Says("eu-2: migrate/1-schema.sh")
	canary.ran("1-schema-2")
	for _, cluster := range clusters[1:] {
		cluster.ran("1-schema-1")
	}

	two.unset("fail-1-schema")
	p.Shell(0, `step rerun --follow --kubeconfig fleet --context eu-2 --tekton-kubeconfig "$KUBECONFIG"`)
	two.ran("1-schema-2")
	us.ran()
	p.Step(0, "fleet", "status", "--to", "v1.1", "--kubeconfig", "fleet")
}

func TestTheGeneratedWorkflowRunsUnderAct(t *testing.T) {
	lab := offered(t, "TEST_LAB", "hack/lab runs nektos/act")
	p := newPlace(t, "v1.1/migrate/1-schema.sh")
	p.Write("upgrades/fleet.yaml", strings.Replace(threeWaves, `"eu-*"], mayFail: 1`, "eu]", 1))
	clusters, _ := p.clusters("canary=v1.0", "eu=v1.0", "us=v1.0")
	p.Write(".github/workflows/fleet.yml", p.Step(0, "generate", "github", "--fleet", "--kubeconfig", "fleet", "--image", image()).Stdout)
	act := func(code int) harness.Result {
		cmd := p.Command(lab, "act", image(), "workflow_dispatch", "--input", "to=v1.1", "--secret", "KUBECONFIG="+p.Read("fleet"))
		cmd.Env = os.Environ()
		return p.Launch(cmd).Exits(code)
	}

	clusters[1].set("fail-1-schema")
	act(1).Says("migrate/1-schema.sh, exit")
	clusters[0].ran("1-schema-1")
	clusters[1].ran("1-schema-1")
	clusters[2].ran()

	clusters[1].unset("fail-1-schema")
	act(0)
	clusters[0].ran()
	clusters[1].ran("1-schema-2")
	clusters[2].ran("1-schema-1")
}
