package apiserver_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// manifests is a site whose objects go to its own namespace.
func manifests(t *testing.T) *harness.Site {
	t.Helper()
	s := site(t)
	s.Write("upgrades/step.yaml", "manifestNamespace: "+s.Namespace+"\n")
	return s
}

// object is a v1 object as YAML. Annotations are given without their prefix.
func object(kind, name, annotations, body string) string {
	if annotations != "" {
		annotations = "step.upgrade/" + strings.ReplaceAll(annotations, ", ", ", step.upgrade/")
	}
	return fmt.Sprintf("---\napiVersion: v1\nkind: %s\nmetadata: {name: %s, annotations: {%s}}\n%s\n", kind, name, annotations, body)
}

func deployment(name, configMap string) string {
	return fmt.Sprintf(`# step: no-wait
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: a, envFrom: [{configMapRef: {name: %s}}]}]}
`, name, configMap)
}

func applyAs(s *harness.Site, manifest string, flags ...string) {
	s.T.Helper()
	s.Write("other.yaml", manifest)
	s.Kubectl(append([]string{"apply", "-f", "other.yaml"}, flags...)...)
}

func takeField(s *harness.Site, manifest string) {
	s.T.Helper()
	applyAs(s, manifest, "--server-side", "--force-conflicts", "--field-manager=autoscaler")
}

func uid(s *harness.Site, object string) string { return field(s, object, ".metadata.uid") }

func TestConflicts(t *testing.T) {
	s := manifests(t)
	theirs, ours := object("ConfigMap", "app", "", "data: {size: small}"), object("ConfigMap", "app", "recreate: true", "data: {size: large}")
	takeField(s, theirs)
	before := uid(s, "configmap/app")
	s.Write("upgrades/v1.1/apply/10-app.yaml", ours)
	const conflict = `.data.size is owned by "autoscaler"`
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says("would fail", conflict)
	s.Step(1, "upgrade", "--to", "v1.1").Says(conflict)
	s.Step(0, "upgrade", "--force-conflicts")

	for revision, c := range []struct {
		option string
		code   int
		size   string
	}{{"force-conflicts", 1, "small"}, {"force-conflicts always", 0, "large"}} {
		s.Write("upgrades/v1.1/apply/10-app.yaml", "# step: "+c.option+"\n"+ours)
		takeField(s, theirs)
		s.Step(0, "upgrade", "--to", fmt.Sprint("v1.1.", revision+1))
		harness.Equal(t, "size", field(s, "configmap/app", ".data.size"), "large")
		takeField(s, theirs)
		s.With("STEP_FORCE_CONFLICTS=true").Step(c.code, "sync")
		harness.Equal(t, "size after sync", field(s, "configmap/app", ".data.size"), c.size)
	}
	harness.Equal(t, "UID", uid(s, "configmap/app"), before)
}

func TestObjectsFromKubectlApplyAreAdopted(t *testing.T) {
	s := manifests(t)
	applyAs(s, object("ConfigMap", "changed", "", "data: {a: old, dropped: x}")+object("ConfigMap", "same", "", "data: {a: new, dropped: x}"))
	s.Write("upgrades/v1.1/apply/10-app.yaml", object("ConfigMap", "changed", "", "data: {a: new}")+object("ConfigMap", "same", "", "data: {a: new}"))
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says("+  a: new", "/same: configured, and adopted from kubectl apply", "-  dropped: x").Omits("would fail")
	s.Step(0, "upgrade", "--to", "v1.1")
	for _, name := range []string{"changed", "same"} {
		harness.Equal(t, name, field(s, "configmap/"+name, ".data"), `{"a":"new"}`)
	}
}

// denyingWebhook has a real webhook deny an operation on the namespace's objects, in words that
// sound like the server's own, and repeat the object.
func denyingWebhook(s *harness.Site, operation string) {
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: strings.HasPrefix(review.Request.Name, "step-default"), Result: &metav1.Status{
			Code: 422, Reason: metav1.StatusReasonInvalid, Message: "field is immutable: " + string(review.Request.Object.Raw),
			Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: metav1.CauseTypeFieldValueInvalid, Message: "field is immutable"}}},
		}}
		_ = json.NewEncoder(w).Encode(review)
	}))
	s.T.Cleanup(hook.Close)
	bundle, err := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))
	harness.Must(s.T, err)
	s.Kubectl("create", "configmap", "probe")
	applyAs(s, fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks:
  - name: deny.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: %q, caBundle: %s}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [%[4]s]}]
