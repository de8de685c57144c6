package resume_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestAnAuthorCanActOnTheReport(t *testing.T) {
	s := newSite(t, `
-- my tree/v1.0/apply/10-app.yaml --
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {dsn: ""}}
-- my tree/v1.1/migrate/10-append's.sh --
password=$(kubectl get secret db -o 'jsonpath={.data.password}' | base64 -d)
dsn=$(kubectl get configmap app -o 'jsonpath={.data.dsn}')
echo "::error::the password is $password"
kubectl patch configmap app -p "{\"data\": {\"dsn\": \"$dsn+$password\"}}"
echo "$STEP_ATTEMPT" >attempts
-- values.yaml --
{}
`)
	s.Binary = harness.Binary()
	summary := filepath.Join(t.TempDir(), "summary")
	said := s.With("GITHUB_ACTIONS=true", "GITHUB_WORKSPACE="+s.Dir, "GITHUB_STEP_SUMMARY="+summary).Step(1, "test", "--dir", "my tree", "--values", "values.yaml").
		Says("[trial 1/3] migrate/10-append's.sh: killed after write 1 of 1", "patch configmaps default/app", `ConfigMap default/app data.dsn is "+***+***", and should be "+***"`).
		Says("::error file=my tree/v1.1/migrate/10-append's.sh,title=step::Not safe to interrupt. It was killed after write 1 of 1 (patch configmaps default/app), and after the resume").
		Omits("hunter2", "\n::error::")
	page, err := os.ReadFile(summary)
	harness.Must(t, err)
	harness.Contains(t, string(page), "### Test of v1.1.0", "    migrate/10-append's.sh is unsafe:")

	s.Env[0] = strings.Replace(s.Env[0], "PATH=", "PATH="+filepath.Dir(harness.PlainBinary())+":", 1)
	replayed := s.Shell(1, said.Offer()).Says("[trial 1/1]", "data.dsn is").Omits("installing v1.1")
	kept := regexp.MustCompile(`kept in (.*)`).FindStringSubmatch(replayed.Stdout)[1]
	s.Shell(0, "cd "+kept+"/1-*; ls; diff clean resumed || grep dsn killed; cat log; grep -r 2 files").
		Says(`> ConfigMap default/app data.dsn: "+***+***"`, `ConfigMap default/app data.dsn: "+***"`, "the password is ***", "/attempts:2").Omits("hunter2")

	var ignore []string
	s.Binary = harness.PlainBinary()
	var fault struct{ Differences []struct{ Ignore string } }
	harness.Must(t, json.Unmarshal(test(s, 1, "--dir", "my tree").Steps[0].Fault, &fault))
	for _, d := range fault.Differences {
		ignore = append(ignore, d.Ignore)
	}
	harness.Equal(t, "the entries to ignore", strings.Join(ignore, " "), "ConfigMap:data.dsn file:attempts")
	s.Write("my tree/step.yaml", "test: {ignore: ["+strings.Join(ignore, ", ")+"]}")
	allSafe(s, 1, "--dir", "my tree")
}

func TestVerdictsAndWarningsFromEachVersion(t *testing.T) {
	s := newSite(t, `
-- upgrades/v1.0/apply/10-app.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: forgotten}}
-- upgrades/v1.1/release.yaml --
-- upgrades/v1.2/release.yaml --
-- upgrades/v1.3/release.yaml --
from: "v1.0 || >=v1.2.4"
-- upgrades/v1.3/prepare/10-rude.sh --
kubectl label --overwrite namespace default prepared=yes
-- upgrades/v1.3/migrate/10-old.sh --
# step: from v1.0
true
-- upgrades/v1.3/migrate/20-once.sh --
# step: once
kubectl create namespace once
`)
	o := test(s, 0, "--from", "each")
	var rows []string
	for _, step := range o.Steps {
		rows = append(rows, fmt.Sprintln(step.ID, step.From, step.Verdict, step.Trials))
	}
	harness.Equal(t, "the steps", strings.Join(rows, ""),
		"migrate/10-old.sh v1.0.0 untested 1\nmigrate/20-once.sh v1.0.0 once 0\nmigrate/10-old.sh v1.2.4 skipped 0\nmigrate/20-once.sh v1.2.4 once 0\n")
	harness.Contains(t, strings.Join(o.Warnings, "\n"), "prepare/10-rude.sh writes to the cluster (patch namespaces default)",
		"fresh installation of v1.3.0, after the upgrade from v1.0.0: ConfigMap default/forgotten is there")
	s.Step(2, "test", "--from", "v1.1").Says("no single upgrade leads from v1.1.0 to v1.3.0")
	s.Step(2, "test", "--only", "migrate/10-olf.sh").Says("migrate/10-old.sh")
}

