package apiserver_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file has the cases in which a Helm step has to end as the helm program does.

// bare is a site whose chart has one template.
func bare(s *harness.Site, template string) *harness.Site {
	s.Write(shopChart+"/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write(shopChart+"/templates/all.yaml", template)
	s.Write(shopStep, helmStep(""))
	return s
}

const settingsTemplate = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {values: {{ toJson .Values | quote }}}}"

func TestTheFirstStepDoesNotDropTheValuesThatHelmGave(t *testing.T) {
	s := bare(manifests(t), settingsTemplate)
	s.Scripts("v1.1/migrate/10-first.sh")
	s.Write(shopChart+"/values.yaml", "{db: {host: builtin, port: 5432}, encrypt: false}")
	s.Helm("helm3", "install", "shop", shopChart, "--set", "db.host=prod-hunter2,db.port=5432,encrypt=true")
	s.Step(3, "upgrade", "--to", "v1.1").Says("would drop: db.host, encrypt.", "--adopt").Omits("hunter2")
	s.Ran()
	s.Write(shopStep, "# step: no-preflight\n"+helmStep(", values: {encrypt: true}"))
	s.Step(1, "upgrade", "--to", "v1.1").Says("would drop: db.host.")
	harness.Equal(t, "the history", revisions(s, "helm4"), "deployed")

	s.Write(shopStep, helmStep(", values: {encrypt: true, db: {host: another}}"))
	s.Step(0, "upgrade")
	s.Write(shopStep, helmStep(""))
	s.Step(0, "upgrade", "--to", "v1.1.1")
	harness.Equal(t, "the values, once they are the step's own", field(s, "cm/app", ".data.values"), `{"db":{"host":"builtin","port":5432},"encrypt":false}`)
}

func TestALaterHopMayDropValuesThatTheFirstHasKept(t *testing.T) {
	s := bare(manifests(t), settingsTemplate)
	s.Helm("helm4", "install", "shop", shopChart, "--set", "old=true")
	s.Write(shopStep, helmStep(", values: {old: true}"))
	s.Write("upgrades/v1.2/apply/10-shop.yaml", action("Helm", "release: shop, chart: ../../v1.1/chart"))
	s.Step(0, "upgrade", "--to", "v1.2", "--through")
	harness.Equal(t, "the values", field(s, "cm/app", ".data.values"), "{}")
}

const installOnlySecret = `apiVersion: v1
kind: Secret
metadata: {name: db}
data: { {{- if .Release.IsInstall }}dropped: b25l{{ end -}} }
stringData:
  user: app
  {{- if .Release.IsInstall }}
  password: {{ randAlphaNum 16 | quote }}
  {{- end }}
`

func TestAPasswordThatOnlyTheInstallationRendersStays(t *testing.T) {
	t.Parallel()
	byStep := func(fields string) func(s *harness.Site) {
		return func(s *harness.Site) {
			s.Write(shopStep, helmStep(fields))
			s.Step(0, "upgrade", "--to", "v1.1")
		}
	}
	for name, c := range map[string]struct {
		install func(s *harness.Site)
		method  string
	}{
		"by helm 3":              {func(s *harness.Site) { s.Helm("helm3", "install", "shop", shopChart) }, "Update"},
		"by a step":              {byStep(""), "Apply"},
		"by a step, client-side": {byStep(", serverSide: false"), "Update"},
		"with the key owned as data": {func(s *harness.Site) {
			byStep("")(s)
			s.Kubectl("patch", "secret/db", "--type=json", "-p", `[{"op": "add", "path": "/metadata/managedFields/0/fieldsV1/f:data/f:password", "value": {}}]`)
		}, "Apply"},
	} {
		t.Run(name, func(t *testing.T) {
			s := bare(manifests(t), installOnlySecret)
			c.install(s)
			password := field(s, "secret/db", ".data.password")
			s.Write(shopStep, helmStep(""))
			s.Step(0, "plan", "--to", "v1.1.1", "--diff").Omits(password)
			s.Step(0, "upgrade", "--to", "v1.1.1")
			s.Step(0, "upgrade", "--to", "v1.1.2")
			harness.Equal(t, "the password", field(s, "secret/db", ".data.password"), password)
			harness.Equal(t, "a key that has left data", field(s, "secret/db", ".data.dropped"), "")
			harness.Equal(t, "the method", s.Kubectl("get", "secret/db", "--show-managed-fields", "-o", "jsonpath={.metadata.managedFields[*].operation}"), c.method)
		})
	}
}

