package cli_test

import (
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestWhatIsGeneratedKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t)
	generate := func(code int, system string) harness.Result {
		return s.Step(code, "generate", system, "--fleet", "--image", "registry.example.com/step:v1")
	}
	s.Write("upgrades/fleet.yaml", `waves: [{name: a, contexts: ["no", "arn:aws:eks:cluster/a #1"]}]`)
	for _, system := range []string{"tekton", "github"} {
		generate(0, system).Says(`- "no"`, `- "arn:aws:eks:cluster/a #1"`)
	}
	s.Write("upgrades/fleet.yaml", `waves: [{name: a, contexts: ["${{ secrets.KUBECONFIG }}"]}]`)
	generate(2, "github").Says("would not take as text")
	s.Write("upgrades/fleet.yaml", `waves: [{name: a, contexts: ["eu-*"]}]`)
	generate(5, "tekton").Says("no cluster is configured")
}

// The linters check that file.
func TestGeneratedExampleWorkflow(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t)
	s.Write("upgrades/fleet.yaml", `waves:
  - {name: canary, contexts: [staging], soak: 1h}
  - {name: eu, contexts: [eu-1, eu-2, eu-3], atOnce: 2, mayFail: 1}
  - {name: us, contexts: [us-1]}`)
	harness.Generated(t, "examples/github/waves.yml", s.Step(0, "generate", "github", "--fleet", "--image", "registry.example.com/step:v0.1.0").Stdout)
}
