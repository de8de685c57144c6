// Package harness gives tests the real binary, real API servers, and trees to run.
package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait on a condition. Only a failing test waits that long.
const Patience = 3 * time.Minute

// Root is the repository's folder.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// RepoFile is the text of a file of the repository.
func RepoFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(Root(), name))
	Must(t, err)
	return string(data)
}

// Main runs a package's tests with the binary built, and the API servers started that it is given.
// With -short no server is started, and the tests that use it are skipped.
func Main(m *testing.M, servers ...*Server) int {
	if PlainBinary() == "" {
		path := filepath.Join(Root(), "bin", "step")
		build := exec.Command("go", "build", "-o", path, "./cmd/step")
		build.Dir, build.Stderr = Root(), os.Stderr
		if err := build.Run(); err != nil {
			return fail(err)
		}
		_ = os.Setenv(binaryVariable, path)
	}
	stopPassingOnIgnoredSignals()
	flag.Parse()
	if testing.Short() {
		return m.Run()
	}
	for _, server := range servers {
		if err := server.Start(); err != nil {
			return fail(err)
		}
		defer server.Stop()
	}
	return m.Run()
}

// stopPassingOnIgnoredSignals matters under nohup, and in a script's background job. The binary would inherit that
// a signal is ignored, and a test that sends it would wait in vain. A signal that is caught is reset for each child.
func stopPassingOnIgnoredSignals() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

func fail(err error) int {
	fmt.Fprintln(os.Stderr, "cannot set the tests up:", err)
	return 1
}

// Environ is a clean environment with the binary and kubectl on its PATH.
func Environ(t testing.TB) []string {
	home := t.TempDir()
	path := []string{filepath.Dir(binaryOf(t)), os.Getenv("PATH")}
	if assets := os.Getenv(assetsVariable); assets != "" {
		path = append(path, assets)
	}
	return []string{
		"PATH=" + strings.Join(path, ":"), "HOME=" + home, "TMPDIR=" + home, "GORACE=atexit_sleep_ms=0 halt_on_error=1",
		"GOGC=" + os.Getenv("GOGC"), // The Makefile raises it, which shortens each start of the binary and of kubectl.
		"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.com",
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	poll(t, what, 20*time.Millisecond, Patience, condition)
}

// Slowly waits for a condition that is costly to check, and may take minutes.
func Slowly(t testing.TB, what string, condition func() bool) {
	t.Helper()
	poll(t, what, 500*time.Millisecond, 3*Patience, condition)
}

func poll(t testing.TB, what string, pause, patience time.Duration, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(pause) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Must stops the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal stops the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}
