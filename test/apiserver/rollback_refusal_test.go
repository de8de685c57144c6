package apiserver_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// refusesRollback checks that a rollback changes nothing, and returns what it offers.
func refusesRollback(s *harness.Site, says string, args ...string) (offers []string) {
	s.T.Helper()
	before := s.Kubectl("get", "cm,deploy", "-o", "yaml")
	args = append([]string{"--reason", "bad"}, args...)
	s.Step(3, append([]string{"plan", "--rollback"}, args...)...).Says(says)
	refused := s.Step(3, append([]string{"rollback"}, args...)...).Says(says)
	harness.Equal(s.T, "the cluster", s.Kubectl("get", "cm,deploy", "-o", "yaml"), before)
	s.Ran()
	return harness.Offers(refused.Stderr)
}

// upgradedWith is the store at v1.1, whose migration "index" has other options.
func upgradedWith(t *testing.T, options, forecast string) *harness.Site {
	s := newStore(t)
	s.Write("upgrades/v1.1/migrate/20-index.sh", traced("index", "#"+options, ""))
	s.Step(0, "plan", "--to", "v1.1").Says("Rollback: possible until migrate/20-index.sh starts, as " + forecast)
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Ran("backup", "index", "cents", "seed", "look")
	return s
}

func TestAMigrationWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	const refusal = "nothing says whether v1.0.0 works"
	t.Run("is kept on a person's word", func(t *testing.T) {
		s := upgradedWith(t, "", "it has no")
		s.Step(2, "rollback", "--reason", "bad", "--keep", "migrate/20-indx.sh").Says("did you mean")
		s.Shell(0, refusesRollback(s, refusal)[0])
		s.Step(0, "history").Says("kept")
		s.Step(0, "upgrade", "--to", "v1.1")
		s.Ran("euros", "look", "backup", "cents", "seed", "look")
	})
	t.Run("is restored on a person's word", func(t *testing.T) {
		s := upgradedWith(t, "", "it has no")
		s.Shell(0, refusesRollback(s, "BACKUP=before-v1.1.0")[1])
		s.Step(0, "upgrade", "--to", "v1.1")
		s.Ran("look", "backup", "index", "cents", "seed", "look")
	})
	t.Run("gets one afterwards", func(t *testing.T) {
		s := upgradedWith(t, "", "it has no")
		s.Write("upgrades/v1.1/migrate/20-index.sh", traced("index", "#\n# step: rollback keep", "true"))
		refusesRollback(s, "it has been edited since it ran")
		s.Write("upgrades/v1.1/migrate/20-index.sh", traced("index", "#\n# step: rollback keep", ""))
		s.Step(0, "verify")
		s.Step(0, "rollback", "--reason", "bad")
		isBackAtTheFirst(s)
	})
	t.Run("as the tree lacks it", func(t *testing.T) {
		s := upgradedStore(t)
		s.Shell(0, "rm -r upgrades/v1.1")
		refusesRollback(s, "migrate/30-cents.sh: this tree lacks it")
	})
}

func TestThePointOfNoReturn(t *testing.T) {
	s := upgradedWith(t, " step: rollback never", "it is the point of no return")
	const refusal = "has passed its point of no return"
	refusesRollback(s, refusal, "--keep", "migrate/20-index.sh")
	s.Write("upgrades/v1.1/migrate/20-index.sh", traced("index", "# step: rollback keep", ""))
	s.Shell(0, refusesRollback(s, refusal)[0])
	s.Ran("look")
	s.Step(0, "check", "--to", "v1.0")
}

func TestAStoppedOnceMigrationIsNotKeptUnseen(t *testing.T) {
	s := newStore(t)
	s.Write("upgrades/v1.1/migrate/20-index.sh", traced("index", "# step: rollback keep\n# step: once", "exit 1"))
	s.Step(1, "upgrade", "--to", "v1.1")
	s.Ran("backup", "index")
	s.Shell(0, refusesRollback(s, "migrate/20-index.sh did not finish")[1])
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Ran("look", "backup", "cents", "seed", "look")
}

