package cli_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const (
	third  = "migrate/30-c.sh"
	commit = "git add upgrades && git commit -qm tree"
)

// clone is another workspace with a checkout of s at a commit, which shares its record.
func clone(s *harness.Site, at string) *harness.Site {
	other := s.Elsewhere()
	other.Shell(0, "git clone -q '"+s.Dir+"' . && git checkout -q "+at)
	return other
}

// stoppedInGit has a commit with only the first migration, and a later one, from which the second has failed.
func stoppedInGit(t *testing.T, beforeTheRun string) *harness.Site {
	t.Parallel()
	s := harness.FileSite(t)
	s.Script("v1.1/"+first, "# a")
	s.Shell(0, "git init -q && "+commit+" && git tag old")
	s.Script("v1.1/"+second, "# b")
	s.Script("v1.1/"+third, "# c")
	s.Write("fail-20-b.sh", "")
	s.Shell(1, beforeTheRun+"; step baseline v1.0; step upgrade --to v1.1")
	s.Remove("fail-20-b.sh")
	s.Ran(first, second)
	return s
}

func TestAResumeFromAnotherCheckout(t *testing.T) {
	t.Run("an older one is refused", func(t *testing.T) {
		s := stoppedInGit(t, commit)
		s.Step(0, "status").Says("Tree: commit " + s.Shell(0, "git rev-parse HEAD").Stdout[:12])
		old := clone(s, "old")
		old.Step(3, "upgrade").Says("this checkout is older", "missing   "+second+", failed", "missing   "+third+", pending")
		old.Step(3, "upgrade", "--to", "v1.1.1")
		s.Shell(3, "git checkout -q old; step upgrade").Says("this checkout is older")
		s.Shell(0, "git checkout -q -; step upgrade")
		s.Ran(second, third)
	})
	t.Run("its offer skips the steps on record", func(t *testing.T) {
		old := clone(stoppedInGit(t, commit), "old")
		old.Shell(0, old.Step(3, "upgrade").Offer())
		harness.Equal(t, "why", old.Status().Step(third).Why, "waived")
	})
	t.Run("a later one may remove a step, which then is not seen", func(t *testing.T) {
		s := stoppedInGit(t, commit)
		s.Shell(0, "git rm -q upgrades/v1.1/"+second+" && git commit -qm drop")
		later := clone(s, "HEAD")
		later.Step(0, "upgrade").Says(second + " was failed and is no longer in the tree")
		later.Ran(third)
		later.Shell(0, "git revert --no-edit HEAD; step upgrade --to v1.1.1")
		later.Ran(second)
	})
	t.Run("the same commit lacks steps that were never committed", func(t *testing.T) {
		s := stoppedInGit(t, "true")
		clone(s, "old").Step(3, "upgrade").Says("with uncommitted steps in")
		s.Remove("upgrades/v1.1/" + second)
		s.Step(0, "upgrade")
		s.Ran(third)
	})
	t.Run("another branch is refused, unless the target moves", func(t *testing.T) {
		branch := clone(stoppedInGit(t, commit), "old")
		branch.Shell(3, "git commit -q --allow-empty -m elsewhere; step upgrade").Says("may be an older one")
		branch.Step(0, "upgrade", "--to", "v1.1", "--revision", "abc1234")
	})
	t.Run("a step that resolve accepts is not lost to the commit before it", func(t *testing.T) {
		s := stoppedInGit(t, commit)
		before := clone(s, "HEAD")
		s.Script("v1.1/migrate/5-new.sh", "# new")
		s.Shell(0, commit+"; step resolve migrate/5-new.sh --accept --reason early")
		before.Step(3, "upgrade").Says("missing   migrate/5-new.sh")
	})
	t.Run("without git, only the same folder may remove a step", func(t *testing.T) {
		s := stoppedInGit(t, "rm -rf .git")
		s.Remove("upgrades/v1.1/" + second)
		s.Shell(3, "cp -R upgrades copy; step upgrade --dir copy").Says("may be an older one", "/copy on ")
		s.Step(0, "upgrade")
		s.Ran(third)
	})
}

// editing is a git checkout whose prepare runs a line, and whose apply prints the config. Its migration fails at first.
func editing(t *testing.T, settings, edit string) *harness.Site {
	t.Parallel()
	s := harness.FileSite(t)
	s.Write("config.yaml", "image: old\n")
	s.Write("notes.txt", "notes\n")
	s.Write("upgrades/step.yaml", settings)
	s.Script("v1.1/prepare/10-edit.sh", edit)
	s.Scripts("v1.1/prepare/20-p.sh", "v1.1/"+first)
	s.Write("upgrades/v1.1/"+last, "cat config.yaml\n")
	s.Shell(0, "git init -q && git add . && git commit -qm tree && step baseline v1.0")
	s.Write("fail-10-a.sh", "")
	return s
}

