package apiserver_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// web is a Deployment with more in its spec, its pod's spec and its container.
func web(spec, pod, container string) string {
	return fmt.Sprintf(`# step: no-wait
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {%s selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {%s containers: [{%s name: app}]}}}
`, spec, pod, container)
}

const appStep = "upgrades/v1.1/apply/10-app.yaml"

func TestAdoptMakesTheManifestTheWholeObject(t *testing.T) {
	t.Parallel()
	old := web("", "serviceAccountName: old,", "image: one, env: [{name: KEPT, value: a}, {name: DROPPED, value: b}], livenessProbe: {exec: {command: [ok]}},")
	next := func(image string) string {
		return web("", "", "image: "+image+", env: [{name: KEPT, value: a}], livenessProbe: {tcpSocket: {port: 80}},")
	}
	for installer, command := range map[string]string{
		"kubectl-create":     "create -f old.yaml",
		"kubectl":            "apply --server-side -f old.yaml",
		"helm":               "apply --server-side --field-manager helm -f old.yaml",
		"before-first-apply": "create -f old.yaml",
		"another tool":       "create --field-manager='another tool' -f old.yaml",
	} {
		t.Run(installer, func(t *testing.T) {
			s := manifests(t)
			s.Write("old.yaml", old)
			s.Shell(0, "kubectl -n $STEP_NAMESPACE "+command)
			if installer == "before-first-apply" {
				s.Kubectl("patch", "deployment/web", "--type=merge", "-p", `{"metadata":{"managedFields":[{}]}}`)
			} else {
				s.Kubectl("patch", "deployment/web", "--field-manager=controller", "-p", `{"spec":{"replicas":7}}`)
			}
			s.Write(appStep, "# step: adopt 'another tool'\n"+next("two"))
			if run := s.Step(0, "upgrade", "--to", "v1.1"); installer == "helm" {
				run.Says("whose release still exists", "helm uninstall")
			}
			s.Write("fresh.yaml", strings.Replace(next("two"), "name: web", "name: fresh", 1))
			s.Kubectl("create", "-f", "fresh.yaml")
			harness.Equal(t, "the template", field(s, "deployment/web", ".spec.template"), field(s, "deployment/fresh", ".spec.template"))
			if installer != "before-first-apply" {
				harness.Equal(t, "the controller's field", field(s, "deployment/web", ".spec.replicas"), "7")
			}
			s.Write(appStep, next("three"))
			s.Step(0, "upgrade", "--to", "v1.1.1").Omits("WRN")
		})
	}
}

func TestWhatAnInstallerStillOwnsIsNamed(t *testing.T) {
	s := manifests(t)
	s.Write("old.yaml", web("", "", "image: one, env: [{name: DROPPED, value: b}],"))
	s.Kubectl("create", "-f", "old.yaml")
	s.Write(appStep, web("", "", "image: two,"))
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says("would fail", "--adopt")
	s.Step(0, "plan", "--to", "v1.1", "--diff", "--adopt").Says("adopted from kubectl-create", "- name: DROPPED").Omits("-        imagePullPolicy")
	const stays = `.env, which the manifest lacks and "kubectl-create" owns`
	s.Step(0, "plan", "--to", "v1.1", "--diff", "--force-conflicts").Says(stays)
	s.Step(0, "upgrade", "--to", "v1.1", "--force-conflicts").Says(stays)
	harness.Equal(t, "variables", field(s, "deployment/web", "..env[*].name"), "DROPPED")
	s.Step(0, "upgrade", "--to", "v1.1.1", "--adopt")
	harness.Equal(t, "variables", field(s, "deployment/web", "..env[*].name"), "")
}

