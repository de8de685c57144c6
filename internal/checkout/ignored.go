package checkout

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// Ignored tells which files git ignores in the checkout that holds a tree. If it ignores the tree itself, none counts as ignored.
func Ignored(ctx context.Context, treeDir string) (func(path string) bool, error) {
	top := repositoryOf(treeDir)
	var listed []string
	if top != "" {
		output, err := git(ctx, top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
		if errors.Is(err, exec.ErrNotFound) {
			return nil, fmt.Errorf("%s is a git checkout, and without the git program the files that it ignores cannot be left out", top)
		}
		if err != nil && isCheckout(ctx, top) {
			return nil, fmt.Errorf("git cannot list the files that it ignores in %s, so they cannot be left out: %w", top, err)
		}
		listed = nulSeparated(output) // What git does not take for a checkout ignores nothing.
	}
	ignored := func(path string) bool {
		resolved := steps.RealPath(path)
		return slices.ContainsFunc(listed, func(name string) bool { return steps.IsWithin(resolved, filepath.Join(top, name)) })
	}
	if ignored(treeDir) {
		listed = nil
	}
	return ignored, nil
}
