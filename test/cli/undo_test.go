package cli_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// inMaintenance is a run that is in the step between a pair. The undo goes on while the file "slow" exists.
func inMaintenance(t *testing.T, flags ...string) (*harness.Site, *harness.Process) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Scripts("v1.1/migrate/10-down.sh", "v1.1/migrate/20-schema.sh")
	s.Write("upgrades/v1.1/migrate/30-up.sh", "# step: undoes 10-down.sh\necho up >>trace\nwhile [ -e slow ]; do sleep 0.05; done\n")
	s.Write("hold-20-schema.sh", "")
	s.Step(0, "baseline", "v1.0")
	p := s.Start(append([]string{"upgrade", "--to", "v1.1"}, flags...)...)
	s.AwaitStep("migrate/20-schema.sh")
	s.Ran("migrate/10-down.sh", "migrate/20-schema.sh")
	return s, p
}

func TestASignalIsFollowedByTheUndo(t *testing.T) {
	s, p := inMaintenance(t, "--grace", "1m")
	p.Signal(syscall.SIGTERM)
	p.Exits(143).Says("undone")
	s.Ran("up")
	s.Step(0, "status").Says("stopped at migrate/20-schema.sh").Omits("n effect", "Locked")
}

func TestAnUndoThatIsCutOffIsFinishedFirst(t *testing.T) {
	for name, grace := range map[string]string{"by its grace": "2s", "by a second signal": "1h"} {
		t.Run(name, func(t *testing.T) {
			s, p := inMaintenance(t, "--grace", grace)
			s.Write("slow", "")
			p.Signal(syscall.SIGINT)
			s.AwaitStep("up")
			if grace == "1h" {
				time.Sleep(time.Second) // A signal that follows at once is taken for the first.
				p.Signal(syscall.SIGTERM)
			}
			p.Exits(130).Says("the undo still has to run", "step undo")
			s.Ran("up")
			s.Step(0, "status").Says("it may be half undone").Omits("Locked")
			s.Remove("slow")
			s.Remove("hold-20-schema.sh")
			s.Step(0, "upgrade")
			s.Ran("up", "migrate/10-down.sh", "migrate/20-schema.sh", "up")
		})
	}
}

func TestAKillLeavesTheUndoOwed(t *testing.T) {
	s, p := inMaintenance(t)
	p.Signal(syscall.SIGKILL)
	p.Wait()
	s.Step(0, "undo", "--owed")
	s.Ran("up")
}

func TestAHoldDoesNotSettleWhatAKillHasLeftOwed(t *testing.T) {
	s, p := inMaintenance(t)
	p.Signal(syscall.SIGKILL)
	p.Wait()
	s.Script("v1.1/migrate/20-schema.sh", "# step: approve the fix")
	s.Step(6, "upgrade")
	s.Step(0, "undo", "--owed")
	s.Ran("up")
}
