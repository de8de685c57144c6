package tekton

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
)

// VarRunUID holds the UID of the PipelineRun, when there is one.
const VarRunUID = "STEP_TEKTON_RUN_UID"

var shortHash = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

// Clone checks a revision out into the current folder. Later tasks of the same run leave that
// checkout alone, so that they see prepare's edits and not a branch that has moved since.
func Clone(ctx context.Context, url, revision, runUID string, log io.Writer) error {
	// A fleet's tasks may share one volume.
	folder, err := os.Open(".")
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) // Not every file system can lock a folder.

	fetch, commit := []string{"fetch", "--quiet", "--depth=1", "--", url, revision}, "FETCH_HEAD"
	if shortHash.MatchString(revision) {
		// A server is asked only for whole hashes, so a short one has to be looked up here.
		fetch, commit = []string{"fetch", "--quiet", "--tags", "--force", "--", url, "+refs/heads/*:refs/remotes/origin/*"}, revision
	}
	marker := filepath.Join(".git", "step-run")
	if cloned, err := os.ReadFile(marker); err == nil && runUID != "" && string(cloned) == runUID {
		return nil
	}
	for _, args := range [][]string{
		{"init", "--quiet"},
		fetch,
		{"checkout", "--quiet", "--force", "--detach", commit},
		// An earlier run's leftovers could be taken for steps.
		{"clean", "--quiet", "--force", "-d", "--exclude=/lost+found"},
		{"log", "-1", "--format=checked out %H"},
	} {
		// A volume's root belongs to another user.
		git := exec.CommandContext(ctx, "git", append([]string{"-c", "safe.directory=*"}, args...)...)
		git.Stdout, git.Stderr, git.Env = log, log, append(os.Environ(), "GIT_TERMINAL_PROMPT=0")
		if err := git.Run(); err != nil {
			// The URL may hold a token.
			return fmt.Errorf("cannot clone revision %q: git %s: %w", revision, args[0], err)
		}
	}
	return os.WriteFile(marker, []byte(runUID), 0o644)
}
