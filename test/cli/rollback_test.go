package cli_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestARollbackOfWhatAnEarlierReleaseRecorded(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) *harness.Site{
		"applied by b5bd2fe": func(t *testing.T) *harness.Site { return released(t, "applied") },
		"failed in b5bd2fe":  func(t *testing.T) *harness.Site { return released(t, "failed") },
		"applied by ae5addd": func(t *testing.T) *harness.Site { return frozen(t, "applied") },
		"paused by ae5addd":  func(t *testing.T) *harness.Site { return frozen(t, "in-effect") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			s.Shell(0, "cp -r upgrades old")
			s.Write("old/v1.0/apply/10-old.sh", "echo old >>trace\n")
			before := s.Read("state.json")
			untold := s.Step(3, "rollback", "--reason", "bad").Says("the record cannot tell")
			offer := strings.ReplaceAll(untold.Offer(), "TREE_OF_THAT_VERSION", "old")
			if name != "paused by ae5addd" { // That has started only the first step of a pair.
				offer = s.Shell(3, offer).Says("nothing says whether v1.0.0 works").Offer()
			}
			harness.Equal(t, "the record", s.Read("state.json"), before)
			s.Shell(0, offer).Says("v1.0.0 is applied, rolled back from v1.1.0")
			harness.Contains(t, s.Read("trace"), "old\n")
			s.Step(0, "verify", "--dir", "old")
		})
	}
}

// An earlier release refuses a record that needs something which it does not know, and names that.
func TestWhatARollbackMakesTheRecordNeed(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Scripts("v1.0/apply/10-app.sh", "v1.1/apply/10-app.sh")
	s.Script("v1.1/migrate/10-index.sh", "# step: rollback keep")
	s.Step(0, "upgrade", "--to", "v1.0", "--install")
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Contains(t, s.Read("state.json"), `{"format":1,`)

	s.Write("fail-10-app.sh", "")
	s.Step(1, "rollback", "--reason", "bad")
	harness.Contains(t, s.Read("state.json"), `{"format":2,"needs":["rollback"],`)
	s.Remove("fail-10-app.sh")
	s.Step(0, "rollback")
	harness.Contains(t, s.Read("state.json"), `{"format":2,"needs":["kept-migrations"],`)
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Contains(t, s.Read("state.json"), `{"format":1,`)
}

func TestFaultsOfTheOptionRollback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ step, option, down, says string }{
		"a word":         {option: "kep", says: `takes "keep", "never", or the file`},
		"nothing":        {says: `takes "keep", "never", or the file`},
		"a missing file": {option: "_gone.sh", says: "there is no file upgrades/v1.1/migrate/_gone.sh"},
		"a step":         {option: "../apply/10-app.sh", says: "runs in the upgrade"},
		"itself":         {option: "10-up.sh", says: "runs in the upgrade"},
		"in apply":       {step: "apply/20-up.sh", option: "keep", says: "it is for migrate/"},
		"an option":      {option: "_down.yaml", down: "# step: from <1.0\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", says: "is not for a down step"},
		"a chart":        {option: "_down.yaml", down: "{apiVersion: step.upgrade/v1, kind: Helm, release: a, uninstall: true}", says: "is a Helm step"},
		"a broken down":  {option: "_down.yaml", down: "{apiVersion: v1, kind: ConfigMap}", says: "_down.yaml:1"},
		"in a pair":      {option: "keep\n# step: undoes 05-stop.sh", says: "a pair need none"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.FileSite(t)
			s.Scripts("v1.1/migrate/05-stop.sh", "v1.1/apply/10-app.sh")
			s.Script("v1.1/"+cmp.Or(c.step, "migrate/10-up.sh"), "# step: rollback "+c.option)
			s.Write("upgrades/v1.1/migrate/_down.yaml", c.down)
			s.Step(2, "validate").Says(c.says)
			s.Step(0, "baseline", "v1.0")
			s.Step(2, "upgrade", "--to", "v1.1").Says(c.says)
			s.Ran()
		})
	}
}

func TestProseAboutRollbacksIsNoOption(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Write("upgrades/v1.1/migrate/10-up.sh", "# After this, step rollback needs the backup.\n# step rollback --reason R takes it back.\ntrue\n# Step: rollback the schema\n")
	s.Step(0, "validate")
	s.Write("upgrades/v1.1/migrate/10-up.sh", "true\n# step: rollback never\n")
	s.Step(2, "validate").Says("at the top of the file")
	s.Write("upgrades/v1.1/migrate/10-up.sh", "# step rollback never\ntrue\n")
	s.Step(2, "validate").Says("looks like the option")
}