`, s.Namespace, hook.URL, bundle, operation))
	harness.Slowly(s.T, "the webhook", func() bool {
		probe := `k() { kubectl -n "$STEP_NAMESPACE" "$@" --dry-run=server; }; k create configmap new && k label configmap probe a=b`
		return s.Launch(s.Command("sh", "-c", probe)).Wait().Code != 0
	})
}

func TestRecreate(t *testing.T) {
	t.Parallel()
	const frozen, changed = "immutable: true\ndata: {a: old}", "immutable: true\ndata: {a: new}"
	const claim = "spec: {accessModes: [%s], resources: {requests: {storage: 1Gi}}}"
	nothing := func(*harness.Site) {}
	for name, c := range map[string]struct {
		kind, annotations, old, new string
		meanwhile                   func(*harness.Site)
		says                        string // empty when it is replaced
	}{
		"an immutable field":  {"ConfigMap", "recreate: true", frozen, changed, nothing, ""},
		"not asked for":       {"ConfigMap", "", frozen, changed, nothing, "step.upgrade/recreate"},
		"an invalid manifest": {"ConfigMap", "recreate: true", frozen, "immutable: true\ndata: {a b: new}", nothing, "a valid config key"},
		"an unknown field":    {"ConfigMap", "recreate: true", frozen, changed + "\ndatta: {}", nothing, "datta"},
		"a conflict": {"ConfigMap", "recreate: true", frozen, changed,
			func(s *harness.Site) { takeField(s, object("ConfigMap", "app", "", frozen)) }, "is owned by"},
		"a webhook's denial": {"ConfigMap", "recreate: true", "data: {a: old}", "data: {a: new}",
			func(s *harness.Site) { denyingWebhook(s, "UPDATE") }, "admission webhook"},
		"a refused replacement": {"ConfigMap", "recreate: true", frozen, changed,
			func(s *harness.Site) { denyingWebhook(s, "CREATE") }, "would refuse its replacement"},
		"a volume claim": {"PersistentVolumeClaim", "recreate: true", fmt.Sprintf(claim, "ReadWriteOnce"), fmt.Sprintf(claim, "ReadWriteMany"), nothing, "never deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			s.Write("upgrades/v1.1/apply/10-app.yaml", "# step: no-wait\n"+object(c.kind, "app", c.annotations, c.old))
			s.Write("upgrades/v1.2/apply/10-app.yaml", "# step: no-wait\n"+object(c.kind, "app", c.annotations, c.new))
			s.Step(0, "upgrade", "--to", "v1.1")
			before := uid(s, c.kind+"/app")
			c.meanwhile(s)
			if c.says == "" {
				s.Step(0, "plan", "--to", "v1.2", "--diff").Says("/app: replaced")
				harness.Equal(t, "UID after the plan", uid(s, c.kind+"/app"), before)
				s.Step(0, "upgrade", "--to", "v1.2")
			} else {
				s.Step(1, "upgrade", "--to", "v1.2").Says(c.says)
			}
			harness.Equal(t, "whether it was kept", field(s, c.kind+"/app", ".metadata['uid','deletionTimestamp']") == before, c.says != "")
		})
	}
}

// versions lists the namespace's ConfigMaps, but for step's own.
func versions(s *harness.Site) string {
	return s.Kubectl("get", "configmaps", "-l", "!step.upgrade/record,!step.upgrade/inventory", "-o", "jsonpath={.items[*].metadata.name}")
}

func TestVersionsAndTheirReferrers(t *testing.T) {
	s := manifests(t)
	upgrade := func(code, patch int, value string) harness.Result {
		s.Write("upgrades/v1.1/apply/10-config.yaml", object("ConfigMap", "conf", "versioned: true, num-versions: 1", "data: {a: "+value+"}"))
		return s.Step(code, "upgrade", "--to", fmt.Sprint("v1.1.", patch))
	}
	s.Scripts("v1.1/apply/20-between.sh")
	s.Write("upgrades/v1.1/apply/30-app.yaml", deployment("app", "conf"))
	upgrade(0, 0, "one")
	upgrade(0, 1, "one")
	harness.Equal(t, "versions", versions(s), "conf-ver-1")

	applyAs(s, deployment("someone-elses", "conf-ver-1"))
	s.Write("fail-20-between.sh", "")
	upgrade(1, 2, "two")
	harness.Equal(t, "the reference", field(s, "deployment/app", "..configMapRef.name"), "conf-ver-1")
	s.Remove("fail-20-between.sh")
	upgrade(0, 2, "two").Says("conf-ver-1 is kept, as Deployment")
	harness.Equal(t, "the reference after a resume", field(s, "deployment/app", "..configMapRef.name"), "conf-ver-2")

	upgrade(0, 3, "three")
	harness.Equal(t, "versions", versions(s), "conf-ver-1 conf-ver-3")
	s.Kubectl("delete", "deployment/someone-elses")
	s.Step(0, "sync").Says("conf-ver-1 pruned")
	harness.Equal(t, "versions", versions(s), "conf-ver-3")
}

func TestASlipInAReferrersKindPrunesNoVersion(t *testing.T) {
	s := manifests(t)
	settings := s.Read("upgrades/step.yaml")
	write := func(kind, value string) {
		s.Write("upgrades/step.yaml", settings+"references: [{kind: "+kind+", path: metadata.labels.conf, to: ConfigMap}]\n")
		s.Write(appStep, object("ConfigMap", "conf", "versioned: true, num-versions: 1", "data: {a: "+value+"}"))
	}
	write("Ingres", "one")
	s.Step(0, "upgrade", "--to", "v1.1")
	write("Ingres", "two")
	s.Step(0, "upgrade", "--to", "v1.1.1").Says("old versions were kept", "did you mean Ingress")
	harness.Equal(t, "versions", versions(s), "conf-ver-1 conf-ver-2")
	write("NotInstalled", "two")
	s.Step(0, "upgrade", "--to", "v1.1.2").Says(`serves no kind "NotInstalled"`)
	harness.Equal(t, "versions", versions(s), "conf-ver-2")
}

func TestRenewalByAge(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-all.yaml", deployment("app", "conf")+
		object("ConfigMap", "conf", "versioned: true, max-duration: 15s", "")+object("Secret", "plain", "max-duration: 15s", "")+object("Secret", "young", "max-duration: 1h", ""))
	// Ages go by the server's clock, so nothing ages for a run that sees that clock stand still.
	atFirst := s.With()
	withClock(atFirst)(time.Now().Format(time.RFC3339))
	s.Step(0, "upgrade", "--to", "v1.1")
	plain, young, history := uid(s, "secret/plain"), uid(s, "secret/young"), s.Step(0, "history").Stdout
	atFirst.Step(0, "sync").Says("Nothing changed", "conf-ver-1 is next due for renewal at", "Secret "+s.Namespace+"/plain is next due")
	harness.Equal(t, "history", s.Step(0, "history").Stdout, history)

	harness.Slowly(t, "both renewals", func() bool {
		s.Step(0, "sync")
		return uid(s, "secret/plain") != plain && versions(s) != "conf-ver-1"
	})
	born := func(object string) time.Time {
		at, err := time.Parse(time.RFC3339, field(s, object, ".metadata.creationTimestamp"))
		harness.Must(t, err)
		return at
	}
	if age := born("configmap/conf-ver-2").Sub(born("configmap/conf-ver-1")); age < 15*time.Second {
		t.Fatalf("renewed at the age of %s", age)
	}
	harness.Equal(t, "the reference", field(s, "deployment/app", "..configMapRef.name"), "conf-ver-2")
	harness.Equal(t, "the young Secret", uid(s, "secret/young"), young)
	s.Step(0, "history").Says("synced", "conf-ver-2 new version")
}

func TestAReferrerFollowsARenewalAfterAResume(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-config.yaml", object("ConfigMap", "conf", "versioned: true, num-versions: 1, max-duration: 5s", ""))
	s.Scripts("v1.1/apply/20-between.sh")
	s.Write("upgrades/v1.1/apply/30-app.yaml", deployment("app", "conf"))
	s.Step(0, "upgrade", "--to", "v1.1.0")
	harness.Slowly(t, "the first version to age", func() bool {
		return strings.Contains(s.Step(0, "plan", "--to", "v1.1.1", "--diff").Stdout, "conf-ver-2: new version")
	})

	s.Write("fail-20-between.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1.1")
	harness.Equal(t, "versions", versions(s), "conf-ver-1 conf-ver-2")
	harness.Equal(t, "the reference", field(s, "deployment/app", "..configMapRef.name"), "conf-ver-1")

	s.Remove("fail-20-between.sh")
	s.Step(0, "upgrade", "--to", "v1.1.1")
	harness.Equal(t, "the reference after a resume", field(s, "deployment/app", "..configMapRef.name"), "conf-ver-2")
	harness.Equal(t, "versions after a resume", versions(s), "conf-ver-2")
}

func TestSyncLeavesOutWhatRunsOnce(t *testing.T) {
	s := manifests(t)
	s.Scripts("v1.1/apply/10-a.sh")
	s.Write("upgrades/v1.1/migrate/10-m.yaml", object("ConfigMap", "migrated", "", ""))
	s.Write("upgrades/v1.1/apply/20-once.yaml", "# step: once\n"+object("ConfigMap", "once", "", ""))
	s.Write("upgrades/v1.1/apply/30-skipped.yaml", object("ConfigMap", "skipped", "", ""))
	s.Write("upgrades/v1.1/apply/40-app.yaml", "# step: no-wait\n"+object("ConfigMap", "app", "", "")+
		"---\napiVersion: batch/v1\nkind: Job\nmetadata: {name: job}\nspec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}\n")
	s.Step(0, "prepare", "--to", "v1.1", "--skip", "apply/30-skipped.yaml", "--reason", "unwanted")
	s.Step(3, "sync")
	s.Step(0, "upgrade")
	s.Kubectl("delete", "configmap/migrated", "configmap/once", "configmap/app", "job/job")
	s.Step(0, "sync").Says("/app created")
	harness.Equal(t, "ConfigMaps", versions(s), "app")
	harness.Equal(t, "Jobs", s.Kubectl("get", "jobs", "-o", "name"), "")
	s.Ran("apply/10-a.sh")
}

func TestANewKindInANewNamespace(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-all/2-widget.yaml", "apiVersion: test.example.com/v1\nkind: Widget\nmetadata: {name: w}\n---\n"+
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c, namespace: "+s.Namespace+"-new}\n")
	s.Write("upgrades/v1.1/apply/10-all/3-base.yaml", object("Namespace", s.Namespace+"-new", "", "")+`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.test.example.com}
