package apiserver_test

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/step-upgrade/step/test/harness"
)

// stubborn ignores every signal that it can, as does its child. Both note their pids.
const stubborn = `trap '' INT TERM HUP
if [ "$STEP_ATTEMPT" = 1 ]; then sleep 600 & echo $$ $! >pids; fi`

func alive(s *harness.Site) bool {
	s.T.Helper()
	pids := strings.Fields(s.Read("pids"))
	if len(pids) == 0 {
		s.T.Fatal("no pids were noted")
	}
	for _, text := range pids {
		if pid, _ := strconv.Atoi(text); syscall.Kill(pid, 0) == nil {
			return true
		}
	}
	return false
}

// midStep starts an upgrade, and returns once its stubborn migration is running.
func midStep(t *testing.T, args ...string) (*harness.Site, *harness.Process) {
	t.Helper()
	s := site(t, "v1.1/migrate/10-a.sh", "v1.1/apply/10-app.sh")
	s.Script("v1.1/migrate/20-b.sh", stubborn)
	s.Write("hold-20-b.sh", "")
	runner := s.Start(append([]string{"upgrade", "--to", "v1.1"}, args...)...)
	s.AwaitStep("migrate/20-b.sh")
	s.Ran("migrate/10-a.sh", "migrate/20-b.sh")
	return s, runner
}

func TestKillEndsTheScriptAndARerunResumesAtOnce(t *testing.T) {
	// With a day's TTL, only proof can free the lock.
	s, runner := midStep(t, "--lock-ttl", "24h")
	runner.Signal(syscall.SIGKILL)
	harness.Eventually(t, "the script and its child to go", func() bool { return !alive(s) })
	harness.Eventually(t, "the step to show as interrupted", func() bool { return s.Status().Step("migrate/20-b.sh").State == "interrupted" })
	s.Remove("hold-20-b.sh")
	s.Step(0, "upgrade").Says("its processes are gone from this machine", "migrate/20-b.sh was interrupted")
	s.Ran("migrate/20-b.sh", "apply/10-app.sh")
	s.Step(0, "history").Says("interrupted")
}

// No other test runs beside this one, as it measures time.
func TestSignalsEndAScriptThatIgnoresThem(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(sig.String(), func(t *testing.T) {
			s, runner := midStep(t)
			took := harness.Stopwatch(func() {
				runner.Signal(sig)
				runner.Exits(128 + int(sig))
			})
			// A deadline that GitHub Actions sets, not a measure of speed.
			if took > 7*time.Second {
				t.Fatalf("it took %s", took)
			}
			status := s.Status()
			if alive(s) || status.Lock != nil || status.Step("migrate/20-b.sh").State != "interrupted" {
				t.Fatalf("alive: %t, status: %+v", alive(s), status)
			}
		})
	}
}

func TestASignalledScriptThatExitsZeroIsInterrupted(t *testing.T) {
	s := site(t)
	s.Write("upgrades/step.yaml", "hooks: {failed: failed.sh}\n")
	s.Write("upgrades/failed.sh", "echo hook >>trace\n")
	s.Script("v1.1/apply/10-a.sh", "# step: retries 3\ntrap 'exit 0' TERM")
	s.Write("hold-10-a.sh", "")
	runner := s.Start("upgrade", "--to", "v1.1")
	s.AwaitStep("apply/10-a.sh")
	runner.Signal(syscall.SIGTERM)
	runner.Exits(143)
	s.Ran("apply/10-a.sh")
	harness.Equal(t, "state", s.Status().Step("apply/10-a.sh").State, "interrupted")
}

func TestLeftoversEndBeforeTheCheckpoint(t *testing.T) {
	s := site(t)
	s.Write("upgrades/v1.1/apply/10-a.sh", "# step: timeout 10s\ntrap '' TERM\nsleep 600 & echo $! >pids\n")
	s.Write("upgrades/v1.1/apply/20-b.sh", "! kill -0 $(cat pids)\n")
	s.Step(0, "upgrade", "--to", "v1.1", "--grace", "11s") // Ending them does not count against the timeout.
}

func TestASuspendedScriptGoesOn(t *testing.T) {
	s := site(t)
	s.Script("v1.1/apply/10-a.sh", "# step: timeout 1m\nkill -TSTP $$")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Ran("apply/10-a.sh")
}

func onTerminal(s *harness.Site, args ...string) (*harness.Process, *os.File) {
	keyboard, tty, err := pty.Open()
	harness.Must(s.T, err)
	defer tty.Close()
	s.T.Cleanup(func() { _ = keyboard.Close() })
	go func() { _, _ = io.Copy(io.Discard, keyboard) }()
	cmd := s.Command(harness.Binary(), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = tty, tty, tty, true
	return s.Launch(cmd), keyboard
}

func TestOnATerminal(t *testing.T) {
	t.Parallel()
	for name, onInterrupt := range map[string]string{"dies": "", "exits 0": "trap 'exit 0' INT", "exits 1": "trap 'exit 1' INT", "ignores it": "trap '' INT"} {
		t.Run("Ctrl-C, and the script "+name, func(t *testing.T) {
			s := site(t)
			s.Write("upgrades/v1.1/apply/10-ask.sh", "[ -t 0 ] && [ -t 1 ]\necho $STEP_ID >>trace\nread -r a\nread -r b </dev/tty\necho $a $b >answers\n")
			s.Script("v1.1/apply/20-slow.sh", "# step: retries 3\n"+onInterrupt)
			s.Write("hold-20-slow.sh", "")
			runner, keyboard := onTerminal(s, "upgrade", "--to", "v1.1", "--grace", "500ms")
			press := func(keys string) {
				_, err := keyboard.WriteString(keys)
				harness.Must(t, err)
			}
			s.AwaitStep("apply/10-ask.sh")
			press("\x1ayes\nreally\n") // Ctrl-Z must not leave it stuck.
			s.AwaitStep("apply/20-slow.sh")
			harness.Equal(t, "answers", s.Read("answers"), "yes really\n")
			press("\x03")
			runner.Exits(130)
			s.Ran("apply/10-ask.sh", "apply/20-slow.sh")
			harness.Equal(t, "state", s.Status().Step("apply/20-slow.sh").State, "interrupted")
		})
	}
}

// Only a supervisor that is in a script's group hears a Ctrl-C that the script swallows.
func TestAScriptHasTheTerminalOnlyOnceItsSupervisorListens(t *testing.T) {
	const count = 200
	s := site(t)
	for i := range count {
		s.Write(fmt.Sprintf("upgrades/v1.1/apply/%d-ask.sh", i), `read -r answer
read -r _ _ _ _ group _ </proc/$PPID/stat
[ "$answer $group" = "yes $$" ]
`)
	}
	runner, keyboard := onTerminal(s, "upgrade", "--to", "v1.1")
	_, err := keyboard.WriteString(strings.Repeat("yes\n", count))
	harness.Must(t, err)
	runner.Exits(0)
}
