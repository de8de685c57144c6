//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// withoutNamespace is a place from which a page of the docs can create a namespace of a fixed name.
func withoutNamespace(t *testing.T, name string) *place {
	t.Parallel()
	p := connect(t)
	harness.Slowly(t, "an earlier run's namespace to go", func() bool { return p.Kubectl("get", "namespace", name, "--ignore-not-found") == "" })
	t.Cleanup(func() { p.removeNamespace(name) })
	return p
}

func TestTheTektonPageWordForWord(t *testing.T) {
	withoutNamespace(t, "step-demo").Shell(0, harness.BlockUnder(t, "docs/tekton.md", "A first run", "sh")).
		Says("stopped at migrate/20-schema.sh", "exit 7", "PipelineRun step-demo/demo", "It succeeded.", "platform: v1.1.0 is applied")
}

// volumeForTheShop serves the claim of the shop in a namespace. Only the lab needs that, as it has no provisioner.
func (p *place) volumeForTheShop(namespace string) {
	if os.Getenv("TEST_LAB") == "" {
		return
	}
	p.Write("volume.yaml", fmt.Sprintf("apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: %s}\n"+
		"spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], claimRef: {namespace: %[1]s, name: data}, hostPath: {path: %q}}", namespace, p.t.TempDir()))
	p.Kubectl("create", "-f", "volume.yaml")
	p.t.Cleanup(func() {
		_ = p.core.CoreV1().PersistentVolumes().Delete(context.Background(), namespace, metav1.DeleteOptions{})
	})
}

func TestTheTutorialWordForWord(t *testing.T) {
	p := withoutNamespace(t, "shop")
	p.volumeForTheShop("shop")
	p.Follow(p.Page("docs/tutorial.md")...)
	p.Shell(0, "diff -r shop/upgrades examples/shop/upgrades")
	p.Shell(0, "for backup in shop/backups/staging-before-v1.1.0-*.tar; do tar -xOf $backup ./orders.csv; done").Says("2,free")
	p.Shell(0, "tar -tf shop/backups/staging-before-v1.3.0-*.tar").Says("orders-in-cents.csv").Omits("orders.csv")
}

func TestThePageOnAirGaps(t *testing.T) {
	lab := offered(t, "TEST_LAB", "the lab, which builds images")
	p := newPlace(t)
	p.manifests()
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	p.Write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.1.0}")
	p.Write("chart/templates/web.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: from-the-chart}\n")
	p.Helm("helm4", "package", "chart", "-d", "charts")
	const platform = "localhost/platform:v1.1"
	p.Follow(p.Page("docs/tasks/air-gapped.md", "registry.example.com/step:v0.1.0", image(), "registry.example.com/platform:v1.1", platform)...)
	build := p.Command(filepath.Clean(lab), "build", platform, p.Dir)
	build.Env = os.Environ()
	p.Launch(build).Exits(0)
	run := strings.TrimPrefix(strings.TrimSpace(p.Kubectl("create", "-f", "run.yaml", "-o", "name")), "pipelinerun.tekton.dev/")
	harness.Equal(t, "the version", p.ends(run, true)["version"], "v1.1.0")
	p.Kubectl("get", "configmap", "from-the-chart")
}
