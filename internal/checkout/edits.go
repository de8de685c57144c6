package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	// maxEdits is how many edited files are recorded. Any one of them shows that a checkout lacks prepare's work.
	maxEdits = 100
	// Without git, this many files of at most this size are compared.
	maxWalked     = 20_000
	maxWalkedSize = 1 << 20
)

// Watcher finds out what one pass of prepare changes.
type Watcher struct {
	release *steps.Release
	written map[steps.ID]time.Time
	repos   []*repository
}

// repository is a git checkout as prepare found it.
type repository struct {
	top    string
	base   checkpoint.Base
	dir    string // what base stands for
	commit string // empty if git is not at hand
	// before has the files that already differed from the commit or, without git, all files.
	before map[string]fileState
	// unpacked is set for the folder of a package. Every run has it anew, so new files count too.
	unpacked bool
}

type fileState struct {
	digest   steps.Digest // empty for a missing file
	modified time.Time
}

func stateOf(path string) (state fileState) {
	if info, err := os.Stat(path); err == nil {
		state.modified = info.ModTime()
		state.digest, _ = steps.DigestFile(path)
	}
	return state
}

// Watch starts watching a release's steps. With tracked, it also watches the files of the git
// checkouts that hold the tree and the working folder.
func Watch(ctx context.Context, treeDir string, release *steps.Release, tracked bool) *Watcher {
	w := &Watcher{release: release, written: map[steps.ID]time.Time{}}
	for _, s := range release.Steps {
		w.written[s.ID] = s.Modified()
	}
	for _, repo := range []*repository{
		{base: checkpoint.InTree, dir: steps.RealPath(treeDir)},
		{base: checkpoint.InWorkDir, dir: steps.RealPath(".")},
	} {
		repo.top = repositoryOf(repo.dir)
		if packed := release.Packed(); packed != nil && repo.base == checkpoint.InTree {
			repo.top = packed.Root
			repo.unpacked = true
			repo.note(repo.walk())
			w.repos = append(w.repos, repo)
			continue
		}
		if !tracked || repo.top == "" || (len(w.repos) > 0 && w.repos[0].top == repo.top) {
			continue
		}
		repo.commit = head(ctx, repo.top)
		names, err := repo.differing(ctx)
		if err != nil {
			repo.commit = ""
			names = repo.walk()
		}
		repo.note(names)
		w.repos = append(w.repos, repo)
	}
	return w
}

func (r *repository) note(names []string) {
	r.before = map[string]fileState{}
	for _, name := range names {
		r.before[name] = stateOf(filepath.Join(r.top, name))
	}
}

// differing lists the tracked files that differ from the commit, even if prepare has committed them since.
func (r *repository) differing(ctx context.Context) ([]string, error) {
	output, err := git(ctx, r.top, "diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules", r.commit, "--")
	return nulSeparated(output), err
}

// walk stands in for git in a toolbox that lacks it. It cannot tell tracked files from others.
func (r *repository) walk() (names []string) {
	_ = fs.WalkDir(os.DirFS(r.top), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "__pycache__"):
			return fs.SkipDir
		case len(names) == maxWalked:
			return fs.SkipAll
		case entry.Type().IsRegular():
			if info, err := entry.Info(); err == nil && (info.Size() <= maxWalkedSize || r.unpacked) {
				names = append(names, name)
			}
		}
		return nil
	})
	return names
}

// Edits lists what has changed since [Watch], given the release as it reads now. If an earlier pass of
// prepare stopped, files that were modified since then count too. Paths in own are never listed.
func (w *Watcher) Edits(ctx context.Context, now *steps.Release, since time.Time, own ...string) (map[checkpoint.Watched]checkpoint.Edit, error) {
	edits := map[checkpoint.Watched]checkpoint.Edit{}
	for _, id := range slices.Concat(w.release.IDs(), now.IDs()) {
		before, _ := w.release.Step(id)
		after, _ := now.Step(id)
		written := after.Modified()
		switch {
		case len(edits) == steps.MaxSteps:
		case id.Stage() == steps.Prepare && after.OwnDigest() != "" && after.OwnDigest() == before.OwnDigest():
		case after.Digest != before.Digest:
			edits[checkpoint.AStep.Watch(string(id))] = checkpoint.Edit{Before: []steps.Digest{before.Digest}, After: after.Digest}
		case id.Stage() != steps.Prepare && (!written.Equal(w.written[id]) || (!since.IsZero() && written.After(since))):
			// An earlier pass, or another cluster's, had already written the same.
			edits[checkpoint.AStep.Watch(string(id))] = checkpoint.Edit{Before: []steps.Digest{""}, After: after.Digest}
		}
	}
	for _, repo := range w.repos {
		if err := repo.addEdits(ctx, edits, since, own); err != nil {
			return nil, fmt.Errorf("cannot tell which files prepare has edited in %s; declare them as config in step.yaml: git: %w", repo.top, err)
		}
	}
	return edits, nil
}

func (r *repository) addEdits(ctx context.Context, edits map[checkpoint.Watched]checkpoint.Edit, since time.Time, own []string) (err error) {
	names := slices.Sorted(maps.Keys(r.before))
	if r.unpacked {
		names = slices.Compact(slices.Sorted(slices.Values(append(names, r.walk()...))))
	}
	if r.commit != "" {
		if names, err = r.differing(ctx); err != nil {
			return err
		}
	}
	count := 0
	for _, name := range names {
		if count == maxEdits {
			break
		}
		path := filepath.Join(r.top, name)
		before, known := r.before[name]
		after := stateOf(path)
		// A file that was rewritten with the same content, as by a second cluster's prepare, is prepare's all the same.
		untouched := known && before == after && (since.IsZero() || after.modified.Before(since))
		if untouched || slices.ContainsFunc(own, func(o string) bool { return steps.RealPath(o) == path }) {
			continue
		}
		var earlier []steps.Digest
		if r.commit != "" {
			earlier = append(earlier, committedDigest(ctx, r.top, r.commit, name))
		}
		if (known || r.unpacked) && before.digest != after.digest {
			earlier = append(earlier, before.digest)
		}
		edit := checkpoint.Edit{Before: earlier, After: after.digest}
		if slices.ContainsFunc(earlier, edit.Undone) {
			relative, _ := filepath.Rel(r.dir, path)
			edits[r.base.Watch(relative)] = edit
			count++
		}
	}
	return ctx.Err()
}

// Digests looks at what prepare was seen to edit, as it is now. What is missing has an empty digest.
func Digests(treeDir string, release *steps.Release, edits map[checkpoint.Watched]checkpoint.Edit) map[checkpoint.Watched]steps.Digest {
	digests := map[checkpoint.Watched]steps.Digest{}
	for watched := range edits {
		switch base, name := watched.Split(); base {
		case checkpoint.AStep:
			step, _ := release.Step(steps.ID(name))
			digests[watched] = step.Digest
		case checkpoint.InTree:
			digests[watched], _ = steps.DigestFile(filepath.Join(steps.RealPath(treeDir), name))
		case checkpoint.InWorkDir:
			digests[watched], _ = steps.DigestFile(name)
		}
	}
	return digests
}
