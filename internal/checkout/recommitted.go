package checkout

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// maxCommits is how many of a file's commits are searched for prepare's edit.
const maxCommits = "50"

// Recommitted lists the files that prepare had edited, and that are now just as a commit has them, with other content.
// The edit may be part of that commit, or may have been thrown away before it. A file is left out if git shows that it has the edit.
func Recommitted(ctx context.Context, treeDir string, u *checkpoint.Upgrade) (list []checkpoint.Watched) {
	edits := map[checkpoint.Watched]checkpoint.Edit{}
	for name, edit := range u.Config {
		edits[checkpoint.InTree.Watch(name)] = edit
	}
	maps.Copy(edits, u.Edits)
	for watched, edit := range edits {
		base, path := watched.Split()
		if base == checkpoint.AStep || len(edit.Before) == 0 {
			continue
		}
		if base == checkpoint.InTree && !filepath.IsAbs(path) {
			path = filepath.Join(steps.RealPath(treeDir), path)
		}
		now, _ := steps.DigestFile(path)
		if now == "" || now == edit.After || edit.Undone(now) {
			continue
		}
		dir, name := filepath.Split(steps.RealPath(path))
		if committedDigest(ctx, dir, "HEAD", name) == now && !keepsEdit(ctx, dir, name, edit) {
			list = append(list, watched)
		}
	}
	return list
}

// keepsEdit reports whether a file was committed as prepare left it, and still has the lines that prepare added, and none that it removed.
func keepsEdit(ctx context.Context, dir, name string, edit checkpoint.Edit) bool {
	commits, _ := git(ctx, dir, "log", "--max-count", maxCommits, "--format=%H", "--", name) // Without a history, nothing shows it.
	var now, after map[string]bool
	for commit := range strings.FieldsSeq(string(commits)) {
		content, _ := git(ctx, dir, "cat-file", "--filters", commit+":./"+name) // A commit may have removed it.
		digest, _ := steps.DigestText(bytes.NewReader(content))
		switch {
		case now == nil:
			now = linesOf(content)
		case digest == edit.After:
			after = linesOf(content)
		case after != nil && edit.Undone(digest):
			return keepsChanges(linesOf(content), after, now)
		}
	}
	return false
}

func linesOf(content []byte) map[string]bool {
	lines := map[string]bool{}
	for line := range strings.Lines(string(content)) {
		lines[strings.TrimSpace(line)] = true
	}
	return lines
}

func keepsChanges(before, after, now map[string]bool) bool {
	for _, line := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		if before[line] != after[line] && now[line] != after[line] {
			return false
		}
	}
	return true
}
