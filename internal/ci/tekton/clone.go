package tekton

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

// Variables that the Task sets for its clone.
const (
	// VarRunUID holds the UID of the PipelineRun, when there is one.
	VarRunUID = "STEP_TEKTON_RUN_UID"
	// VarMemberOf is "finally" for such a task of a Pipeline.
	VarMemberOf = "STEP_TEKTON_MEMBER_OF"
	VarCommand  = "STEP_TEKTON_COMMAND"
	// VarCloneFailed is the path of a file that is there if the clone has failed, and the Task goes on all the same.
	VarCloneFailed = "STEP_TEKTON_CLONE_FAILED"
)

// lastTaskPatience is how long the last status of a run waits for git.
const lastTaskPatience = 2 * time.Minute

var shortHash = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

// Checkout is what to clone.
type Checkout struct {
	URL, Revision string
	Depth         int // 0 for the whole history
	Submodules    Submodules
	// Tree is the folder of the tree, within the checkout.
	Tree string
}

// InFinally reports a task that runs once the others of its Pipeline have ended.
func InFinally(getenv func(string) string) bool { return getenv(VarMemberOf) == "finally" }

// CloneFailed reports whether the Task has gone on without its tree.
func CloneFailed(getenv func(string) string) bool {
	_, err := os.Stat(getenv(VarCloneFailed))
	return err == nil
}

// Clone checks a revision out into the current folder. The last status of a run does without, if it has to: it must not fail a run that has succeeded.
func Clone(ctx context.Context, c Checkout, getenv func(string) string, log io.Writer) error {
	if !InFinally(getenv) || getenv(VarCommand) != "status" {
		return c.clone(ctx, getenv, log)
	}
	limited, cancel := context.WithTimeout(ctx, lastTaskPatience)
	defer cancel()
	err := c.clone(limited, getenv, log)
	if err == nil || ctx.Err() != nil {
		return err
	}
	fmt.Fprintf(log, "%v; going on without the tree\n", err)
	return os.WriteFile(getenv(VarCloneFailed), nil, 0o644)
}

// clone leaves the checkout of an earlier task of the same run alone, so that later ones see prepare's edits and not a branch that has moved since.
func (c Checkout) clone(ctx context.Context, getenv func(string) string, log io.Writer) error {
	// A fleet's tasks may share one volume.
	folder, err := os.Open(".")
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) // Not every file system can lock a folder.

	marker, runUID := filepath.Join(".git", "step-run"), getenv(VarRunUID)
	if cloned, err := os.ReadFile(marker); err == nil && runUID != "" && string(cloned) == runUID {
		return nil
	}
	g, origin := newGit(c.URL, getenv, log)
	if err = g.run(ctx, "init", "--quiet"); err == nil {
		err = g.run(ctx, "config", "--", "remote.origin.url", origin) // The URLs of submodules may be relative to it.
	}
	var commit string
	if err == nil {
		commit, err = c.fetch(ctx, g)
	}
	if err == nil {
		// An earlier run's leftovers could be taken for steps.
		err = g.each(ctx, []string{"checkout", "--quiet", "--force", "--detach", commit}, []string{"clean", "--quiet", "-ffd", "--exclude=/lost+found"})
	}
	if err == nil {
		err = c.submodules(ctx, g)
	}
	if err == nil {
		err = g.run(ctx, "log", "-1", "--format=checked out %H")
	}
	if err != nil {
		return fmt.Errorf("cannot clone revision %q: %w", c.Revision, err)
	}
	return os.WriteFile(marker, []byte(runUID), 0o644)
}

// fetch gets the revision and the tags, and returns a name for that commit.
func (c Checkout) fetch(ctx context.Context, g git) (string, error) {
	const tags = "refs/tags/*:refs/tags/*" // FETCH_HEAD stands for what comes before them.
	fetch := func(g git, depth int, what ...string) error {
		args := []string{"fetch", "--quiet", "--force", "--prune", "--no-recurse-submodules"}
		if _, err := os.Stat(filepath.Join(".git", "shallow")); depth > 0 {
			args = append(args, "--depth="+strconv.Itoa(depth))
		} else if err == nil {
			args = append(args, "--unshallow")
		}
		return g.run(ctx, append(args, what...)...)
	}
	revision := func(g git) error { return fetch(g, c.Depth, "--", "origin", c.Revision, tags) }
	if !shortHash.MatchString(c.Revision) {
		return "FETCH_HEAD", revision(g)
	}
	// It may still be a name, such as the branch 20250101. A server is asked only for whole hashes, so a short one has to be looked up here.
	quiet := g
	if quiet.log = io.Discard; revision(quiet) == nil {
		return "FETCH_HEAD", nil
	}
	return c.Revision, fetch(g, 0, "origin", "refs/heads/*:refs/remotes/origin/*", tags)
}
