package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

func release(t *testing.T, files map[string]string) (*Driver, *steps.Release) {
	t.Helper()
	s := harness.NewSite(t)
	for name, text := range files {
		s.Write("v1.1/apply/"+name, text)
	}
	tree, err := steps.Open(s.Dir, &steps.Settings{})
	harness.Must(t, err)
	releases, err := tree.ReadAll()
	harness.Must(t, err)
	return New(&driver.Env{Options: driver.Options{Settings: tree.Settings}, Mask: mask.New(), Objects: object.NewIndex()}), releases[0]
}

const (
	a     = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  text: |\n    ---\n    kind: inner\n"
	b     = "apiVersion: v1\nkind: Secret\nmetadata: {name: b}\nstringData: {k: v}\n"
	aJSON = `{"apiVersion":"v1","data":{"text":"---\nkind: inner\n"},"kind":"ConfigMap","metadata":{"name":"a","namespace":"default"}}`
	bJSON = `{"apiVersion":"v1","data":{"k":"dg=="},"kind":"Secret","metadata":{"name":"b","namespace":"default"}}`
)

func TestFilesAsPeopleHaveThem(t *testing.T) {
	exported := strings.Replace(aJSON, `"name":"a"`, `"name":"a","uid":"u","resourceVersion":"7","creationTimestamp":null,"managedFields":[{}],
		"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{}"}`, 1)
	for name, text := range map[string]string{
		"plain.yaml":    a + "---\n" + b,
		"empty.yml":     "%YAML 1.1\n---\n# nothing\n---\n" + a + "...\n--- # next\n\n" + b + "---\n{}\n---",
		"windows.yaml":  "\ufeff" + strings.ReplaceAll(a+"---\n"+b, "\n", "\r\n"),
		"list.yaml":     "apiVersion: v1\nkind: List\nitems:\n- " + aJSON + "\n- " + bJSON + "\n",
		"stream.json":   aJSON + "\n\t" + bJSON,
		"jq.yaml":       aJSON + "\n" + bJSON,
		"array.JSON":    "[" + aJSON + "," + bJSON + "]",
		"exported.json": `{"kind":"List","items":[` + exported + "," + bJSON + "]}",
	} {
		manifests, r := release(t, map[string]string{"10-" + name: text})
		objects, err := manifests.Read(r, r.Steps[0], steps.Facts{})
		harness.Must(t, err)
		var got []fields
		for _, o := range objects {
			got = append(got, o.Object)
		}
		data, err := json.Marshal(got)
		harness.Must(t, err)
		harness.Equal(t, name, string(data), "["+aJSON+","+bJSON+"]")
	}
}

func TestABadDocumentIsNamedByFileAndLine(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: b}\n"
	for second, want := range map[string]string{
		"a: b\n c: d\n":            "10.yaml:10: not valid YAML",
		"# comment\nreplicas: 3\n": `10.yaml:10: is not a Kubernetes object: it has no "kind"`,
		"  apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: c}\ndata: {a: b}\n": "not valid YAML",
		"just text\n":                          "10.yaml:9: is not a Kubernetes object",
		"apiVersion: v1\nkind: Pod\n":          `10.yaml:9: the Pod has no "metadata.name"`,
		b + a:                                  `10.yaml:14: a second "kind"`,
		a:                                      "10.yaml:9: ConfigMap a: is also at",
		secret + "stringData: {k: 20262026}\n": "stringData.k must be text",
		secret + "stringData: {k: *hunter2}\n": "unknown anchor",
		secret + "data: {k: hunter2!}\n":       "data.k is not base64",
		"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec: {replicas: two}\n":          "spec.replicas",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: p, annotations: {step.upgrade/versiond: true}}":   `did you mean "step.upgrade/versioned"?`,
		"apiVersion: v1\nkind: Pod\nmetadata: {name: p, annotations: {step.upgrade/max-duration: 7d}}": "such as 90s, 10m or 168h",
	} {
		manifests, r := release(t, map[string]string{"10.yaml": a + "---\n" + second})
		message := fmt.Sprint(manifests.Check(r, nil))
		harness.Contains(t, message, want)
		if strings.Contains(message, "hunter2") || strings.Contains(message, "20262026") {
			t.Errorf("a Secret's value is in: %s", message)
		}
	}
	manifests, r := release(t, map[string]string{"10.json": "{\n\"kind\": 1,\n}"})
	harness.Contains(t, fmt.Sprint(manifests.Check(r, nil)), "10.json:3: not valid JSON")
}

func TestAnObjectInTwoStepsGetsAWarning(t *testing.T) {
	manifests, r := release(t, map[string]string{"10.yaml": b, "20.yaml": b})
	harness.Must(t, manifests.Check(r, nil))
	harness.Contains(t, strings.Join(manifests.Lint(r), "\n"), "Secret b: is also in apply/10.yaml")
}

func TestAWorkloadMayNotComeBeforeTheVersionThatItRefersTo(t *testing.T) {
	const (
		pod      = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {volumes: [{name: v, configMap: {name: late}}]}\n"
		settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: late, annotations: {step.upgrade/versioned: true}}\n"
	)
	manifests, r := release(t, map[string]string{"10.yaml": pod, "20.yaml": settings})
	harness.Contains(t, fmt.Sprint(manifests.Check(r, nil)), "10.yaml:1: Pod p: refers to ConfigMap late, whose new version comes only in a later step")

	for _, sound := range []map[string]string{
		{"10.yaml": settings, "20.yaml": pod},
		{"10.yaml": pod + "---\n" + settings},
		{"10.yaml": "# step: verify\n" + pod, "20.yaml": settings},
	} {
		manifests, r := release(t, sound)
		harness.Must(t, manifests.Check(r, nil))
	}
}
