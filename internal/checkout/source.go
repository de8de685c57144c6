package checkout

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// Identify says where a release came from. Without git, or if git has none of the tree, that is just the folder.
func Identify(ctx context.Context, treeDir string, release *steps.Release) checkpoint.Source {
	source := checkpoint.Source{Folder: steps.RealPath(treeDir)}
	source.Host, _ = os.Hostname()
	top := repositoryOf(treeDir)
	if top == "" {
		return source
	}
	edited := make(chan edits, 1)
	go func() { edited <- uncommittedEdits(ctx, top) }()
	commit := head(ctx, treeDir)
	listing, err := git(ctx, treeDir, "ls-tree", "-r", "-t", "-z", "HEAD", "./")
	if commit == "" || err != nil {
		return source
	}
	var committed, opaque []string
	for _, entry := range nulSeparated(listing) {
		mode, path, _ := strings.Cut(norm.NFC.String(entry), "\t")
		if strings.HasSuffix(path, "/") {
			continue // The tree's own folder, or one above it.
		}
		// What lies below a link or a submodule is not listed.
		committed = append(committed, path)
		if strings.HasPrefix(mode, "120000") || strings.HasPrefix(mode, "160000") {
			opaque = append(opaque, path+"/")
		}
	}
	if committed == nil {
		return source
	}
	slices.Sort(committed)
	source.Commit = commit
	source.Path, _ = filepath.Rel(top, source.Folder)
	source.Uncommitted = slices.ContainsFunc(release.Steps, func(s steps.Step) bool {
		path, _ := filepath.Rel(treeDir, s.Path)
		path = norm.NFC.String(path)
		_, listed := slices.BinarySearch(committed, path)
		return !listed && !slices.ContainsFunc(opaque, func(dir string) bool { return strings.HasPrefix(path, dir) })
	})
	source.Dirty = source.Uncommitted || (<-edited).concern(treeDir, release)
	return source
}

var commitHash = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// Relate compares a tree's source with the recorded one.
func Relate(ctx context.Context, here, recorded checkpoint.Source) checkpoint.Relation {
	switch {
	case here.Package != "" && here.Package == recorded.Package:
		return checkpoint.SameOrLater
	case here.Package != "" && recorded.Package != "" && here.Version.Compare(recorded.Version) < 0:
		return checkpoint.Older
	case here.Commit != "" && lacksSubmodule(ctx, here.Folder):
		return checkpoint.Incomplete
	case recorded.Commit == "":
		if here.SameFolder(recorded) {
			return checkpoint.SameOrLater
		}
	case here.Commit == "" || here.Path != recorded.Path || !commitHash.MatchString(recorded.Commit):
	case here.Commit == recorded.Commit || isAncestor(ctx, here.Folder, recorded.Commit, here.Commit):
		// Steps that were never committed are missing from every other checkout.
		if !recorded.Uncommitted || here.SameFolder(recorded) {
			return checkpoint.SameOrLater
		}
	case isAncestor(ctx, here.Folder, here.Commit, recorded.Commit):
		return checkpoint.Older
	}
	return checkpoint.Unrelated
}

// lacksSubmodule reports a submodule in the folder that is not checked out, or is behind the commit that is asked of it.
func lacksSubmodule(ctx context.Context, dir string) bool {
	listing, _ := git(ctx, dir, "ls-tree", "-r", "-z", "HEAD", "./")
	return slices.ContainsFunc(nulSeparated(listing), func(entry string) bool {
		about, path, _ := strings.Cut(entry, "\t")
		commit, isSubmodule := strings.CutPrefix(about, "160000 commit ")
		path = filepath.Join(dir, path)
		if !isSubmodule || repositoryOf(path) != path {
			return isSubmodule
		}
		return !isAncestor(ctx, path, commit, "HEAD")
	})
}
