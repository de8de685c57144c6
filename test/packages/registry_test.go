package packages_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file is about --registry.

const chartWithImages = `apiVersion: v1
kind: ConfigMap
metadata: {name: chart}
data:
  config: |+
    helper: {{ .Values.helper }}

  split: {{ .Values.host }}/vendor/app:v1
  number: "0123"
---
apiVersion: v1
kind: PodTemplate
metadata: {name: hook, annotations: {helm.sh/hook: "post-install,post-upgrade,post-rollback"}}
template: {spec: {containers: [{name: hook, image: "{{ .Values.host }}/vendor/app:v1"}]}}
`

// mirrored has the images of twoImages in a site's registry, and more steps that name them.
func mirrored(t *testing.T) (s *harness.Site, source, site *harness.Registry, app, helper string) {
	s, source, app, helper = twoImages(t)
	s.Write("upgrades/chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	s.Write("upgrades/chart/templates/all.yaml", chartWithImages)
	s.Write("upgrades/v1.0/apply/20-chart.yaml", fmt.Sprintf(
		"{apiVersion: step.upgrade/v1, kind: Helm, release: app, chart: ../../chart, values: {helper: %q, host: '${upgrade.registry}/%s'}}",
		helper, strings.ReplaceAll(source.Host, ":", "-")))
	s.Write("upgrades/v1.0/apply/30-patch.yaml", fmt.Sprintf(
		"{apiVersion: step.upgrade/v1, kind: Patch, objects: [{kind: ConfigMap, name: chart}], patch: {data: {patched: %q}}}", helper))
	s.Script("v1.0/apply/40-last.sh", `echo "$STEP_REGISTRY" >registry`)
	site = openRegistry(t)
	return s, source, site, app, helper
}

func TestEveryReferenceMovesAndTheRecordRemembers(t *testing.T) {
	s, source, site, app, helper := mirrored(t)
	registry := site.Host + "/shop"
	harness.Equal(t, "the list", s.Step(0, "images").Stdout, app+"\n"+helper+"\n")
	s.Step(0, "render", "--registry", registry).Omits(source.Host)
	refusal := s.Step(3, "upgrade", "--install", "--to", "v1.0", "--registry", registry).Says(registry+" lacks images", site.Mirrored("shop", helper))
	s.Ran()
	s.Shell(0, strings.Join(harness.Offers(refusal.Stderr), "\n"))

	pinned := site.Mirrored("shop", app) + "@" + source.Digest(app)
	isMoved := func() {
		t.Helper()
		harness.Equal(t, "the container", imageOf(s, "app"), pinned)
		harness.Equal(t, "the hook", field(s, "podtemplate/hook", ".template.spec.containers[0].image"), pinned)
		harness.Equal(t, "the argument", field(s, "deployment/app", ".spec.template.spec.containers[0].args[0]"), "--helper="+site.Mirrored("shop", helper))
		harness.Equal(t, "the ConfigMap", field(s, "configmap/chart", ".data"),
			fmt.Sprintf(`{"config":"helper: %s\n\n","number":"0123","patched":"%[1]s","split":"%s"}`, site.Mirrored("shop", helper), site.Mirrored("shop", app)))
		harness.Equal(t, "the variable", s.Read("registry"), registry+"\n")
	}
	isMoved()
	if manifest := s.Helm("helm3", "get", "manifest", "app") + s.Helm("helm3", "get", "hooks", "app"); strings.Contains(manifest, source.Host) {
		t.Errorf("the revision still names the source:\n%s", manifest)
	}
	s.Step(0, "verify").Says("is as the record says")
	s.Kubectl("delete", "deployment/app")
	s.Step(0, "sync")
	s.Step(0, "upgrade", "--to", "v1.0.1")
	isMoved()
	harness.Contains(t, field(s, "configmap/step-default", ".data.record"), `"needs":["registry"]`)
	s.Step(0, "status").Says("Registry: " + registry)

	s.Shell(0, s.Step(3, "upgrade", "--to", "v1.0.1", "--registry", "none").Says("is applied, but with other images").Offer())
	harness.Equal(t, "without a registry", imageOf(s, "app")+" "+field(s, "configmap/chart", ".data.split"), app+" "+app)
	s.Step(0, "rollback", "--reason", "no network").Says("goes back to the registry that it was applied with")
	isMoved()
}

func TestAResumeWithOtherImagesRunsTheirStepsAgain(t *testing.T) {
	s, source, site, app, _ := mirrored(t)
	first := pinned(s, "first.tar", "--with-images")
	source.Push("vendor/app:v1", []byte("a fix under the same tag"))
	second := pinned(s, "second.tar", "--with-images")
	s.Step(0, "mirror", site.Host+"/shop", "--package", first)
	s.Write("fail-40-last.sh", "")
	s.Step(1, "upgrade", "--install", "--package", first, "--registry", site.Host+"/shop")
	s.Remove("fail-40-last.sh")

	s.Step(3, "upgrade", "--package", first, "--registry", site.Host+"/other").Says("finished steps of the upgrade to v1.0.0 have used other images")
	s.Step(0, "mirror", site.Host+"/shop", "--package", second)
	refusal := s.Step(3, "upgrade", "--package", second).Says("have used other images", app)
	s.Shell(0, strings.Join(harness.Offers(refusal.Stderr), "\n"))
	pinned := site.Mirrored("shop", app) + "@" + source.Digest(app)
	harness.Equal(t, "the images", imageOf(s, "app")+" "+field(s, "podtemplate/hook", ".template.spec.containers[0].image"), pinned+" "+pinned)
	s.Step(0, "upgrade", "--package", second).Says("already applied")
	s.Step(3, "upgrade", "--package", first).Says("is applied, but with other images")
}

func TestATagThatTheRegistryHasMovedIsRefused(t *testing.T) {
	s, _, site, _, helper := mirrored(t)
	named := pinned(s, "p.tar")
	s.Step(0, "mirror", site.Host+"/shop", "--package", named)
	site.Push(strings.TrimPrefix(site.Mirrored("shop", helper), site.Host+"/"), []byte("another image"))
	s.Step(3, "plan", "--install", "--package", named, "--registry", site.Host+"/shop").Says("as that tag has another image")
}

func TestARegistryOutOfReachIsAWarning(t *testing.T) {
	s, _, site, app, _ := mirrored(t)
	s.Step(0, "mirror", site.Host+"/shop")
	site.Inject(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"registry: https://"+site.Host+"/shop/\n")
	s.Write("fail-40-last.sh", "")
	s.Step(1, "upgrade", "--install", "--to", "v1.0").Says("cannot tell whether the registry has the images")
	site.Inject(nil)
	s.Remove("fail-40-last.sh")
	s.Step(0, "upgrade")
	harness.Equal(t, "the image", imageOf(s, "app"), site.Mirrored("shop", app))
	s.Step(0, "verify")
}

func TestExtraAndIgnoreCorrectTheList(t *testing.T) {
	s := inCluster(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"images: {ignore: [example.com/own/*]}\n")
	s.Write("upgrades/v1.0/release.yaml", "images: {extra: [busybox:1.37, quay.io/for/scripts:v1]}")
	s.Write("upgrades/v1.0/apply/10-app.yaml", workload("app", "example.com/own/app:v1", "busybox:1.37"))
	s.Write("upgrades/v1.0/apply/20-later.yaml", workload("later", "quay.io/app:${outputs.tag}", ""))
	r := s.Step(0, "images").Says("depends on what only a run knows")
	harness.Equal(t, "the list", r.Stdout, "docker.io/library/busybox:1.37\nquay.io/for/scripts:v1\n")
	s.Step(0, "images", "--set", "tag=v2", "-o", "json").Says(`"quay.io/app:v2"`, `"field": "spec.template.spec.containers[0].image"`, `"images.extra"`)
	s.Step(0, "render", "--registry", "site.example").Says("--helper=site.example/docker.io/library/busybox:1.37", "image: example.com/own/app:v1")
}

func TestAnotherRegistryRepeatsTheScriptsThatNameIt(t *testing.T) {
	s := scriptsOnly(t).With("STEP_PLAIN_HTTP=true")
	s.Script("v1.1/apply/05-pull.sh", `echo "$STEP_REGISTRY" >registry`)
	host := openRegistry(t).Host
	s.Write("fail-10-app.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1", "--registry", host+"/one")
	s.Remove("fail-10-app.sh")
	refusal := s.Step(3, "upgrade", "--registry", host+"/two").Says("have used other images", "apply/05-pull.sh")
	s.Shell(0, strings.Join(harness.Offers(refusal.Stderr), "\n"))
	harness.Equal(t, "the registry", s.Read("registry"), host+"/two\n")
}
