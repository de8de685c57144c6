package checkout_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/step-upgrade/step/internal/checkout"
)

func TestIgnoredFailsIfGitCannotListACheckout(t *testing.T) {
	dir := t.TempDir()
	if output, err := exec.Command("git", "init", "--quiet", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	put := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	put(".gitignore", "password.txt\n")
	put("password.txt", "secret\n")
	ignored, err := checkout.Ignored(t.Context(), dir)
	if err != nil || !ignored(filepath.Join(dir, "password.txt")) {
		t.Fatalf("in a sound checkout, the file is not ignored; the error is %v", err)
	}

	put(".git/index", "damaged")
	if _, err := checkout.Ignored(t.Context(), dir); err == nil {
		t.Error("with a damaged index, no file counts as ignored, and there is no error")
	}
}

func TestWhatIsNoCheckoutIgnoresNothing(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, ".git"), 0o700); err != nil {
		t.Fatal(err)
	}
	ignored, err := checkout.Ignored(t.Context(), dir)
	if err != nil || ignored(filepath.Join(dir, "any.txt")) {
		t.Errorf("a file is ignored, or the error is %v", err)
	}
}