func TestTheEarlierReleaseHasToBeAsItWasApplied(t *testing.T) {
	s := upgradedStore(t)
	s.Shell(0, "mkdir old && cp -r upgrades old/")
	s.Write("upgrades/v1.0/apply/15-new.yaml", object("ConfigMap", "new", "", ""))
	refusesRollback(s, "apply/15-new.yaml")
	s.Shell(0, "rm -r upgrades/v1.0")
	offer := refusesRollback(s, "no folder for v1.0")[0]
	s.Shell(2, offer).Says("in place of TREE_OF_THAT_VERSION")
	s.Shell(2, strings.ReplaceAll(offer, "TREE_OF_THAT_VERSION", "nowhere")).Says("no such folder")
	s.Shell(0, strings.ReplaceAll(offer, "TREE_OF_THAT_VERSION", "old"))
	isBackAtTheFirst(s.With("STEP_DIR=old/upgrades"))
}

func TestAStepOfTheEarlierReleaseIsMendedInMidRollback(t *testing.T) {
	s := upgradedStore(t)
	s.Write("fail-look", "")
	s.Step(1, "rollback", "--reason", "bad")
	s.Write("upgrades/v1.0/apply/40-look.sh", traced("mended", "", ""))
	s.Ran("euros", "look")
	offers := refusesRollback(s, "apply/40-look.sh")
	s.Shell(0, offers[len(offers)-1])
	s.Ran("mended")
	isBackAtTheFirst(s)
}

func TestWhereThereIsNoWayBack(t *testing.T) {
	t.Parallel()
	t.Run("a first installation", func(t *testing.T) {
		s := newStore(t)
		s.Shell(0, refusesRollback(s, "was a first installation")[0])
	})
	t.Run("one that has stopped", func(t *testing.T) {
		t.Parallel()
		s := server.Site(t)
		s.Write("upgrades/v1.0/apply/10-app.sh", "test -e ready")
		s.Step(1, "upgrade", "--to", "v1.0", "--install")
		s.Write("ready", "")
		s.Shell(0, refusesRollback(s, "is a first installation")[0])
	})
	t.Run("a baseline", func(t *testing.T) {
		s := site(t, "v1.0/apply/10-app.sh")
		s.Shell(0, strings.ReplaceAll(refusesRollback(s, "as after a baseline")[1], "VERSION", "v0.9"))
	})
	t.Run("an upgrade that is only prepared, or aborted", func(t *testing.T) {
		s := upgradedStore(t)
		writeStore(s, "v1.2", 1)
		s.Step(0, "prepare", "--to", "v1.2")
		s.Shell(0, refusesRollback(s, "nothing to roll back")[0])
		s.Shell(0, refusesRollback(s, "was aborted")[0])
		s.Ran("euros", "look")
		isBackAtTheFirst(s)
	})
}

func TestARollbackToABaselineWithoutItsFolder(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-app.yaml", object("ConfigMap", "app", "", "data: {v: new}"))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Write("upgrades/v1.0/apply/10-app.yaml", object("ConfigMap", "app", "", "data: {v: old}"))
	s.Shell(0, strings.ReplaceAll(refusesRollback(s, "the record cannot tell")[0], "TREE_OF_THAT_VERSION", "upgrades"))
	harness.Equal(t, "the data", field(s, "cm/app", ".data.v"), "old")
	s.Step(0, "verify")
}

func TestNoRollbackBesideAJobThatStillWorks(t *testing.T) {
	t.Parallel()
	s := installStore(server.Site(t)).With("STEP_WAIT=1m")
	s.Write("upgrades/v1.1/migrate/35-convert.yaml", "# step: rollback keep\n"+truthJob("convert", "", ""))
	runner := s.Start("upgrade", "--to", "v1.1")
	awaitNewJob(s, "convert")
	runner.Signal(syscall.SIGKILL)
	runner.Wait()
	setJobStatus(s, `{"active":1,"ready":1,"startTime":"2026-01-01T00:00:00Z"}`)

	refused := s.Step(3, "rollback", "--reason", "bad").Says("Job " + s.Namespace + "/convert")
	s.Step(0, "status").Says("v1.0.0 -> v1.1.0")
	setJobStatus(s, `{"active":0,"ready":0}`)
	endJob(s, "convert", "Complete")
	s.Shell(0, refused.Offer())
	isBackAtTheFirst(s)
}
