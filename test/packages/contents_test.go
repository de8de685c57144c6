package packages_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file is about what goes in a package.

func writeVendorTree(s *harness.Site) {
	for name, content := range map[string]string{
		"upgrades/step.yaml": `values: [values.yaml, "clusters/${STEP_CLUSTER}/values.yaml"]
hooks: {applied: ../hooks/done.sh}
package: {include: [../licences/**, clusters/**]}`,
		"upgrades/values.yaml":                "{host: none}",
		"upgrades/clusters/acme/values.yaml":  "{host: acme.example}",
		"upgrades/clusters/other/values.yaml": "{host: other.example}",
		"upgrades/clusters/other/notes.txt":   "theirs",
		"upgrades/v1.0/apply/10-app.sh":       "true",
		"upgrades/v1.1/migrate/10-data.sh": `# step: inputs ../../../data/*.csv
. "$STEP_RELEASE_DIR/../../lib/say.sh"
. "$STEP_RELEASE_DIR/sites/$STEP_CLUSTER.env"
say "$SITE $(cat "$STEP_RELEASE_DIR"/../../data/rows.csv) $(cat "$STEP_VALUES_FILE" | tr -d ' \n')"`,
		"upgrades/v1.1/sites/acme.env":  "SITE=one",
		"upgrades/v1.1/sites/other.env": "SITE=two",
		"upgrades/v1.1/sql/schema.sql":  "select 1",
		"upgrades/v1.1/sql/schema.sql~": "a backup",
		"upgrades/v1.1/local.secret":    "ignored by git",
		"upgrades/v1.2/apply/10-app.sh": "true",
		"upgrades/stray.txt":            "named by nothing",
		"lib/say.sh":                    `say() { echo "$1" >>said; }`,
		"lib/unused.sh":                 "true",
		"data/rows.csv":                 "rows",
		"hooks/done.sh":                 "echo done >>said",
		"licences/one.txt":              "free",
		"secrets.yaml":                  "{password: never-in-a-package}",
		".gitignore":                    "*.secret",
	} {
		s.Write(name, content+"\n")
	}
}

func TestAPackageHasWhatItsStepsReadAndNothingElse(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	writeVendorTree(s)
	s.Shell(0, "git init -q .")
	p := pack(s, "p.tar", "--to", "v1.1", "--cluster-name", "acme", "--values", "secrets.yaml")
	harness.Equal(t, "the files", strings.Join(p.Files, "\n"), `data/rows.csv
hooks/done.sh
lib/say.sh
licences/one.txt
upgrades/clusters/acme/values.yaml
upgrades/step.yaml
upgrades/v1.0/apply/10-app.sh
upgrades/v1.1/migrate/10-data.sh
upgrades/v1.1/sites/acme.env
upgrades/v1.1/sql/schema.sql
upgrades/values.yaml`)

	site := s.Elsewhere().With("STEP_PACKAGE=" + s.Path("p.tar") + "@" + p.Digest)
	site.Step(2, "baseline", "v1.0", "--cluster-name", "other").Says("the package has no values for other, but only for acme")
	site.Step(0, "baseline", "v1.0", "--cluster-name", "acme")
	site.Step(0, "upgrade", "--cluster-name", "acme").Says("v1.1.0 is applied")
	harness.Equal(t, "what ran", site.Read("said"), "one rows {\"host\":\"acme.example\"}\ndone\n")
	s.Step(0, "upgrade", "--to", "v1.1", "--cluster-name", "acme").Says("already applied")

	harness.Contains(t, strings.Join(pack(s, "all.tar", "--all-clusters").Files, " "), "clusters/other/notes.txt", "sites/other.env", "v1.2/")
	harness.Contains(t, strings.Join(pack(s, "two.tar", "--cluster-name", "acme", "--cluster-name", "other").Files, " "), "sites/other.env", "sites/acme.env")
}

