package checkout

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

func TestOnlyWhatPrepareDoesToTrackedFilesIsAnEdit(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"edited", "dirty", "own"} {
		commit(t, dir, name)
	}
	write(t, dir, "dirty", "from before prepare")
	release := new(steps.Release)
	watcher := Watch(t.Context(), dir, release, true)
	for _, name := range []string{"edited", "own", "untracked"} {
		write(t, dir, name, "from prepare")
	}

	edits, err := watcher.Edits(t.Context(), release, time.Time{}, filepath.Join(dir, "own"))
	edited := checkpoint.InTree.Watch("edited")
	if got := slices.Collect(maps.Keys(edits)); err != nil || !slices.Equal(got, []checkpoint.Watched{edited}) {
		t.Fatalf("got %v, %v", got, err)
	}
	if edits[edited].Undone(Digests(dir, release, edits)[edited]) {
		t.Error("the edit counts as undone while it is there")
	}
	runGit(t, dir, "checkout", "--quiet", "edited")
	if !edits[edited].Undone(Digests(dir, release, edits)[edited]) {
		t.Error("a fresh checkout counts as having the edit")
	}
}
