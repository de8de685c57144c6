package tekton

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/step-upgrade/step/internal/ci"
)

// Submodules says which of them a clone has to get.
type Submodules int

// The choices.
const (
	// ThoseOfTheTree gets all that it can, and fails only for one that may hold steps.
	ThoseOfTheTree Submodules = iota
	AllSubmodules
	NoSubmodules
)

// ParseSubmodules reads the param git-submodules, when it is not empty.
func ParseSubmodules(text string) (Submodules, error) {
	all, err := ci.ParseSwitch(text)
	if all {
		return AllSubmodules, err
	}
	return NoSubmodules, err
}

// submoduleMode begins a submodule's entry in git's index.
const submoduleMode = "160000 "

func (c Checkout) submodules(ctx context.Context, g git) error {
	var index strings.Builder
	if err := g.runInto(ctx, &index, "ls-files", "--stage", "-z"); err != nil {
		return err
	}
	for entry := range strings.SplitSeq(index.String(), "\x00") {
		if !strings.HasPrefix(entry, submoduleMode) {
			continue
		}
		_, path, _ := strings.Cut(entry, "\t")
		if err := c.submodule(ctx, g, path); err != nil {
			return err
		}
	}
	return nil
}

// submodule checks one out, or else empties its folder, which may have an earlier run's files.
func (c Checkout) submodule(ctx context.Context, g git, path string) error {
	if c.Submodules != NoSubmodules {
		err := updateSubmodule(ctx, g, path)
		if err == nil {
			return nil
		}
		if c.Submodules == AllSubmodules || overlap(path, c.Tree) || ctx.Err() != nil {
			return fmt.Errorf(`%w, for %q; if the tree needs no submodule, set the param git-submodules to "false"`, err, path)
		}
		fmt.Fprintf(g.log, "going on without the submodule %q, which is outside the tree\n", path)
	}
	return errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o755))
}

func updateSubmodule(ctx context.Context, g git, path string) error {
	only := ":(literal)" + path
	if err := g.run(ctx, "submodule", "--quiet", "sync", "--recursive", "--", only); err != nil {
		return err
	}
	if err := g.run(ctx, "submodule", "--quiet", "update", "--init", "--recursive", "--force", "--", only); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(path, ".git")); err != nil {
		return nil // It asks not to be updated.
	}
	inside := g
	inside.options = append([]string{"-C", path}, g.options...)
	if err := inside.run(ctx, "clean", "--quiet", "-ffd"); err != nil {
		return err
	}
	return inside.run(ctx, "submodule", "--quiet", "foreach", "--recursive", "git clean --quiet -ffd")
}

// overlap reports whether either folder is in the other.
func overlap(a, b string) bool {
	a, _ = filepath.Abs(a) // The working directory has just been used.
	b, _ = filepath.Abs(b)
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}
