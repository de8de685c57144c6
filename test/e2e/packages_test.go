//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/step-upgrade/step/test/harness"
)

// siteRegistry is one that pods and the node can reach.
func (p *place) siteRegistry() *harness.Registry {
	hosts := offered(p.t, "TEST_REGISTRIES", "the folder in which the node's containerd is told of registries without TLS")
	registry := harness.StartRegistry(p.t, harness.RegistryOptions{Address: hostAddress(p.t)})
	folder := filepath.Join(hosts, registry.Host)
	harness.Must(p.t, os.MkdirAll(folder, 0o755))
	harness.Must(p.t, os.WriteFile(filepath.Join(folder, "hosts.toml"), fmt.Appendf(nil, "[host.%q]\n", "http://"+registry.Host), 0o644))
	p.Env = append(p.Env, "STEP_PLAIN_HTTP=true")
	return registry
}

func TestRerunResumesByDigestAlthoughTheTagHasMoved(t *testing.T) {
	p := newPlace(t, "v1.1/migrate/1-data.sh", "v1.1/apply/2-app.sh")
	ref := "oci://" + p.siteRegistry().Host + "/platform:stable"
	p.MakeKeys("cosign")
	p.Step(0, "baseline", "v1.0")
	p.Step(0, "package", ref, "--sign-key", "cosign.key")
	p.set("fail-2-app")
	source := []pipelinev1.WorkspaceBinding{{Name: "source", EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	failed := p.start("step-upgrade", source, "package="+ref, "key="+p.Read("cosign.pub"), "plain-http=true")
	pinned := p.ends(failed, false)["package"]
	harness.Contains(t, pinned, "/platform@sha256:")
	p.ran("1-data-1", "2-app-1")

	p.Write("upgrades/v1.1/apply/2-app.sh", "exit 9\n")
	p.Step(0, "package", ref, "--sign-key", "cosign.key")
	p.unset("fail-2-app")
	p.Shell(0, "rm -r upgrades")
	p.Step(0, "rerun", "--follow", "-n", p.Namespace).Says("Its package is "+pinned, "It succeeded.")
	p.ran("2-app-2")
}

func TestTheActionTakesAPackage(t *testing.T) {
	lab := offered(t, "TEST_LAB", "hack/lab runs nektos/act")
	p := newNamespace(t)
	p.Write("upgrades/v1.0/apply/10-app.sh", "touch ran\n")
	p.MakeKeys("cosign")
	p.Step(0, "package", "p.tar", "--sign-key", "cosign.key")
	p.Shell(0, "rm -r upgrades")
	p.Write("action/action.yml", strings.Replace(harness.RepoFile(t, "action.yml"), "image: Dockerfile", "image: docker://"+image(), 1))
	p.Write(".github/workflows/upgrade.yml", fmt.Sprintf(`on: push
jobs:
  upgrade:
    runs-on: ubuntu-latest
    steps:
      - id: step
        uses: ./action
        with: {package: p.tar, key: %q, install: true, state-file: state.json}
      - run: test -e ran && echo "$RESULT" >result
        env:
          RESULT: ${{ steps.step.outputs.version }} ${{ steps.step.outputs.package }}
`, p.Read("cosign.pub")))
	cmd := p.Command(lab, "act", image(), "push")
	cmd.Env = os.Environ()
	p.Launch(cmd).Exits(0)
	harness.Contains(t, p.Read("result"), "v1.0.0 ", "p.tar@sha256:")
}
