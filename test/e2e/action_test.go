//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/step-upgrade/step/test/harness"
)

const workflow = `on: push
jobs:
  upgrade:
    runs-on: ubuntu-latest
    steps:
      - uses: ./action
        with:
          command: baseline
          args: v1.0
          kubeconfig: kubeconfig
        continue-on-error: true # The second time, an upgrade is open.
      - id: step
        uses: ./action
        continue-on-error: true
        with:
          to: v1.1
          kubeconfig: %s
          skip: prepare/1-check.sh
          reason: "it's \"late\" $(touch executed)\n::set-output name=version::forged"
      - run: echo "$RESULT" >result
        env:
          RESULT: ${{ steps.step.outcome }} ${{ steps.step.outputs.exit-code }} ${{ steps.step.outputs.phase }} ${{ steps.step.outputs.version }} [${{ steps.step.outputs.failed-step }}] [${{ steps.step.outputs.forged }}]
`

func TestActionFailsAndResumesUnderAct(t *testing.T) {
	lab := offered(t, "TEST_LAB", "hack/lab runs nektos/act")
	p := newPlace(t, release()...)
	p.Write("upgrades/v1.1/apply/5-noisy.sh", "echo '::set-output name=forged::yes' >&2\nprintf '##[set-output name=forged]yes'\n")
	p.Write("action/action.yml", strings.Replace(harness.RepoFile(t, "action.yml"), "image: Dockerfile", "image: docker://"+image(), 1))
	kubeconfig, err := clientcmd.Write(*p.config)
	harness.Must(t, err)
	p.Write("kubeconfig", string(kubeconfig))
	act := func(kubeconfigInput string) harness.Result {
		p.Write(".github/workflows/upgrade.yml", fmt.Sprintf(workflow, kubeconfigInput))
		cmd := p.Command(lab, "act", image(), "push")
		cmd.Env = os.Environ()
		return p.Launch(cmd).Exits(0)
	}

	p.set("fail-3-schema")
	act(strconv.Quote(string(kubeconfig))).Says("file=upgrades/v1.1/migrate/3-schema.sh").Omits("certificate-authority-data")
	harness.Equal(t, "outputs", p.Read("result"), "failure 1 partial v1.0.0 [migrate/3-schema.sh] []\n")
	p.ran("2-backup-1", "3-schema-1")
	p.Step(0, "status").Says("in workflow https://")

	p.unset("fail-3-schema")
	act("kubeconfig")
	harness.Equal(t, "outputs", p.Read("result"), "success 0 current v1.1.0 [] []\n")
	p.ran("3-schema-2", "4-app-1")
	if _, err := os.Stat(p.Path("executed")); err == nil {
		t.Fatal("an input was executed")
	}
}