func TestDefaultsDoNotStandInTheWay(t *testing.T) {
	t.Parallel()
	set := func(spec string) string {
		return strings.Replace(web(spec, "", "image: a,"), "Deployment", "StatefulSet", 1)
	}
	for name, c := range map[string]struct{ before, after, object, path, want string }{
		"Recreate":            {web("", "", "image: a,"), web("strategy: {type: Recreate},", "", "image: b,"), "deployment/web", ".spec.strategy", `{"type":"Recreate"}`},
		"and back":            {web("strategy: {type: Recreate},", "", "image: a,"), web("", "", "image: a,"), "deployment/web", ".spec.strategy.type", "RollingUpdate"},
		"OnDelete":            {set(""), set("updateStrategy: {type: OnDelete},"), "statefulset/web", ".spec.updateStrategy", `{"type":"OnDelete"}`},
		"a dropped account":   {web("", "serviceAccountName: old,", "image: a,"), web("", "", "image: a,"), "deployment/web", "..serviceAccountName", ""},
		"a blank label":       {object("ConfigMap", "c", "", ""), "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {tier: }}}", "configmap/c", ".metadata.labels", `{"tier":""}`},
		"a dropped node port": {object("Service", "web", "", "spec: {type: NodePort, ports: [{port: 80}]}"), object("Service", "web", "", "spec: {ports: [{port: 80}]}"), "service/web", ".spec.type", "ClusterIP"},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			s.Write(appStep, c.before)
			s.Step(0, "upgrade", "--to", "v1.1")
			s.Write(appStep, c.after)
			s.Step(0, "plan", "--to", "v1.1.1", "--diff").Omits("would fail", "cannot be checked", "unchanged")
			s.Step(0, "upgrade", "--to", "v1.1.1")
			harness.Equal(t, c.path, field(s, c.object, c.path), c.want)
		})
	}
}

func TestAPlaceholderDoesNotFightItsController(t *testing.T) {
	s := manifests(t)
	hooks := func(bundle string) string {
		return "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: " + s.Namespace + "}, webhooks: [" +
			"{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: a, name: a}, caBundle: " + bundle + "}}]}"
	}
	takeField(s, "---\n"+hooks("cmVhbA=="))
	s.Write(appStep, hooks("Cg=="))
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the bundle", field(s, "validatingwebhookconfiguration/"+s.Namespace, "..caBundle"), "cmVhbA==")
}

func TestRecreateKnowsCELRules(t *testing.T) {
	s := manifests(t)
	definition, widget := widgets(s, `plain: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]},
    worded: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: pick a new name}]},
    growing: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf, message: it only grows}]}`)
	for i, c := range []struct {
		fields string
		code   int
		says   string
	}{{"a a 2", 0, ""}, {"b a 2", 0, "replaced"}, {"b b 2", 0, "replaced"}, {"b b 1", 1, "it only grows"}} {
		f := strings.Fields(c.fields)
		s.Write(appStep, definition+widget+fmt.Sprintf("plain: %s\nworded: %s\ngrowing: %s\n", f[0], f[1], f[2]))
		s.Step(c.code, "upgrade", "--to", fmt.Sprint("v1.1.", i)).Says(c.says)
	}
}

func TestAVersionedJobIsNotStartedAgainByAResume(t *testing.T) {
	s := manifests(t)
	setTimeout := s.StepWithTimeout(appStep, `{apiVersion: batch/v1, kind: Job, metadata: {name: schema, annotations: {step.upgrade/versioned: true}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: m}]}}}}`)
	s.TimesOut(setTimeout, "schema-ver-1: not ready", "upgrade", "--to", "v1.1")
	s.TimesOut(setTimeout, "schema-ver-1: awaited", "upgrade")
	harness.Equal(t, "Jobs", s.Kubectl("get", "jobs", "-o", "jsonpath={..metadata.name}"), "schema-ver-1")
}

func TestReadyRules(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+`ready: [{kind: gadgets, when: "object.status.phase == 'Completed'", failIf: "object.status.phase == 'Failed'"}]`)
	definition, widget := widgets(s, "status: {type: object, properties: {phase: {type: string}}}")
	setTimeout := s.StepWithTimeout(appStep, definition+widget)
	s.TimesOut(setTimeout, "not ready: object.status.phase == 'Completed' reads something", "upgrade", "--to", "v1.1")
	setTimeout(harness.Patience.String())
	s.Kubectl("patch", gadget(s), "--type=merge", "-p", `{"status":{"phase":"Failed"}}`)
	s.Step(1, "upgrade").Says("failed: object.status.phase == 'Failed'")
	s.Kubectl("patch", gadget(s), "--type=merge", "-p", `{"status":{"phase":"Completed"}}`)
	s.Step(0, "upgrade")
}

