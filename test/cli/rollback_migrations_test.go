package cli_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// These tests follow a migration's work through rollbacks, restores and other versions.

// installedAtFirst has v1.0 installed. The steps of apply/ leave no trace.
func installedAtFirst(t *testing.T) *harness.Site {
	t.Parallel()
	s := harness.FileSite(t)
	for _, release := range []string{"v1.0", "v1.1", "v1.2"} {
		s.Write("upgrades/"+release+"/apply/10-app.sh", "true\n")
	}
	s.Step(0, "upgrade", "--to", "v1.0", "--install")
	return s
}

func migration(s *harness.Site, name, word string, options ...string) {
	var lines string
	for _, option := range options {
		lines += "# step: " + option + "\n"
	}
	s.Write("upgrades/"+name, lines+"echo "+word+" >>trace\ntest ! -e fail-"+word+"\n")
}

func TestAPatchHasItsOwnPointOfNoReturn(t *testing.T) {
	s := installedAtFirst(t)
	migration(s, "v1.1/migrate/10-head.sh", "head", "every-upgrade", "rollback never")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Step(0, "plan", "--to", "v1.1.1").Says("possible until migrate/10-head.sh starts")
	s.Step(0, "upgrade", "--to", "v1.1.1")
	s.Step(3, "rollback", "--reason", "bad").Says("point of no return")
}

func TestTheDownStepOfEveryUpgradeRunsForAPatch(t *testing.T) {
	s := installedAtFirst(t)
	migration(s, "v1.1/migrate/10-up.sh", "up", "every-upgrade", "rollback _down.sh")
	migration(s, "v1.1/migrate/_down.sh", "down")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Step(0, "upgrade", "--to", "v1.1.1")
	s.Step(0, "rollback", "--reason", "bad")
	s.Ran("up", "up", "down")
}

func TestTheRecordGoesBeforeATrustedTree(t *testing.T) {
	t.Parallel()
	t.Run("a migration of the patch", func(t *testing.T) {
		s := installedAtFirst(t)
		migration(s, "v1.0/migrate/10-late.sh", "late")
		s.Step(0, "upgrade", "--to", "v1.0.1")
		s.Step(0, "upgrade", "--to", "v1.1")
		s.Step(0, "rollback", "--reason", "bad")
		s.Step(3, "rollback", "--reason", "worse", "--to", "v1.0.0", "--previous", "upgrades").Says("no answer", "migrate/10-late.sh")
	})
	t.Run("a migration that was kept", func(t *testing.T) {
		s := installedAtFirst(t)
		migration(s, "v1.1/migrate/10-index.sh", "index", "rollback keep")
		s.Step(0, "upgrade", "--to", "v1.1")
		s.Step(0, "rollback", "--reason", "bad")
		s.Step(0, "upgrade", "--to", "v1.2", "--through")
		s.Step(0, "rollback", "--reason", "bad")
		s.Step(0, "rollback", "--reason", "worse", "--to", "v1.0", "--previous", "upgrades")
		s.Step(0, "upgrade", "--to", "v1.1")
		s.Ran("index")
	})
}

func TestADownStepGetsTheValuesOfItsMigration(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	const reads = "cat \"$STEP_VALUES_FILE\" >>seen\n"
	s.Write("upgrades/v1.0/apply/10-app.sh", reads)
	s.Write("upgrades/v1.1/apply/10-app.sh", reads)
	s.Write("upgrades/v1.1/migrate/10-up.sh", "# step: rollback _down.sh\n"+reads)
	s.Write("upgrades/v1.1/migrate/_down.sh", reads)
	s.Write("a.yaml", "db: former\n")
	s.Write("b.yaml", "db: latter\n")
	s.Step(0, "upgrade", "--to", "v1.0", "--install", "--values", "a.yaml")
	s.Step(0, "upgrade", "--to", "v1.1", "--values", "b.yaml")
	s.Remove("seen")

	s.Step(3, "rollback", "--reason", "bad", "--values", "b.yaml").Says("--previous-values")
	s.Step(3, "rollback", "--reason", "bad", "--values", "a.yaml").Says("migrate/10-up.sh has run with other values", "--previous-values")
	s.Step(0, "rollback", "--reason", "bad", "--values", "b.yaml", "--previous-values", "a.yaml").Omits("other values")
	down, apply, _ := strings.Cut(s.Read("seen"), "}")
	harness.Contains(t, down, "latter")
	harness.Contains(t, apply, "former")
	s.Step(0, "verify", "--values", "a.yaml")
}

func TestARestoreEndsWhatWasKept(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(*harness.Site){
		"after the rollback": func(s *harness.Site) { s.Step(0, "rollback", "--reason", "bad", "--keep", "migrate/10-index.sh") },
		"after a baseline": func(s *harness.Site) {
			s.Step(0, "rollback", "--reason", "bad", "--keep", "migrate/10-index.sh")
			s.Step(0, "baseline", "v1.0", "--replace", "--reason", "by hand").Says("stay kept", "rollback --restored")
		},
		"in the rollback": func(s *harness.Site) {
			s.Write("fail-down", "")
			s.Step(1, "rollback", "--reason", "bad", "--keep", "migrate/10-index.sh")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := installedAtFirst(t)
			migration(s, "v1.1/migrate/10-index.sh", "index")
			migration(s, "v1.1/migrate/20-up.sh", "up", "rollback _down.sh")
			migration(s, "v1.1/migrate/_down.sh", "down")
			s.Step(0, "upgrade", "--to", "v1.1")
			before(s)
			s.Step(0, "rollback", "--restored", "--reason", "from the backup")
			s.Step(0, "upgrade", "--to", "v1.1")
			s.Ran("index", "up", "down", "index", "up")
		})
	}
}

func TestAKeptMigrationDoesNotRunAgainInALowerVersion(t *testing.T) {
	s := installedAtFirst(t)
	migration(s, "v1.1/migrate/10-index.sh", "index", "rollback keep")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Step(0, "rollback", "--reason", "bad")
	migration(s, "v1.0/migrate/10-index.sh", "index", "rollback keep")
	s.Shell(0, s.Step(3, "upgrade", "--to", "v1.0.1").Says("already run here").Offer())
	s.Ran("index")
}

func TestAHalfRunDownStepNeedsAPersonsWord(t *testing.T) {
	s := installedAtFirst(t)
	migration(s, "v1.1/migrate/10-up.sh", "up", "rollback _down.sh")
	migration(s, "v1.1/migrate/_down.sh", "down")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Write("fail-down", "")
	s.Step(1, "rollback", "--reason", "bad")
	migration(s, "v1.1/migrate/10-up.sh", "up", "rollback keep")
	s.Shell(0, s.Step(3, "rollback").Says("its down step has started").Offer()).Says("see that its work is whole")
}
