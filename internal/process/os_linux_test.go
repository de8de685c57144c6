package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAChildIsListedWhateverItsNameUntilItEnds(t *testing.T) {
	program := filepath.Join(t.TempDir(), "a) Z 1 (b")
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	child := &exec.Cmd{Path: program, Args: []string{"sh"}, SysProcAttr: childAttributes()}
	input, err := child.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	want := process{pid: child.Process.Pid, parent: os.Getpid(), group: child.Process.Pid}
	if got := descendants(nil); !slices.Contains(got, want) {
		t.Errorf("%v lacks %v", got, want)
	}

	if err := input.Close(); err != nil {
		t.Fatal(err)
	}
	// This waits for its end, but leaves it a zombie.
	if err := unix.Waitid(unix.P_PID, want.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil); err != nil {
		t.Fatal(err)
	}
	if slices.Contains(descendants(nil), want) {
		t.Error("a zombie is listed")
	}
	if err := child.Wait(); err != nil {
		t.Error(err)
	}
}
