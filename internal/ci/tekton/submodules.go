package tekton

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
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

func (c Checkout) submodules(ctx context.Context, g git) error {
	var index strings.Builder
	if err := g.runInto(ctx, &index, "ls-files", "--stage", "-z"); err != nil {
		return err
	}
	for entry := range strings.SplitSeq(index.String(), "\x00") {
		if _, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, "160000 ") {
			if err := c.submodule(ctx, g, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// submodule checks one out, or else empties its folder, which may have an earlier run's files.
func (c Checkout) submodule(ctx context.Context, g git, path string) error {
	if c.Submodules != NoSubmodules {
		only := ":(literal)" + path
		err := g.each(ctx,
			[]string{"submodule", "--quiet", "sync", "--recursive", "--", only},
			[]string{"submodule", "--quiet", "update", "--init", "--recursive", "--force", "--", only})
		if _, absent := os.Stat(filepath.Join(path, ".git")); err == nil && absent == nil { // It may ask not to be updated.
			inside := g
			inside.options = append([]string{"-C", path}, g.options...)
			err = inside.each(ctx, []string{"clean", "--quiet", "-ffd"}, []string{"submodule", "--quiet", "foreach", "--recursive", "git clean --quiet -ffd"})
		}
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

// overlap reports whether either folder is in the other.
func overlap(a, b string) bool {
	a, _ = filepath.Abs(a) // The working directory has just been used.
	b, _ = filepath.Abs(b)
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}
