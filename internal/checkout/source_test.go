package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

func runGit(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, output)
	}
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// commit adds a file to a repository, which it makes if there is none.
func commit(t *testing.T, dir, name string) {
	t.Helper()
	write(t, dir, name, "committed")
	runGit(t, dir, "init", "--quiet")
	runGit(t, dir, "add", name)
	runGit(t, dir, "commit", "--quiet", "--message", name)
}

func TestRelate(t *testing.T) {
	identify := func(dir string, names ...string) checkpoint.Source {
		var release steps.Release
		for _, name := range names {
			release.Steps = append(release.Steps, steps.Step{Path: filepath.Join(dir, name)})
		}
		return Identify(t.Context(), dir, &release)
	}
	dir := t.TempDir()
	commit(t, dir, "a.sh")
	first := identify(dir, "a.sh")
	commit(t, dir, "b.sh")
	second := identify(dir, "a.sh", "b.sh")
	uncommitted := identify(dir, "c.sh")
	cloneDir := t.TempDir()
	runGit(t, dir, "clone", "--quiet", ".", cloneDir)
	clone := identify(cloneDir)
	plain := identify(t.TempDir())

	for name, c := range map[string]struct {
		here, recorded checkpoint.Source
		want           checkpoint.Relation
	}{
		"the same commit":             {clone, second, checkpoint.SameOrLater},
		"a later commit":              {clone, first, checkpoint.SameOrLater},
		"an earlier commit":           {first, second, checkpoint.Older},
		"uncommitted steps, here":     {second, uncommitted, checkpoint.SameOrLater},
		"uncommitted steps elsewhere": {clone, uncommitted, checkpoint.Unrelated},
		"the same folder without git": {plain, plain, checkpoint.SameOrLater},
		"another folder without git":  {plain, first, checkpoint.Unrelated},
		"no recorded source":          {first, checkpoint.Source{}, checkpoint.Unrelated},
	} {
		if got := Relate(t.Context(), c.here, c.recorded); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
