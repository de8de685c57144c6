package cli_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const headlessName = "headless"

// Under that name, this program starts its arguments and ends its first thread. It then looks like a zombie though it
// still has a child, as any program with threads does for a moment while it dies.
func init() { //nolint:gochecknoinits // Only init is sure to run on the first thread.
	if os.Args[0] == headlessName && exec.Command(os.Args[1], os.Args[2:]...).Start() == nil {
		_, _, _ = syscall.Syscall(syscall.SYS_EXIT, 0, 0, 0)
	}
}

func TestAStrayEndsThoughItsParentLooksDead(t *testing.T) {
	t.Parallel()
	program, err := os.Executable()
	harness.Must(t, err)
	s := harness.FileSite(t)
	harness.Must(t, os.Symlink(program, s.Path(headlessName)))
	s.Write("upgrades/v1.1/apply/10-a.sh", `PATH=$PWD:$PATH setsid headless sh -c 'echo $PPID >parent; echo $$ >stray; exec sleep 60' &
until [ -s stray ] && grep -q ') Z ' /proc/$(cat parent)/stat; do sleep 0.01; done
exit 7
`)
	s.Step(1, "upgrade", "--to", "v1.1", "--install", "--grace", "200ms").Says("exit 7")
	harness.Equal(t, "whether a stray is alive", alive(s, "stray"), false)
}

func TestNoStrayOutlivesARunnerWhoseSupervisorWasKilled(t *testing.T) {
	for name, script := range map[string]string{
		"as the script starts": `setsid sh -c 'echo $$ >>strays; kill -KILL $0; exec sleep 60' $PPID`,
		"as a stray starts others": `setsid sh -c 'for i in $(seq 100); do
  sleep 60 & echo $! >>strays
  [ $i != 5 ] || kill -KILL $0
done' $PPID`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Each round is one throw at a race.
			for range 20 {
				s := harness.FileSite(t)
				s.Write("upgrades/v1.1/apply/10-a.sh", script+"\n")
				s.Start("upgrade", "--to", "v1.1", "--install").Wait().Says("its supervisor process was killed")
				harness.Equal(t, "whether a stray is alive", alive(s, "strays"), false)
			}
		})
	}
}
