package checkout

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/steps"
)

// This file tells whether what runs differs from its commit.

// edits are the files and folders that differ from a checkout's commit, by their absolute paths.
type edits struct {
	paths []string
	// unknown is set if git could not tell.
	unknown bool
}

func uncommittedEdits(ctx context.Context, top string) (found edits) {
	output, err := git(ctx, top, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
	found.unknown = err != nil
	for _, entry := range nulSeparated(output) {
		path := filepath.Join(top, entry[min(len(entry), len("XY ")):])
		if name := filepath.Base(path); !steps.IsLitter(name) && !strings.EqualFold(filepath.Ext(name), ".md") {
			found.paths = append(found.paths, path)
		}
	}
	return found
}

// concern reports an edit in the tree, or in a file outside it that the release reads.
func (e edits) concern(treeDir string, release *steps.Release) bool {
	if e.paths == nil {
		return e.unknown
	}
	touch := func(path string) bool {
		path = steps.RealPath(path)
		return slices.ContainsFunc(e.paths, func(edited string) bool { return steps.IsWithin(edited, path) || steps.IsWithin(path, edited) })
	}
	if touch(treeDir) || slices.ContainsFunc(slices.Concat(release.Needs(), release.OwnValues()), touch) {
		return true
	}
	names := NewNames(treeDir, release)
	return slices.ContainsFunc(release.Steps, func(s steps.Step) bool {
		if s.Kind != steps.Script {
			return false
		}
		carried := names.Carry(s.Path)
		// A script's other files are often what it writes.
		return slices.ContainsFunc(slices.Concat(carried.Files, carried.FromWork, carried.Bare), func(file string) bool {
			return filepath.Ext(file) != "" && isScript(file) && touch(file)
		})
	})
}