func TestAPackageForNoClusterTakesItsValuesFromTheSite(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Write("upgrades/step.yaml", `{clusterName: "${CLUSTER}", values: ["clusters/${STEP_CLUSTER}.yaml"]}`)
	s.Write("upgrades/clusters/acme.yaml", "{host: acme.example}")
	s.Write("upgrades/v1.0/apply/10-app.sh", "# step: values host\ncat $STEP_VALUES_FILE >seen")
	s.Step(2, "package", "p.tar").Says("give --cluster-name to pack a cluster's values, or --values for samples")
	s.Write("sample.yaml", "{host: sample.example}")
	p := pack(s, "p.tar", "--values", "sample.yaml")
	harness.Equal(t, "the files", strings.Join(p.Files, " "), "step.yaml v1.0/apply/10-app.sh")

	site := s.Elsewhere().With("CLUSTER=acme", "STEP_PACKAGE="+s.Path("p.tar")+"@"+p.Digest)
	site.Step(2, "upgrade", "--install").Says("give this cluster's with --values")
	site.Write("own.yaml", "{host: own.example}")
	site.Step(0, "upgrade", "--install", "--values", "own.yaml")
	harness.Contains(t, site.Read("seen"), "own.example")
}

func TestTwoBuildsGiveOneDigest(t *testing.T) {
	t.Parallel()
	one := harness.NewSite(t)
	writeVendorTree(one)
	one.Shell(0, "git init -q . && git add . && git commit -qm tree")
	one.MakeKeys("cosign")
	first := pack(one, "p.tar", "--cluster-name", "acme", "--sign-key", "cosign.key")

	two := harness.NewSite(t)
	two.Shell(0, "umask 077; mkdir -p deep/er && git -C "+one.Dir+" archive HEAD | tar -x -C deep/er && find . -exec touch -d 2001-02-03 {} +")
	harness.Equal(t, "the digest", pack(two, "other.tar", "--dir", two.Path("deep/er/upgrades"), "--cluster-name", "acme").Digest, first.Digest)
	two.Write("deep/er/lib/say.sh", "true")
	if pack(two, "other.tar", "--dir", "deep/er/upgrades", "--cluster-name", "acme").Digest == first.Digest {
		t.Error("an edit has left the digest as it was")
	}
}

func TestWhatCannotWorkOrMayNotGoInIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, says string }{
		"another cluster's values":       {"# step: inputs ../../clusters/*/values.yaml", "as it belongs to the cluster other"},
		"the values that were given":     {"# step: inputs ../../../secrets.yaml", "as it is given with --values"},
		"a path from the working folder": {"cat upgrades/v1.1/sql/schema.sql", "name it from $STEP_RELEASE_DIR"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewSite(t)
			writeVendorTree(s)
			s.Write("upgrades/v1.1/apply/10-app.sh", c.script+"\n")
			s.Step(2, "package", "p.tar", "--cluster-name", "acme", "--values", "secrets.yaml").Says(c.says)
			harness.Equal(t, "what is left", s.Shell(0, "find . -name '*p.tar*'").Stdout, "")
		})
	}
}

func TestACredentialThatAScriptNamesStaysOut(t *testing.T) {
	s := scriptsOnly(t)
	s.Write(".env", "TOKEN=1")
	s.Write("upgrades/v1.1/apply/10-app.sh", `. "$STEP_RELEASE_DIR/../../.env"`)
	s.Step(0, "package", "p.tar", "-o", "json").Says("names .env, which is left out").Omits(`".env"`)
}

func TestTheSitesOwnConfigurationIsNotThePackages(t *testing.T) {
	s := scriptsOnly(t)
	s.Write("upgrades/step.yaml", "configVersion: {file: ../config.yaml, path: version}")
	s.Write("config.yaml", "version: v1.1")
	s.Write("upgrades/v1.1/prepare/10-bump.sh", "echo 'version: v1.1' >config.yaml")
	site := s.Elsewhere().With("STEP_PACKAGE=" + pinned(s, "p.tar"))
	site.Write("config.yaml", "version: v0.3")
	site.Step(3, "upgrade").Says("at neither the applied nor the target release")
	site.Write("config.yaml", "version: v1.0")
	site.Step(0, "upgrade")
}

