package resume_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestBuiltInStepsAreSafe(t *testing.T) {
	o := allSafe(newSite(t, harness.RepoFile(t, "test/resume/testdata/builtin.txtar")), 7, "--thorough")
	harness.Equal(t, "the trials of a step that has an undo, and makes one write", o.Steps[1].Trials, 4)
	harness.Equal(t, "what varies", strings.Join(o.Varying, ", "), "Secret default/cache data.password")
}

func TestATreeWithValuesForEachCluster(t *testing.T) {
	s := newSite(t, "")
	s.Write("upgrades/step.yaml", `values: [values.yaml, "clusters/${STEP_CLUSTER}.yaml"]`)
	s.Write("upgrades/values.yaml", "")
	s.Write("upgrades/clusters/prod.yaml", "host: prod.example.com")
	var objects strings.Builder
	for _, name := range []string{"a", "b", "c"} {
		objects.WriteString("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {host: '${values.host}'}}\n")
	}
	s.Write("upgrades/v1.0/apply/10-all.yaml", objects.String())
	s.Step(2, "test").Says("${values.host} is not set", "give --cluster-name with one of: prod").Omits("step-test")
	harness.Equal(t, "the trials of a built-in step", allSafe(s, 1, "--cluster-name", "prod").Steps[0].Trials, 2)

	s.Write("upgrades/values.yaml", "host: example.com")
	s.Step(0, "test").Says("can be resumed", "no cluster's own values", "--thorough")
}

func TestTheExamplesAreSafe(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		example string
		// untested are those that only print.
		safe, untested int
		args           []string
	}{
		{"demo", 0, 3, []string{"--to", "v1.1"}},
		{"demo", 0, 1, nil},
		{"backup-restore", 1, 1, nil},
		{"rotation", 2, 0, nil},
		{"providers", 0, 1, []string{"--dir", "core"}},
		{"providers", 0, 1, []string{"--dir", "infra"}},
		{"providers", 0, 1, []string{"--dir", "bootstrap"}},
	} {
		t.Run(c.example, func(t *testing.T) {
			s := newSite(t, "")
			s.Copy("examples/" + c.example)
			harness.Equal(t, "the untested steps", strings.Count(allSafe(s, c.safe, c.args...).verdicts(), " untested"), c.untested)
		})
	}
	t.Run("welkin", func(t *testing.T) {
		s := newSite(t, "")
		harness.Welkin(s)
		s.Shell(0, "sed -i 's/>>trace/>\\&2/' scripts/migration/lib.sh && git commit -qam quiet && git tag -f v0.50.0")
		o := test(s.With("CK8S_CLUSTER=sc"), 0, "--from", "v0.49.2")
		harness.Equal(t, "the verdicts", o.verdicts(), "apply/10-charts.sh untested, apply/80-apply.sh untested")
		harness.Contains(t, s.Read("config/defaults/common-config.yaml"), "v0.49.2")
	})
	t.Run("what init writes", func(t *testing.T) {
		s := newSite(t, "")
		s.Step(0, "init")
		s.Step(0, "test").Says("untested", "the test saw nothing of the work of 1 step").Omits("can be resumed")

		// A file that it writes is work that the test can see.
		scripts, err := filepath.Glob(s.Path("upgrades/*/apply/10-deploy.sh"))
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(scripts[0], []byte("echo deployed >result\n"), 0o644))
		allSafe(s, 1)
	})
}
