package workcopy_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/step-upgrade/step/internal/trial/workcopy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

func wantFile(t *testing.T, dir, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
		t.Errorf("%s has %q, %v; want %q", name, got, err, want)
	}
}

// changes gives the content of each changed file.
func changes(t *testing.T, c *workcopy.Copy) map[string]string {
	t.Helper()
	now, err := c.Snapshot()
	must(t, err)
	list, err := c.Changes(now)
	must(t, err)
	contents := map[string]string{}
	for _, change := range list {
		contents[change.Name] = change.Content
		if change.Deleted {
			contents[change.Name] = "deleted"
		}
	}
	return contents
}

func TestChangesStayInTheCopyAndCanBeTakenBack(t *testing.T) {
	original := t.TempDir()
	write(t, original, "edited", "old")
	write(t, original, "removed", "old")
	must(t, os.Symlink(filepath.Join(original, "edited"), filepath.Join(original, "link")))
	c, err := workcopy.Make(t.Context(), t.TempDir(), original, nil, nil)
	must(t, err)

	write(t, c.Workdir, "link", "new")
	write(t, c.Workdir, "added", "new")
	write(t, c.Home(), "cache", "new")
	must(t, os.Remove(filepath.Join(c.Workdir, "removed")))
	if diff := cmp.Diff(map[string]string{"edited": "new", "added": "new", "removed": "deleted"}, changes(t, c)); diff != "" {
		t.Error(diff)
	}
	wantFile(t, original, "edited", "old")

	must(t, c.Restore(c.Start))
	wantFile(t, c.Workdir, "removed", "old")
	if left := changes(t, c); len(left) > 0 {
		t.Errorf("still changed: %v", left)
	}
}

func TestAKubeconfigIsReplaced(t *testing.T) {
	original := t.TempDir()
	write(t, original, "production", `
clusters: [{name: a, cluster: {server: "https://cluster.example"}}]
contexts: [{name: a, context: {cluster: a}}]
`)
	c, err := workcopy.Make(t.Context(), t.TempDir(), original, nil, []byte("the test's own"))
	must(t, err)
	wantFile(t, c.Workdir, "production", "the test's own")
}
