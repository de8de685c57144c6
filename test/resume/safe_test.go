package resume_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestBuiltInStepsAreSafe(t *testing.T) {
	o := allSafe(newSite(t, harness.RepoFile(t, "test/resume/testdata/builtin.txtar")), 7)
	harness.Equal(t, "the trials of a step that has an undo, and makes one write", o.Steps[1].Trials, 4)
	harness.Equal(t, "what varies", strings.Join(o.Varying, ", "), "Secret default/cache data.password")
}

func TestTheExamplesAreSafe(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		example string
		safe    int
		args    []string
	}{
		{"demo", 3, []string{"--to", "v1.1"}},
		{"demo", 1, nil},
		{"backup-restore", 2, nil},
		{"rotation", 2, nil},
		{"providers", 1, []string{"--dir", "core"}},
		{"providers", 1, []string{"--dir", "infra"}},
		{"providers", 1, []string{"--dir", "bootstrap"}},
	} {
		t.Run(c.example, func(t *testing.T) {
			s := newSite(t, "")
			s.Copy("examples/" + c.example)
			allSafe(s, c.safe, c.args...)
		})
	}
	t.Run("welkin", func(t *testing.T) {
		s := newSite(t, "")
		harness.Welkin(s)
		s.Shell(0, "sed -i 's/>>trace/>\\&2/' scripts/migration/lib.sh && git commit -qam quiet && git tag -f v0.50.0")
		allSafe(s.With("CK8S_CLUSTER=sc"), 2, "--from", "v0.49.2")
		harness.Contains(t, s.Read("config/defaults/common-config.yaml"), "v0.49.2")
	})
	t.Run("what init writes", func(t *testing.T) {
		s := newSite(t, "")
		s.Step(0, "init")
		if o := test(s, 0); !strings.Contains(o.verdicts(), " safe") {
			t.Fatalf("no step was tried: %s", o.verdicts())
		}
	})
}
