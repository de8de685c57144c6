package cli_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// withChart is a site whose one step has a chart of one template.
func withChart(t *testing.T, fields, template string) *harness.Site {
	s := harness.FileSite(t)
	s.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write("upgrades/v1.1/chart/templates/all.yaml", template)
	s.Write("upgrades/v1.1/apply/10-shop.yaml", "apiVersion: step.upgrade/v1\nkind: Helm\nrelease: shop\nchart: ../chart\n"+fields)
	return s
}

func TestANullInAClustersValuesReachesTheChart(t *testing.T) {
	for name, fields := range map[string]string{
		"within a map":  `values: {pod: "${values.app.pod}"}`,
		"as all values": `values: "${values.app}"`,
		"by itself":     `values: {pod: {user: "${values.app.pod.user}", safe: true}}`,
		"in a file":     `valuesFiles: [../shop.yaml]`,
	} {
		t.Run(name, func(t *testing.T) {
			s := withChart(t, fields, `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {keys: "{{ keys .Values.pod | sortAlpha }}"}}`)
			s.Write("upgrades/v1.1/chart/values.yaml", "pod: {user: 1000, group: 1000}")
			s.Write("upgrades/v1.1/shop.yaml", `pod: "${values.app.pod}"`)
			s.Write("upgrades/step.yaml", "values: [values.yaml, cluster.yaml]")
			s.Write("upgrades/values.yaml", "app: {pod: {safe: true, user: 1}}")
			s.Write("upgrades/cluster.yaml", "app: {pod: {user: null}}")
			s.Step(0, "render").Says("[group safe]")
			s.Write("upgrades/v1.1/shop.yaml", `name: "user-${values.app.pod.user}"`)
			s.Write("upgrades/v1.1/apply/10-shop.yaml", "{apiVersion: step.upgrade/v1, kind: Helm, release: shop, chart: ../chart, valuesFiles: [../shop.yaml]}")
			s.Step(2, "render").Says("${values.app.pod.user} is not set")
		})
	}
}

func TestAFinalBlockOfATemplateKeepsItsNewlines(t *testing.T) {
	const block = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, annotations: {helm.sh/hook: pre-install}}\ndata:\n  text: |+\n    line"
	for end, want := range map[string]string{"": `"line\n"`, "\n": `"line\n"`, "\n\n": `"line\n\n"`} {
		withChart(t, "", block+end).Step(0, "render", "-o", "json").Says(want)
	}
}

func TestRenderIsToldAboutTheCluster(t *testing.T) {
	s := withChart(t, "", `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a: 'is {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "b.example.com/v1" }}'}}`)
	s.Step(0, "render", "--kube-version", "1.29", "--api-versions", "a.example.com/v1,b.example.com/v1").Says("is 29 true").Omits("WRN")
	s.Step(0, "render").Says(" false", "charts are rendered for Kubernetes v1.", "--kube-version")
	s.Step(2, "render", "--kube-version", "latest").Says("such as 1.34")
}

func TestRenderPrintsEveryHookOnce(t *testing.T) {
	hook := func(name, events string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", annotations: {helm.sh/hook: '" + events + "'}}}\n"
	}
	s := withChart(t, "", hook("both-{{ .Release.Revision }}", "pre-install,post-install,pre-upgrade")+hook("back", "pre-rollback")+hook("check", "test")+
		"{{ if .Release.IsUpgrade }}\n"+hook("schema", "pre-upgrade")+"{{ end }}")
	printed := s.Step(0, "render").Says("name: both-1", "name: back", "name: check", "name: schema").Stdout
	harness.Equal(t, "the objects", strings.Count(printed, "kind: ConfigMap"), 4)
	s.Write("upgrades/v1.1/chart/templates/guard.yaml", `{{ if .Release.IsUpgrade }}{{ fail "give the password" }}{{ end }}`)
	s.Step(0, "render").Says("name: back", "only in an upgrade is left out", "give the password")
}

func TestAChartThatPassesALimitIsRefusedUntilThatIsRaised(t *testing.T) {
	const template = `{{ if .Capabilities }}# {{ repeat 17000000 "x" }}{{ end }}`
	s := withChart(t, "", template)
	s.Step(2, "validate").Says("passes the limit of 16 MiB of output", "renderLimitFactor above 1")
	withChart(t, "renderLimitFactor: 2", template).Step(0, "validate")
}