func TestPreparesEditsToTrackedFilesCountAsConfig(t *testing.T) {
	const edit = "echo 'image: new' >config.yaml"
	for name, c := range map[string]struct{ edit, before string }{
		"an edit":                     {edit, ""},
		"one that prepare commits":    {edit + "; git commit -qm prepared config.yaml", ""},
		"one that was there already":  {edit, edit + "; touch -t 202001010000 config.yaml"},
		"one from a pass that failed": {"grep -q new config.yaml || " + edit, "touch fail-20-p.sh; ! step upgrade --to v1.1; rm fail-20-p.sh"},
	} {
		t.Run(name, func(t *testing.T) {
			s := editing(t, "", c.edit)
			fresh := clone(s, "HEAD")
			s.Shell(1, "echo mine >>notes.txt; touch -t 202001010000 notes.txt\n"+c.before+"\nstep upgrade --to v1.1")
			fresh.Step(3, "migrate").Says("lacks the edits", "../config.yaml").Omits("notes.txt")
			fresh.Shell(0, "step prepare --resume; step migrate; step apply").Says("image: new")
		})
	}
	t.Run("in a toolbox without git", func(t *testing.T) {
		s := editing(t, "", edit)
		fresh, tools := clone(s, "HEAD"), t.TempDir()
		cat, err := exec.LookPath("cat")
		harness.Must(t, err)
		harness.Must(t, os.Symlink(cat, tools+"/cat"))
		s.With("PATH="+tools).Step(1, "upgrade", "--to", "v1.1")
		fresh.With("PATH="+tools).Step(0, "upgrade").Says("image: new")
	})
	t.Run("unless the settings say that there is none", func(t *testing.T) {
		s := editing(t, "config: []", edit)
		s.Step(1, "upgrade", "--to", "v1.1")
		fresh := clone(s, "HEAD")
		fresh.Step(0, "upgrade").Says("image: old")
		fresh.Ran(first)
	})
}

func TestStepsThatPrepareWrites(t *testing.T) {
	write := func(id string) string {
		return `printf '# step: once\necho $STEP_ID >>trace\n' >"$STEP_RELEASE_DIR/` + id + `"`
	}
	const early, late = "migrate/5-written.sh", "apply/20-written.sh"
	prepare := []string{"prepare/10-edit.sh", "prepare/20-p.sh"}
	t.Run("run in the same upgrade", func(t *testing.T) {
		s := editing(t, "", write(late)+"; echo 'echo edited' >>\"$STEP_RELEASE_DIR/"+last+`"`)
		s.Remove("fail-10-a.sh")
		s.Step(0, "upgrade", "--to", "v1.1").Says("edited", "[5/5] "+late, "Ran 5 steps")
		s.Ran(append(prepare, first, late)...)
	})
	t.Run("are written again for a checkout that lacks them", func(t *testing.T) {
		s := editing(t, "config: []", write(early)+"; echo '# late' >>\"$STEP_RELEASE_DIR/"+last+`"; `+strings.Replace(write(late), "once", "timeout 1m", 1))
		s.Step(1, "upgrade", "--to", "v1.1")
		s.Ran(append(prepare, early, first)...)
		fresh := clone(s, "HEAD")
		fresh.Step(3, "migrate").Says("lacks the edits", late)
		fresh.Step(0, "upgrade")
		fresh.Ran(append(prepare, first, late)...)
	})
	t.Run("are not passed over by a prepare that no longer writes them", func(t *testing.T) {
		s := editing(t, "", `[ -e no-more ] || `+write(late))
		s.Step(1, "upgrade", "--to", "v1.1")
		fresh := clone(s, "HEAD")
		fresh.Write("no-more", "")
		fresh.Step(3, "upgrade").Says("missing   " + late)
		fresh.Ran(prepare...)
	})
	t.Run("are checked before any migration", func(t *testing.T) {
		s := editing(t, "", `echo '#!/no/such/shell' >"$STEP_RELEASE_DIR/`+late+`"`)
		s.Step(2, "upgrade", "--to", "v1.1").Says("needs /no/such/shell")
		s.Ran(prepare...)
	})
}