func TestADiffIsMinimalAndMasksOnlySecrets(t *testing.T) {
	s := manifests(t)
	big := func(changed string) string {
		text := "data:\n  role: cluster-admin\n"
		for i := 1000; i < 6000; i++ {
			text += fmt.Sprintf("  k%d: %s\n", i, map[bool]string{true: changed, false: "same"}[i%25 == 0])
		}
		return object("ConfigMap", "big", "", text)
	}
	s.Write(appStep, big("old"))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Write(appStep, big("new")+object("Secret", "login", "", "stringData: {user: admin, password: horse, MIIhunter2xyz: ''}")+
		object("ConfigMap", "role", "", "data: {name: cluster-admin, url: 'db://app:horse@db'}"))
	diff := s.Step(0, "plan", "--to", "v1.1.1", "--diff").Says("name: cluster-admin").Omits("hunter2", "horse").Stdout
	harness.Equal(t, "removed lines", strings.Count(diff, "\n  -  k"), 200)
	if strings.Index(diff, "/role: created") > strings.Index(diff, "@@") {
		t.Error("the summary does not come first")
	}
}

func TestAdoptGoesByWhatIsStored(t *testing.T) {
	t.Parallel()
	const definition = "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.adopt.example.com}, spec: {group: adopt.example.com, scope: Cluster, " +
		"names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}], " +
		"conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: a}, caBundle: '%s'}}}}}"
	other := strings.NewReplacer("adopt.example", "other.example", ", caBundle: ''", "")
	ca := base64.StdEncoding.EncodeToString(server.Config.CAData)
	for name, c := range map[string]struct{ before, after, object, path, want string }{
		"a dropped caBundle": {other.Replace(fmt.Sprintf(definition, ca)), other.Replace(fmt.Sprintf(definition, "")), "crd/things.other.example.com", "..caBundle", ""},
		"stringData":         {object("Secret", "a", "", "stringData: {kept: a, dropped: b}"), object("Secret", "a", "", "stringData: {kept: a}"), "secret/a", ".data", `{"kept":"YQ=="}`},
		"an empty caBundle":  {fmt.Sprintf(definition, ca), fmt.Sprintf(definition, ""), "crd/things.adopt.example.com", "..caBundle", ca},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			applyAs(s, c.before, "--server-side")
			s.Write(appStep, c.after)
			s.Step(0, "upgrade", "--to", "v1.1", "--adopt")
			harness.Equal(t, c.path, field(s, c.object, c.path), c.want)
		})
	}
}

func TestAReplacementThatNeedsMoreQuotaIsNotStarted(t *testing.T) {
	s := manifests(t)
	s.Write(appStep, object("Service", "a", "recreate: true", "spec: {clusterIP: None, selector: {a: b}, ports: [{port: 80}]}"))
	s.Step(0, "upgrade", "--to", "v1.1")
	before := uid(s, "service/a")
	s.Kubectl("create", "quota", "full", "--hard=services=1")
	s.Kubectl("patch", "quota/full", "--subresource=status", "--type=merge", "-p", `{"status":{"hard":{"services":"1"},"used":{"services":"1"}}}`)
	harness.Slowly(t, "the quota", func() bool {
		return s.Launch(s.Command("kubectl", "-n", s.Namespace, "create", "service", "externalname", "b", "--external-name=b", "--dry-run=server")).Wait().Code != 0
	})
	s.Write(appStep, object("Service", "a", "recreate: true", "spec: {type: NodePort, clusterIP: 10.0.0.9, selector: {a: b}, ports: [{port: 80}]}"))
	s.Step(1, "upgrade", "--to", "v1.1.1").Says("was kept")
	harness.Equal(t, "UID", uid(s, "service/a"), before)
}

func TestAdoptionTakesNoFieldThatAnotherSetsMeanwhile(t *testing.T) {
	s := manifests(t)
	direct := s.With()
	applyAs(s, object("ConfigMap", "app", "", "data: {a: old}"))
	s.Write("upgrades/v1.1/apply/10-app.yaml", object("ConfigMap", "app", "", "data: {a: new, b: ours}"))
	var applies atomic.Int32
	server.Intercept(s, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch") && applies.Add(1) == 2 {
			takeField(direct, object("ConfigMap", "app", "", "data: {b: theirs}"))
		}
		return false
	})
	s.Step(1, "upgrade", "--to", "v1.1").Says(`.data.b is owned by "autoscaler"`)
	harness.Equal(t, "the field", field(direct, "configmap/app", ".data.b"), "theirs")
}
