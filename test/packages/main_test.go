// Package packages_test tries packages and registries, with a real API server, a real registry, and the programs cosign, crane and oras.
package packages_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

var server harness.Server

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &server)) }

// packed is the JSON of step package.
type packed struct {
	Digest string
	Files  []string
	Images []struct{ Image, Digest string }
}

func pack(s *harness.Site, to string, flags ...string) (p packed) {
	s.T.Helper()
	harness.Must(s.T, json.Unmarshal([]byte(s.Step(0, append([]string{"package", to, "-o", "json"}, flags...)...).Stdout), &p))
	return p
}

// pinned packs the tree, and returns what names that package.
func pinned(s *harness.Site, file string, flags ...string) string {
	s.T.Helper()
	return s.Path(file) + "@" + pack(s, file, flags...).Digest
}

// scriptsOnly is a parallel test's workspace, with a record in a file.
func scriptsOnly(t *testing.T) *harness.Site {
	t.Parallel()
	s := harness.FileSite(t)
	s.Scripts("v1.0/apply/10-app.sh", "v1.1/migrate/10-data.sh", "v1.1/apply/10-app.sh")
	s.Step(0, "baseline", "v1.0")
	return s
}

// inCluster is a parallel test's workspace, whose objects and record go in a namespace of its own.
func inCluster(t *testing.T) *harness.Site {
	t.Parallel()
	s := server.Site(t).With("STEP_PLAIN_HTTP=true")
	s.Write("upgrades/step.yaml", "values: []\nstrict: true\nmanifestNamespace: "+s.Namespace+"\n")
	return s
}

func openRegistry(t *testing.T) *harness.Registry {
	return harness.StartRegistry(t, harness.RegistryOptions{})
}

// workload needs no pod to be ready.
func workload(name, image, helper string) string {
	return fmt.Sprintf(`# step: no-wait
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: app, image: %q, args: [%q]}]
`, name, image, "--helper="+helper)
}

func field(s *harness.Site, object, path string) string {
	s.T.Helper()
	return s.Kubectl("get", object, "-o", "jsonpath={"+path+"}")
}

func imageOf(s *harness.Site, name string) string {
	s.T.Helper()
	return field(s, "deployment/"+name, ".spec.template.spec.containers[0].image")
}
