//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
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
	p := newPlace(t)
	p.volumeForTheShop(p.Namespace)
	p.Kubectl("label", "namespace", p.Namespace, "--overwrite", "pod-security.kubernetes.io/enforce=baseline")
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	source := harness.StartRegistry(t, harness.RegistryOptions{})
	busybox := source.Push("library/busybox:1.37", harness.BusyboxLayer(t))
	site := p.siteRegistry()
	p.Shell(0, fmt.Sprintf(`rm -r upgrades && cp -r examples/shop/upgrades .
		grep -rl . upgrades | xargs sed -i -E 's/(amespace:|-n) shop/\1 %s/; s|docker.io/library/busybox:1.37|%s|'`, p.Namespace, busybox))
	p.Env = append(p.Env, "COSIGN_PASSWORD=pw-0f-the-key")
	page := p.Page("docs/tasks/air-gapped.md",
		"cosign generate", filepath.Join(harness.OCIFolder(t), "cosign")+" generate",
		"registry.site.example", site.Host,
		"-n ci", "-n "+p.Namespace,
		"  params:\n", "  params:\n    - {name: plain-http, value: 'true'}\n")
	const vendors = 2
	p.Follow(page[:vendors]...)
	pinned := site.Mirrored("shop", busybox) + "@" + source.Digest(busybox)
	source.Stop()
	p.Shell(0, "rm -r upgrades cosign.key")

	p.Follow(page[vendors : vendors+2]...)
	harness.Equal(t, "the image", p.Kubectl("get", "deployment/web", "-o", "jsonpath={..image}"), pinned)
	p.Kubectl("exec", "deployment/web", "--", "sh", "-c", "echo 1,12.50 >/data/orders.csv")
	p.Follow(page[vendors+2 : len(page)-1]...)
	run := p.Kubectl("get", "pipelineruns", "-o", "jsonpath={.items[0].metadata.name}")
	harness.Equal(t, "the version", p.ends(run, true)["version"], "v1.1.0")
	harness.Equal(t, "the data", p.Kubectl("exec", "deployment/web", "--", "cat", "/data/orders-in-cents.csv"), "1,1250\n")
	p.Follow(page[len(page)-1])
}