func TestManyWritesGetTwentyKills(t *testing.T) {
	s := newSite(t, "")
	var objects strings.Builder
	for i := range 58 {
		fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}\n", i)
	}
	s.Write("upgrades/v1.0/apply/10-many.yaml", objects.String())
	s.Step(0, "test", "--thorough").Says("[trial 1/21] apply/10-many.yaml: killed after write 1 of 58", "[trial 2/21] apply/10-many.yaml: killed after write 4 of 58",
		"[trial 20/21] apply/10-many.yaml: killed after write 58 of 58", "1 step agreed in 21 trials")
}

func TestACleanRunThatFails(t *testing.T) {
	s := newSite(t, `
-- upgrades/v1.1/migrate/10-outside.sh --
mkdir "$OUTSIDE/lock"
-- upgrades/step.yaml --
env: {OUTSIDE: "${OUTSIDE}"}
`).With("OUTSIDE=" + t.TempDir())
	s.Step(2, "test").Says("variable OUTSIDE is not set; a test sees only the variables that test.env names")
	s.Write("upgrades/step.yaml", "test: {env: OUTSIDE}")
	s.Step(1, "test").Says("another clean run of the upgrade from v1.0.0 to v1.1.0 failed: migrate/10-outside.sh, exit 1", "File exists", "cannot put back", "scripts can change it for real")
	s.Step(1, "test").Says("the clean run of the upgrade from v1.0.0 to v1.1.0 failed", "$STEP_TEST").Omits("can be resumed")
	s.Write("upgrades/step.yaml", "test: {env: [KUBECONFIG, A=b], ignore: [spec.replicas]}")
	s.Step(2, "validate").Says("KUBECONFIG cannot be passed on", "only the names of variables", "not of the form KIND:PATH")
}

func TestAResumeThatNeverEnds(t *testing.T) {
	s := newSite(t, `
-- upgrades/step.yaml --
test: {env: TOKEN}
-- upgrades/v1.1/migrate/10-lock.sh --
kubectl create secret generic old --from-literal password=hunter2hunter2 && kubectl delete secret old
echo "logging in with $TOKEN and hunter2hunter2"
until kubectl create configmap lock 2>/dev/null; do sleep 5; done
kubectl delete configmap lock
`).With("TOKEN=opensesame")
	said := s.Step(1, "test", "--only", "migrate/10-lock.sh", "--trial", "3").Says("freeing a lock", "logging in with *** and ***").Omits("opensesame", "hunter2")
	// The limit is a minute, or more where the clean run was slow.
	if output := said.Stdout + said.Stderr; !regexp.MustCompile(`it had not ended after [1-9]m`).MatchString(output) {
		t.Fatalf("the output names no limit of a minute or more:\n%s", output)
	}
}

func TestTheReportHidesGivenValues(t *testing.T) {
	s := newSite(t, `
-- upgrades/v1.1/migrate/10-login.sh --
# step: values password
echo cannot log in with Summer-24x
exit 1
-- secret.yaml --
password: Summer-24x
`)
	s.Step(1, "test", "--values", "secret.yaml").Says("cannot log in with").Omits("Summer-24x")
}
