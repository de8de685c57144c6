package cli_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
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

// survivors kills and counts the live processes whose ids are in a file.
func survivors(s *harness.Site, file string) (count int) {
	for field := range strings.FieldsSeq(s.Read(file)) {
		pid, err := strconv.Atoi(field)
		harness.Must(s.T, err)
		if folder, _ := os.Readlink("/proc/" + field + "/cwd"); folder == s.Dir {
			count++
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return count
}

func TestAStrayEndsThoughItsParentLooksDead(t *testing.T) {
	t.Parallel()
	program, err := os.Executable()
	harness.Must(t, err)
	s := harness.FileSite(t)
	harness.Must(t, os.Symlink(program, s.Dir+"/"+headlessName))
	s.Write("upgrades/v1.1/apply/10-a.sh", `PATH=$PWD:$PATH setsid headless sh -c 'echo $PPID >parent; echo $$ >stray; exec sleep 60' &
until [ -s stray ] && grep -q ') Z ' /proc/$(cat parent)/stat; do sleep 0.01; done
exit 7
`)
	s.Step(1, "upgrade", "--to", "v1.1", "--install", "--grace", "200ms").Says("exit 7")
	harness.Equal(t, "strays left", survivors(s, "stray"), 0)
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
				harness.Equal(t, "strays left", survivors(s, "strays"), 0)
			}
		})
	}
}