func TestAnInstallationThatHasMadeNoObjectStartsAgain(t *testing.T) {
	s := bare(manifests(t), installOnlySecret)
	s.Write(shopChart+"/templates/hook.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.name }}, annotations: {helm.sh/hook: pre-install}}}")
	s.Write(shopStep, helmStep(", values: {name: NOT_VALID}"))
	s.Step(1, "upgrade", "--to", "v1.1").Says("a pre-install hook did not succeed")
	s.Write(shopStep, helmStep(", values: {name: valid}"))
	s.Step(0, "upgrade")
	harness.Equal(t, "the hook", versions(s), "valid")
	harness.Equal(t, "whether there is a password", field(s, "secret/db", ".data.password") != "", true)
}

func TestAClientSideResumeSendsOnePatch(t *testing.T) {
	const web = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web, env: [{name: KEY, %s}]}]}}}}`
	s := bare(manifests(t), fmt.Sprintf(web, "value: plain"))
	s.Helm("helm3", "install", "shop", shopChart)
	s.Write(shopStep, "# step: no-wait\n"+helmStep(""))
	s.Write(shopChart+"/templates/all.yaml", fmt.Sprintf(web, "valueFrom: {secretKeyRef: {name: db, key: key}}"))
	s.Write(shopChart+"/templates/first.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: "+s.Namespace+"-late}}")
	s.Step(1, "upgrade", "--to", "v1.1")
	s.Kubectl("create", "namespace", s.Namespace+"-late")
	s.Step(0, "upgrade")
	harness.Equal(t, "the variable", field(s, "deploy/web", "..env[0].value}|{..env[0].valueFrom.secretKeyRef.name"), "|db")
}

func TestAClientSideCustomResourceKeepsAnEditOfWhatTheChartLeavesAlone(t *testing.T) {
	s := manifests(t)
	bare(s, "{apiVersion: "+s.Namespace+".example.com/v1, kind: Note, metadata: {name: a}, spec: {text: {{ .Values.text }}, copies: 1}}")
	s.Write(shopChart+"/crds/notes.yaml", storedIn(s, "v1"))
	s.Helm("helm3", "install", "shop", shopChart, "--set", "text=old")
	note := "notes." + s.Namespace + ".example.com/a"
	s.Kubectl("patch", note, "--type=merge", "-p", `{"spec": {"text": "edited", "copies": 5}}`)
	s.Write(shopStep, helmStep(", values: {text: new}"))
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the Note", field(s, note, ".spec"), `{"copies":5,"text":"new"}`)
}

func TestAChartMayHaveTheNamespaceThatItsStepCreates(t *testing.T) {
	eachKill(t, func(s *harness.Site) {
		s.Step(0, "baseline", "v1.0")
		bare(s, "{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }}, labels: {tier: web}}}")
		s.Write(shopStep, helmStep(", createNamespace: true, namespace: "+s.Namespace+"-own"))
	}, func(s *harness.Site) {
		harness.Equal(s.T, "its label", field(s, "namespace/"+s.Namespace+"-own", ".metadata.labels.tier"), "web")
	})
}

func TestARevisionThatCannotBeStoredStopsTheRunBeforeItsFirstStep(t *testing.T) {
	s := bare(manifests(t), settingsTemplate)
	s.Scripts("v1.1/migrate/10-first.sh")
	noise := make([]byte, 800_000)
	_, err := rand.Read(noise)
	harness.Must(t, err)
	s.Write(shopChart+"/manual.pdf", string(noise))
	s.Step(3, "upgrade", "--to", "v1.1").Says("has a limit of 1 MiB", ".helmignore")
	s.Ran()
	s.Write(shopChart+"/manual.pdf", string(noise[:740_000]))
	s.Step(0, "upgrade", "--to", "v1.1")
}

func TestAChartSeesOnlyTheCRDsThatEarlierStepsHaveLeft(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags []string
		want  string
	}{
		"applied": {want: "true"},
		"skipped": {flags: []string{"--skip", "apply/05-crd.yaml", "--reason", "not here"}, want: "false"},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			bare(s, `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {has: "{{ .Capabilities.APIVersions.Has "`+s.Namespace+`.example.com/v1" }}"}}`)
			s.Write("upgrades/v1.1/apply/05-crd.yaml", storedIn(s, "v1"))
			s.Step(0, append([]string{"upgrade", "--to", "v1.1"}, c.flags...)...)
			harness.Equal(t, "what the chart saw", field(s, "cm/app", ".data.has"), c.want)
		})
	}
}

func TestTheLastGoodRevisionOutlastsFailedOnes(t *testing.T) {
	s := bare(manifests(t), "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.name }}}}").With("HELM_MAX_HISTORY=2")
	s.Helm("helm4", "install", "shop", shopChart, "--set", "name=good")
	s.Write(shopStep, helmStep(", values: {name: NOT_VALID}"))
	for range 2 {
		s.Step(1, "upgrade", "--to", "v1.1")
		harness.Equal(t, "the history", revisions(s, "helm4"), "deployed failed")
	}
	s.Write(shopStep, helmStep(", values: {name: better}"))
	s.Step(0, "upgrade")
	s.Helm("helm4", "rollback", "shop", "1")
	harness.Equal(t, "ConfigMaps", versions(s), "good")
}

func TestARevisionThatCannotBeReadIsNotPassedOver(t *testing.T) {
	s := bare(manifests(t), installOnlySecret)
	s.Helm("helm4", "install", "shop", shopChart)
	s.Helm("helm4", "upgrade", "shop", shopChart)
	spoil := func(revision string) {
		s.Kubectl("patch", "secret/sh.helm.release.v1.shop.v"+revision, "-p", `{"stringData": {"release": "spoilt"}}`)
	}
	spoil("1")
	s.Step(0, "upgrade", "--to", "v1.1")
	spoil("3")
	s.Step(1, "upgrade", "--to", "v1.1.1").Says("revision 3 cannot be read; restore the Secret sh.helm.release.v1.shop.v3")
}

func TestAProxysNotFoundIsNoAnswerToALookup(t *testing.T) {
	s := bare(manifests(t), `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {found: "{{ len (lookup "v1" "Secret" .Release.Namespace "db") }}"}}`)
	proxied := s.With()
	server.Intercept(proxied, func(w http.ResponseWriter, r *http.Request) bool {
		lost := strings.HasSuffix(r.URL.Path, "/secrets/db")
		if lost {
			http.NotFound(w, r)
		}
		return lost
	})
	proxied.Step(3, "upgrade", "--to", "v1.1").Says("a 404 that does not come from the API server")
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "what the chart found", field(s, "cm/app", ".data.found"), "0")
}

func TestARefusalHasALineForEachOfAChartsObjects(t *testing.T) {
	s := bare(manifests(t), labelled("one", "")+labelled("two", ""))
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	applyAs(s, labelled("one", "")+labelled("two", ""))
	said := s.Step(3, "upgrade", "--to", "v1.1").Says("/one: exists", "/two: exists").Omits(`\n`)
	harness.Equal(t, "the findings", strings.Count(said.Stderr, "would fail: Helm release"), 2)
}

func TestRenderAsksOnlyAClusterThatIsNamed(t *testing.T) {
	s := bare(manifests(t), `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a: "is {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "v1/Pod" }}"}}`)
	version, err := server.Client.ServerVersion()
	harness.Must(t, err)
	s.Step(0, "render", "--context", "test").Says(version.GitVersion + " true").Omits("WRN")
	s.Step(0, "render").Says(" false", "charts are rendered for Kubernetes v1.")
}
