// Package checkout looks at the folder that a tree lies in: where it came from, and what prepare edits there.
package checkout

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/steps"
)

const gitTimeout = time.Minute

// repositoryOf is the top of the git checkout that holds a folder, or "". It runs nothing.
func repositoryOf(dir string) string {
	for dir = steps.RealPath(dir); ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// git runs a command in a folder. None may write to the user's checkout.
func git(ctx context.Context, dir string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	// A CI volume belongs to another user. The checkout is trusted, since its scripts are about to run.
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "safe.directory=*", "-c", "core.fsmonitor=false"}, args...)...)
	// Under a git hook, these would aim the command at another repository.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	cmd.Dir = dir
	cmd.WaitDelay = time.Second
	cmd.Env = append(cmd.Env, "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0")
	return cmd.Output()
}

// head is the commit that is checked out, or "" if git cannot tell.
func head(ctx context.Context, dir string) string {
	output, err := git(ctx, dir, "rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil {
		return ""
	}
	return string(bytes.TrimSpace(output))
}

// committedDigest digests a file of a folder as a fresh checkout has it. It is empty for one that the commit lacks.
func committedDigest(ctx context.Context, dir, commit, name string) steps.Digest {
	content, err := git(ctx, dir, "cat-file", "--filters", commit+":./"+name)
	if err != nil {
		return ""
	}
	digest, _ := steps.DigestText(bytes.NewReader(content)) // Reading from memory cannot fail.
	return digest
}

// isCheckout reports whether git takes a folder for a part of a checkout.
func isCheckout(ctx context.Context, dir string) bool {
	output, err := git(ctx, dir, "rev-parse", "--is-inside-work-tree")
	return err == nil && string(bytes.TrimSpace(output)) == "true"
}

func isAncestor(ctx context.Context, dir, older, newer string) bool {
	_, err := git(ctx, dir, "merge-base", "--is-ancestor", older, newer)
	return err == nil
}

func nulSeparated(output []byte) []string {
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == 0 })
}
