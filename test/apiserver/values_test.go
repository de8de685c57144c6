package apiserver_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// valued is a site with a file of values.
func valued(t *testing.T, values string) *harness.Site {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"values: [values.yaml]\n")
	s.Write("upgrades/values.yaml", values)
	return s
}

func TestOneTreeServesTwoClusters(t *testing.T) {
	t.Parallel()
	tree := harness.NewSite(t)
	tree.Write("step.yaml", "manifestNamespace: ${STEP_NAMESPACE}\n"+`values: [values.yaml, "clusters/${STEP_CLUSTER}.yaml"]`)
	tree.Write("values.yaml", "web: {replicas: 1, host: example.com}")
	tree.Write("clusters/north.yaml", "web: {replicas: 3, host: north.example.com}")
	tree.Write("clusters/south.yaml", "web: {host: south.example.com}")
	tree.Write("v1.1/release.yaml", "values: defaults.yaml")
	tree.Write("v1.1/defaults.yaml", "web: {replicas: 9, tag: 1.10}")
	tree.Write("v1.1/apply/10-web.yaml", strings.NewReplacer("replicas: 0", "replicas: ${values.web.replicas}",
		"image: a", `image: "${values.web.host}/${upgrade.cluster}:${values.web.tag}"`).Replace(replicated("web", 0)))
	for cluster, want := range map[string]string{"north": "3 north.example.com/north:1.10", "south": "1 south.example.com/south:1.10"} {
		other := new(harness.Server).StartFor(t)
		s := other.Site(t).With("STEP_DIR=" + tree.Dir)
		s.UseKubeconfig(other.Kubeconfig(cluster))
		s.With("STEP_CLUSTER=north").Step(0, "upgrade", "--to", "v1.1", "--install")
		harness.Equal(t, cluster, field(s, "deployment/web", ".spec.replicas} {..containers[0].image"), want)
		s.Step(2, "upgrade", "--to", "v1.1.1", "--cluster-name", "west").Says("step.yaml:2: values: there is no file", "west.yaml")
	}
}

func TestAValueStaysOneValue(t *testing.T) {
	awkward := map[string]string{
		"lines": "one\ntwo: 2\n---\nkind: Secret\n", "quotes": `"a" 'b' \c`, "nested": "${values.lines} $${values.x} ${HOME}", "flow": "{a: [b]}", "agent": "007", "truth": "no",
	}
	encoded, err := json.Marshal(awkward)
	harness.Must(t, err)
	s := valued(t, string(encoded))
	manifest, patch := "data:\n  other: $${values.x} ${HOME} $${HOME} ${{ values.x }}\n", "patch:\n  data:\n"
	want := map[string]string{"other": "${values.x} ${HOME} $${HOME} ${{ values.x }}"}
	for key, value := range awkward {
		manifest += fmt.Sprintf("  %s: ${values.%[1]s}\n  in-%[1]s: <${values.%[1]s}>\n", key)
		patch += fmt.Sprintf("    patched-%s: ${values.%[1]s}\n", key)
		want[key], want["in-"+key], want["patched-"+key] = value, "<"+value+">", value
	}
	s.Write("upgrades/v1.1/apply/10-map.yaml", object("ConfigMap", "a", "", manifest)+"# ${values.unset} in a comment\n")
	s.Write("upgrades/v1.1/apply/20-patch.yaml", "apiVersion: step.upgrade/v1\nkind: Patch\nobjects: [{kind: cm, name: a}]\n"+patch+
		action("Wait", `objects: [{kind: cm, name: a}], until: 'object.data.quotes == ${values.quotes} && object.data["in-lines"] == "<${values.lines}>"'`))
	s.Write("upgrades/v1.1/apply/30-read.sh", `cp "$STEP_VALUES_FILE" seen.json`)
	s.Step(0, "upgrade", "--to", "v1.1")
	live, err := server.Client.CoreV1().ConfigMaps(s.Namespace).Get(t.Context(), "a", metav1.GetOptions{})
	harness.Must(t, err)
	harness.Equal(t, "the difference", cmp.Diff(want, live.Data), "")
	harness.Equal(t, "what the script read", strings.TrimSpace(s.Read("seen.json")), string(encoded))
}