spec:
  group: test.example.com
  names: {kind: Widget, plural: widgets}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`)
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says("/w: cannot be checked yet", "-new/c: cannot be checked yet").Omits("would fail")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Kubectl("get", "widget/w")
}

func TestSecretValuesAreMasked(t *testing.T) {
	s := manifests(t)
	secret := func(password string) string {
		return object("Secret", "db", "", "stringData: {password: "+password+", user: same-as-ever}")
	}
	applyAs(s, secret("old-hunter1"))
	s.Write("upgrades/v1.1/apply/10-secret.yaml", secret("new-hunter2"))
	values := []string{"hunter", "same-as-ever", "b2xkLWh1bnRlcjE", "bmV3LWh1bnRlcjI", "c2FtZS1hcy1ldmVy"}
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says("-  password: '*** (before)'", "+  password: '*** (after)'").Omits(values...)
	denyingWebhook(s, "UPDATE")
	s.Step(0, "plan", "--to", "v1.1", "--diff", "-o", "json").Says("would fail").Omits(values...)
	s.Step(1, "upgrade", "--to", "v1.1").Says("admission webhook").Omits(values...)
	s.Shell(0, `kubectl -n "$STEP_NAMESPACE" get configmap step-default -o yaml`).Omits(values...)
}

func TestAllFailuresOfAStepAreReportedTogether(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-all.yaml", deployment("app", "good")+object("ConfigMap", "good", "", "")+
		object("ConfigMap", "Bad_One", "", "")+object("Service", "no-ports", "", ""))
	s.Step(1, "upgrade", "--to", "v1.1").Says("2 objects failed", "/Bad_One: ", "/no-ports: ")
	harness.Equal(t, "Deployments started without their config", s.Kubectl("get", "deployments", "-o", "name"), "")
}

func TestExportedObjectsAndKustomizations(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	name := s.Namespace
	s.Kubectl("create", "configmap", name, "--from-literal=a=b")
	exported := s.Kubectl("get", "configmaps", "-o", "yaml", "--show-managed-fields")
	s.Kubectl("delete", "configmap", name)
	s.Write("upgrades/v1.1/apply/10-exported.yaml", "\ufeff"+strings.ReplaceAll(exported, "\n", "\r\n"))
	s.Write("upgrades/v1.1/apply/20-built/kustomization.yaml", "# step: timeout 1m\nnamePrefix: built-\nresources: [../_base]\n")
	s.Write("upgrades/v1.1/apply/_base/kustomization.yaml", "resources: [object.yaml]\n")
	s.Write("upgrades/v1.1/apply/_base/object.yaml", object("ConfigMap", name, "", ""))
	config := server.Kubeconfig("test")
	config.Contexts["test"].Namespace = "kube-public"
	s.UseKubeconfig(config)
	s.Step(0, "upgrade", "--to", "v1.1", "--install")
	harness.Equal(t, "the exported value", field(s, "configmap/"+name, ".data.a"), "b")
	s.Kubectl("get", "-n", "default", "configmap/built-"+name)

	s.Write("upgrades/v1.1/apply/_base/object.yaml", object("ConfigMap", name, "", "data: {c: d}"))
	s.Step(3, "sync").Says("apply/20-built")
}
