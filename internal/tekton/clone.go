package tekton

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// VarRunUID holds the UID of the PipelineRun, when there is one.
const VarRunUID = "STEP_TEKTON_RUN_UID"

// Clone checks a revision out into the current folder. Later tasks of the same run leave that
// checkout alone, so that they see prepare's edits and not a branch that has moved since.
func Clone(ctx context.Context, url, revision, runUID string, log io.Writer) error {
	marker := filepath.Join(".git", "step-run")
	if cloned, err := os.ReadFile(marker); err == nil && runUID != "" && string(cloned) == runUID {
		return nil
	}
	for _, args := range [][]string{
		{"init", "--quiet"},
		{"fetch", "--quiet", "--depth=1", "--", url, revision},
		{"checkout", "--quiet", "--force", "--detach", "FETCH_HEAD"},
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
