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

	"github.com/step-upgrade/step/internal/ci"
)

// lastCloneTimeout is how long the last status of a run waits for git.
const lastCloneTimeout = 2 * time.Minute

var shortHash = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

// Checkout is what to clone.
type Checkout struct {
	URL, Revision string
	Depth         int // 0 for the whole history
	Submodules    Submodules
	// Tree is the folder of the tree, within the checkout.
	Tree string
}

// Clone checks a revision out into the current folder.
// The last status of a run does without, if it has to: it must not fail a run that has succeeded.
func Clone(ctx context.Context, c Checkout, env ci.Environment, log io.Writer) error {
	if !inFinally(env) || env.Get(VarCommand) != "status" {
		return c.clone(ctx, env, log)
	}
	limited, cancel := context.WithTimeout(ctx, lastCloneTimeout)
	defer cancel()
	err := c.clone(limited, env, log)
	if err == nil || ctx.Err() != nil {
		return err
	}
	fmt.Fprintf(log, "%v; going on without the tree\n", err)
	return os.WriteFile(env.Get(VarCloneFailed), nil, 0o644)
}

// clone leaves the checkout of an earlier task of the same run alone,
// so that later ones see prepare's edits and not a branch that has moved since.
func (c Checkout) clone(ctx context.Context, env ci.Environment, log io.Writer) error {
	// A fleet's tasks may share one volume.
	folder, err := os.Open(".")
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) // Not every file system can lock a folder.

	marker := filepath.Join(".git", "step-run")
	runUID := env.Get(VarRunUID)
	if cloned, err := os.ReadFile(marker); err == nil && runUID != "" && string(cloned) == runUID {
		return nil
	}
	g, origin := newGit(c.URL, env, log)
	if err := c.checkOut(ctx, g, origin); err != nil {
		return fmt.Errorf("cannot clone revision %q: %w", c.Revision, err)
	}
	return os.WriteFile(marker, []byte(runUID), 0o644)
}

func (c Checkout) checkOut(ctx context.Context, g git, origin string) error {
	if err := g.run(ctx, "init", "--quiet"); err != nil {
		return err
	}
	// The URLs of submodules may be relative to the origin's.
	if err := g.run(ctx, "config", "--", "remote.origin.url", origin); err != nil {
		return err
	}
	commit, err := c.fetch(ctx, g)
	if err != nil {
		return err
	}
	if err := g.run(ctx, "checkout", "--quiet", "--force", "--detach", commit); err != nil {
		return err
	}
	// An earlier run's leftovers could be taken for steps.
	if err := g.run(ctx, "clean", "--quiet", "-ffd", "--exclude=/lost+found"); err != nil {
		return err
	}
	if err := c.submodules(ctx, g); err != nil {
		return err
	}
	return g.run(ctx, "log", "-1", "--format=checked out %H")
}

// fetch gets the revision and the tags, and returns a name for that commit.
func (c Checkout) fetch(ctx context.Context, g git) (string, error) {
	const tags = "refs/tags/*:refs/tags/*" // FETCH_HEAD stands for what comes before them.
	fetch := func(g git, depth int, what ...string) error {
		args := []string{"fetch", "--quiet", "--force", "--prune", "--no-recurse-submodules"}
		if depth > 0 {
			args = append(args, "--depth="+strconv.Itoa(depth))
		} else if _, err := os.Stat(filepath.Join(".git", "shallow")); err == nil {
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
	quiet.log = io.Discard
	if err := revision(quiet); err == nil {
		return "FETCH_HEAD", nil
	}
	return c.Revision, fetch(g, 0, "origin", "refs/heads/*:refs/remotes/origin/*", tags)
}