func TestRemoteChartsAndSchemasTravelInThePackage(t *testing.T) {
	s := inCluster(t)
	web := httptest.NewServer(http.FileServer(http.Dir(s.Path("web"))))
	defer web.Close()
	s.Write("web/root.json", `{"properties": {"size": {"$ref": "size.json"}}}`)
	s.Write("web/size.json", `{"type": "integer"}`)
	s.Write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	s.Write("chart/values.schema.json", `{"$ref": "`+web.URL+`/root.json"}`)
	s.Write("chart/templates/app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {size: '{{ .Values.size }}'}}")
	s.Helm("helm4", "package", "chart", "-d", "web")
	s.Helm("helm4", "repo", "index", "web")
	s.Write("chart/.helmignore", "templates/broken.yaml\n")
	s.Write("chart/templates/broken.yaml", "{{ fail \"it is not ignored\" }}")
	const step = "{apiVersion: step.upgrade/v1, kind: Helm, values: {size: '${values.size}'}, %s}"
	s.Write("upgrades/v1.0/apply/10-remote.yaml", fmt.Sprintf(step, "release: remote, chart: app, version: 1.0.0, repo: '"+web.URL+"'"))
	s.Write("upgrades/v1.0/apply/20-local.yaml", fmt.Sprintf(step, "release: local, chart: ../../../chart"))
	s.Write("good.yaml", "size: 3")
	s.Write("bad.yaml", "size: large")
	site := s.Elsewhere().With("STEP_PACKAGE=" + pinned(s, "p.tar", "--values", "good.yaml"))
	web.Close()

	site.Step(3, "upgrade", "--install", "--values", s.Path("bad.yaml")).Says("do not meet the schema of app", "want integer")
	site.Step(0, "upgrade", "--install", "--values", s.Path("good.yaml"))
	harness.Equal(t, "the sizes", field(s, "configmap/remote", ".data.size")+field(s, "configmap/local", ".data.size"), "33")
}

func TestAPackageLacksWhatIsChosenInOtherWaysForOtherClusters(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	for name, content := range map[string]string{
		"step.yaml":                   `values: ["clusters/${STEP_CLUSTER}.yaml"]`,
		"clusters/acme.yaml":          "{site: north}",
		"clusters/beta.yaml":          "{site: south}",
		"clusters/acme.env":           "A=1",
		"clusters/beta.env":           "A=2",
		".env":                        "TOKEN=mine",
		"tools/main.py":               "import helper",
		"tools/helper.py":             "pass",
		"v1.0/sites/north.yaml":       "{a: 1}",
		"v1.0/sites/south.yaml":       "{a: 2}",
		"v1.0/chart/Chart.yaml":       "{apiVersion: v2, name: app, version: 1.0.0}",
		"v1.0/chart/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
		"v1.0/apply/10-chart.yaml":    `{apiVersion: step.upgrade/v1, kind: Helm, release: app, namespace: a, chart: ../chart, valuesFiles: ["../sites/${values.site}.yaml"]}`,
		"v1.0/apply/20-app.sh": `cluster=$STEP_CLUSTER
. "$STEP_RELEASE_DIR/../clusters/$cluster.env"
[ -f "$STEP_RELEASE_DIR/../.env" ] && . "$STEP_RELEASE_DIR/../.env"
python3 "$STEP_RELEASE_DIR/../tools/main.py"`,
	} {
		s.Write("upgrades/"+name, content+"\n")
	}
	harness.Equal(t, "the files", strings.Join(pack(s, "p.tar", "--cluster-name", "acme").Files, " "), "clusters/acme.env clusters/acme.yaml step.yaml tools/helper.py tools/main.py "+
		"v1.0/apply/10-chart.yaml v1.0/apply/20-app.sh v1.0/chart/Chart.yaml v1.0/chart/templates/a.yaml v1.0/sites/north.yaml")
}