func TestARepeatedPrepareLosesNothing(t *testing.T) {
	const up = `"$STEP_RELEASE_DIR/migrate/90-up.sh"`
	t.Run("one that stops halfway is not taken for complete", func(t *testing.T) {
		s := editing(t, "", "echo 'image: half' >config.yaml; [ ! -e stop ] || exit 1; echo 'image: new' >config.yaml")
		s.Step(1, "upgrade", "--to", "v1.1")
		clone(s, "HEAD").Shell(0, "touch stop; ! step upgrade; rm stop; step upgrade").Says("image: new")
	})
	t.Run("a step that an earlier pass wrote", func(t *testing.T) {
		s := editing(t, "", "echo 'echo scaled up' >"+up)
		s.Shell(1, "touch fail-20-p.sh; ! step upgrade --to v1.1; rm fail-20-p.sh; step upgrade")
		s.Shell(0, "git clean -qfd upgrades; rm fail-10-a.sh; step upgrade").Says("scaled up")
	})
	t.Run("a step that is written from the changed cluster", func(t *testing.T) {
		s := editing(t, "", `echo "echo scaled to $(cat replicas)" >`+up)
		s.Shell(1, "echo 3 >replicas; step upgrade --to v1.1")
		fresh := clone(s, "HEAD")
		fresh.Write("replicas", "0")
		fresh.Step(3, "upgrade").Says("changed   migrate/90-up.sh")
		offer := fresh.Step(3, "upgrade").Offer()
		fresh.Step(3, "migrate")
		fresh.Shell(0, offer).Says("scaled to 0")
	})
	t.Run("an edit that a fix commit threw away", func(t *testing.T) {
		s := editing(t, "", "sed s/old/new/ config.yaml >edited; mv edited config.yaml")
		s.Step(1, "upgrade", "--to", "v1.1")
		s.Shell(0, "git checkout -q .; echo 'fix: 1' >>config.yaml; git commit -qam fix; rm fail-10-a.sh; step upgrade").Says("image: new\nfix: 1")
	})
	t.Run("an edit that a later step takes back stays so", func(t *testing.T) {
		for _, settings := range []string{"", "config: [../config.yaml]"} {
			t.Run(settings, func(t *testing.T) {
				s := editing(t, settings, "echo 'image: new' >config.yaml")
				s.Write("upgrades/v1.1/"+first, "echo 'image: old' >config.yaml")
				s.Shell(0, "step prepare --to v1.1; step migrate; step apply").Says("image: old")
			})
		}
	})
	t.Run("it may write the inputs of its own steps", func(t *testing.T) {
		s := editing(t, "", "echo $$ >>config.yaml")
		s.Write("upgrades/v1.1/prepare/20-p.sh", "# step: inputs ../../../config.yaml\necho more >>config.yaml\n")
		s.Shell(0, "rm fail-10-a.sh; step prepare --to v1.1; step migrate; step apply")
	})
}

func TestACheckoutThatLacksWork(t *testing.T) {
	t.Run("a submodule that was not checked out", func(t *testing.T) {
		s := stoppedInGit(t, "mkdir -p upgrades/common/apply; (cd upgrades/common; echo true >apply/80-d.sh; git init -q; git add .; git commit -qm common); "+commit)
		other := clone(s, "HEAD")
		other.Step(3, "upgrade").Says("apply/80-d.sh, pending", "git submodule update")
		other.Step(3, "upgrade", "--to", "v1.1.1")
		s.Step(0, "upgrade")
	})
	t.Run("an older form of an unfinished step", func(t *testing.T) {
		s := stoppedInGit(t, commit)
		s.Shell(1, "echo 'exit 9' >upgrades/v1.1/"+second+"; "+commit+"; step upgrade --to v1.1.1")
		s.Shell(0, s.Shell(3, "git checkout -q HEAD~1; step upgrade").Says("older     "+second).Offer())
	})
}

func TestRenumberedMigrationsInAPatch(t *testing.T) {
	applied := func(t *testing.T) *harness.Site {
		t.Parallel()
		s := harness.FileSite(t)
		s.Write("upgrades/v1.1/values.yaml", "a: 1\n")
		s.Write("upgrades/v1.1/migrate/1-db.sh", "# step: inputs ../values.yaml\necho one\n")
		s.Write("upgrades/v1.1/migrate/2-db.sh", "echo two\n")
		s.Shell(0, "step baseline v1.0; step upgrade --to v1.1")
		return s
	}
	t.Run("with other inputs", func(t *testing.T) {
		applied(t).Shell(0, "(cd upgrades/v1.1; echo 'a: 2' >values.yaml; mv migrate/1-db.sh migrate/0-db.sh); step upgrade --to v1.1.1").Says("Ran 0 steps", "has been edited")
	})
	t.Run("onto each other's names", func(t *testing.T) {
		applied(t).Shell(3, "(cd upgrades/v1.1/migrate; mv 2-db.sh 3-db.sh; mv 1-db.sh 2-db.sh; echo true >1-db.sh); step upgrade --to v1.1.1").
			Says("migrate/3-db.sh has the content that migrate/2-db.sh had")
	})
}