func TestATreeWithoutValuesKeepsItsPlaceholders(t *testing.T) {
	s := manifests(t)
	s.Write("given.yaml", "x: replaced")
	s.Write("upgrades/v1.1/apply/10-map.yaml", object("ConfigMap", "a", "", `data: {a: "${values.x} $${values.x} ${values."}`))
	s.Step(2, "upgrade", "--to", "v1.1", "--values", "given.yaml").Says("this placeholder would be applied as text")
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the text", field(s, "configmap/a", ".data.a"), "${values.x} $${values.x} ${values.")
}

func TestAChangedValueIsDriftOnlyWhereItWasUsed(t *testing.T) {
	s := valued(t, "{early: one, late: one, read: one}")
	s.Write("upgrades/v1.1/migrate/10-early.yaml", object("ConfigMap", "early", "", `data: {a: "${values.early}"}`))
	s.Script("v1.1/migrate/20-some.sh", "# step: values read\ncat $STEP_VALUES_FILE >/dev/null")
	s.Scripts("v1.1/migrate/30-none.sh", "v1.1/migrate/40-stop.sh")
	s.Write("upgrades/v1.1/apply/10-late.yaml", object("ConfigMap", "late", "", `data: {a: "${values.late}"}`))
	s.Write("fail-40-stop.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1")
	s.Remove("fail-40-stop.sh")
	s.Write("upgrades/values.yaml", "{early: two, late: two, read: one}")
	s.Step(3, "upgrade").Says("migrate/10-early.yaml, in the values").Omits("20-some", "30-none", "10-late")
	s.Write("upgrades/values.yaml", "{early: one, late: two, read: two}")
	s.Step(3, "upgrade").Says("migrate/20-some.sh, in the values").Omits("10-early", "30-none", "10-late")
	s.Write("upgrades/values.yaml", "# reordered\nread: 'one'\nlate: two\nearly: one\nunused: x\n")
	s.Step(0, "upgrade")
	harness.Equal(t, "the later value", field(s, "configmap/late", ".data.a"), "two")
	s.Write("upgrades/values.yaml", "{early: one, late: three, read: one}")
	s.Step(3, "sync").Says("apply/10-late.yaml, in a value or an input that it uses")
}

func TestNoValueReachesTheRecordOrALog(t *testing.T) {
	s := valued(t, "{key: Tenant Key, password: hunter2!, label: not a label, port: 99999}")
	hidden := []string{"Tenant Key", "hunter2", "aHVudGVy", "not a label", "99999"}
	for says, manifest := range map[string]string{
		"${values.key}":   object("ConfigMap", "a", "", `data: {"${values.key}": a}`),
		"${values.label}": action("Patch", `objects: [{kind: cm, name: probe}], patch: {metadata: {labels: {a: "${values.label}"}}}`),
		"${values.port}":  object("Service", "s", "", `spec: {ports: [{port: "${values.port}"}]}`),
		"***":             object("Secret", "s", "", `stringData: {url: "db://me:${values.password}@db"}`) + labelled("a", `a: "${values.password}"`),
	} {
		applyAs(s, labelled("probe", ""))
		s.Write("upgrades/v1.1/apply/10-bad.yaml", manifest)
		s.Step(1, "upgrade", "--to", "v1.1", "-o", "json").Says(says).Omits(hidden...)
		s.Shell(0, `kubectl -n "$STEP_NAMESPACE" get configmap step-default -o yaml`).Omits(hidden...)
	}
}

func TestOutputsAndVersionsReachManifestsAndSync(t *testing.T) {
	s := valued(t, "")
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\nprune: true\n")
	s.Write("upgrades/v1.1/migrate/10-count.sh", "printf 'replica-count=04\\nname=web\\n' >$STEP_OUTPUT_FILE")
	s.Write("upgrades/v1.1/apply/10-web.yaml", strings.NewReplacer("replicas: 0", "replicas: ${outputs.replica-count:number}",
		"image: a", `image: "${upgrade.from}-${upgrade.to}-${upgrade.release}"`).Replace(replicated(`"${outputs.name}"`, 0)))
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says("cannot be checked yet: ${outputs.name} is not known until its step runs")
	s.Step(0, "upgrade", "--to", "v1.1.2")
	s.Scripts("v1.2/prepare/10-a.sh")
	s.Step(0, "prepare", "--to", "v1.2")
	s.Step(0, "abort")
	s.Kubectl("delete", "deployment/web")
	s.Step(0, "sync").Says("/web created")
	harness.Equal(t, "the fields", field(s, "deployment/web", ".spec.replicas} {..containers[0].image"), "4 v1.0.0-v1.1.2-v1.1")
}
