package cli_test

import (
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/step-upgrade/step/test/harness"
)

// A lease on a file holds up whoever opens it, as a dead network disk would.
func TestASignalEndsAReadThatHangs(t *testing.T) {
	for _, command := range [][]string{{"validate"}, {"plan", "--to", "v1.1"}, {"upgrade", "--to", "v1.1"}} {
		t.Run(command[0], func(t *testing.T) {
			s := harness.FileSite(t)
			s.Step(0, "baseline", "v1.0")
			s.Scripts("v1.1/apply/10-a.sh")
			f, err := os.Open(s.Path("upgrades/v1.1/apply/10-a.sh"))
			harness.Must(t, err)
			defer f.Close()
			harness.Eventually(t, "the lease", func() bool { _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK); return err == nil })
			p := s.Start(command...)
			harness.Eventually(t, "the read to hang", func() bool { lease, _ := unix.FcntlInt(f.Fd(), unix.F_GETLEASE, 0); return lease != unix.F_WRLCK })
			p.Signal(syscall.SIGTERM)
			p.Exits(143).Says("Stopped by SIGTERM while reading the tree")
			s.Ran()
		})
	}
}
