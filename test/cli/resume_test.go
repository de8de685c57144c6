package cli_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestAWaitingRouteSucceedsIfAnotherRunnerGetsThere(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]struct {
		commands []string
		code     int
	}{
		"it reaches the goal":   {[]string{"approve --reason checked", "upgrade --to v1.2 --through"}, 0},
		"it closes the upgrade": {[]string{"abort"}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.FileSite(t)
			s.Step(0, "baseline", "v1.0")
			s.Script("v1.1/migrate/10-a.sh", "# step: approve go")
			s.Scripts("v1.2/migrate/10-b.sh")
			waiting := s.Start("upgrade", "--to", "v1.2", "--through", "--wait", "10m")
			waiting.AwaitLog("waiting for up to")
			waiting.Signal(syscall.SIGSTOP)
			for _, command := range other.commands {
				s.Step(0, strings.Fields(command)...)
			}
			waiting.Signal(syscall.SIGCONT)
			waiting.Exits(other.code)
		})
	}
}

func TestWhatAKilledStepHasWrittenIsNoDrift(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Step(0, "baseline", "v1.0")
	s.Write("upgrades/v1.1/progress.txt", "")
	s.Script("v1.1/apply/10-a.sh", `cat "$STEP_RELEASE_DIR/progress.txt"`)
	s.Script("v1.1/apply/20-b.sh", `echo half >>"$STEP_RELEASE_DIR/progress.txt"`)
	s.Write("hold-20-b.sh", "")
	runner := s.Start("upgrade", "--to", "v1.1")
	s.AwaitStep("apply/20-b.sh")
	runner.Signal(syscall.SIGKILL)
	runner.Wait()
	s.Remove("hold-20-b.sh")
	s.Step(0, "upgrade", "--wait", "1m")
}
