package cli_test

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// alive reports whether any process in a file of ids, one to a line, still runs.
func alive(s *harness.Site, file string) bool {
	return slices.ContainsFunc(strings.Split(strings.TrimSpace(s.Read(file)), "\n"), func(line string) bool {
		pid, err := strconv.Atoi(line)
		harness.Must(s.T, err)
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return len(stat) > 0 && !strings.Contains(string(stat), ") Z ")
	})
}

func TestDescendantsInOtherGroupsEndWithTheirStep(t *testing.T) {
	const strays = `timeout 600 sh -c 'trap "" TERM; echo $$ >timed; exec sleep 600' &
(setsid sh -c 'echo $$ >detached; exec sleep 600' &)
echo $PPID >supervisor
until [ -s timed ] && [ -s detached ]; do sleep 0.01; done`
	for name, stop := range map[string]func(*harness.Site, *harness.Process){
		"signalled":         func(_ *harness.Site, runner *harness.Process) { runner.Signal(syscall.SIGTERM) },
		"runner killed":     func(_ *harness.Site, runner *harness.Process) { runner.Signal(syscall.SIGKILL) },
		"failed":            func(s *harness.Site, _ *harness.Process) { s.Shell(0, "touch fail-20-b.sh; rm hold-20-b.sh") },
		"supervisor killed": func(s *harness.Site, _ *harness.Process) { s.Shell(0, "kill -KILL $(cat supervisor)") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.FileSite(t)
			s.Write("upgrades/v1.1/apply/10-agent.sh", "setsid sh -c 'echo $$ >agent; exec sleep 600' &\nuntil [ -s agent ]; do sleep 0.01; done\n")
			s.Script("v1.1/apply/20-b.sh", strays)
			s.Write("hold-20-b.sh", "")
			runner := s.Start("upgrade", "--to", "v1.1", "--install", "--grace", "200ms")
			s.AwaitStep("apply/20-b.sh")
			defer s.Shell(0, "kill $(cat agent) || true")
			stop(s, runner)
			runner.Wait()
			if strings.HasSuffix(name, "killed") {
				harness.Eventually(t, "the strays to end", func() bool { return !alive(s, "timed") && !alive(s, "detached") })
			}
			harness.Equal(t, "whether a stray is alive", alive(s, "timed") || alive(s, "detached"), false)
			if name != "supervisor killed" {
				harness.Equal(t, "whether the daemon of a step that succeeded is alive", alive(s, "agent"), true)
			}
		})
	}
}

// blocked starts an upgrade whose output goes to a full pipe, and returns that pipe's other end.
func blocked(s *harness.Site, args ...string) (*harness.Process, *os.File) {
	var ends [2]int
	harness.Must(s.T, syscall.Pipe(ends[:]))
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	harness.Must(s.T, syscall.SetNonblock(ends[1], true))
	for full := false; !full; {
		_, err := syscall.Write(ends[1], []byte("\n"))
		full = err != nil
	}
	harness.Must(s.T, syscall.SetNonblock(ends[1], false))
	reader, writer := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
	defer writer.Close()
	s.T.Cleanup(func() { _ = reader.Close() })
	cmd := s.Command(harness.Binary(), append([]string{"upgrade", "--to", "v1.1", "--install"}, args...)...)
	cmd.Stdout, cmd.Stderr = writer, writer
	return s.Launch(cmd), reader
}

func TestBlockedOutputHoldsNothingElseUp(t *testing.T) {
	t.Run("checkpoints", func(t *testing.T) {
		t.Parallel()
		s := harness.FileSite(t)
		s.Scripts("v1.1/apply/10-a.sh", "v1.1/apply/20-b.sh")
		runner, pipe := blocked(s)
		harness.Eventually(t, "the version to be recorded", func() bool { return s.Status().Applied == "v1.1.0" })
		output, err := io.ReadAll(pipe)
		harness.Must(t, err)
		harness.Contains(t, string(output), "apply/10-a.sh started", "v1.1.0 is applied")
		runner.Exits(0)
	})
	t.Run("unlock and signals", func(t *testing.T) {
		t.Parallel()
		s := harness.FileSite(t)
		s.Scripts("v1.1/apply/10-a.sh")
		s.Write("hold-10-a.sh", "")
		runner, _ := blocked(s)
		s.AwaitStep("apply/10-a.sh")
		s.Step(0, "unlock")
		s.Step(0, "status").Says("it was revoked")
		runner.Signal(syscall.SIGTERM)
		harness.Equal(t, "whether it failed", runner.Wait().Code > 0, true)
	})
	t.Run("the last lines", func(t *testing.T) {
		t.Parallel()
		s := harness.FileSite(t)
		s.Write("upgrades/step.yaml", "keepLog: 2")
		s.Write("upgrades/v1.1/apply/10-a.sh", "seq 1 9000; echo THE CAUSE; exit 1\n")
		runner, pipe := blocked(s)
		harness.Eventually(t, "the failure to be recorded", func() bool { return s.Status().Step("apply/10-a.sh").State == "failed" })
		s.Step(0, "status", "--log").Says("| 9000\n  | THE CAUSE")
		output, err := io.ReadAll(pipe)
		harness.Must(t, err)
		_, after, _ := strings.Cut(string(output), "8999\n9000\nTHE CAUSE\n")
		harness.Contains(t, after, "apply/10-a.sh failed")
		runner.Exits(1)
	})
}

func TestStatusLogShowsTheLinesOrTheRealReason(t *testing.T) {
	for sig, says := range map[syscall.Signal]string{syscall.SIGTERM: "| so far", syscall.SIGKILL: "no lines were kept: its runner was lost"} {
		s := harness.FileSite(t)
		s.Write("upgrades/step.yaml", "keepLog: 2")
		s.Script("v1.1/apply/10-a.sh", "echo so far")
		s.Write("hold-10-a.sh", "")
		runner := s.Start("upgrade", "--to", "v1.1", "--install")
		s.AwaitStep("apply/10-a.sh")
		s.Step(0, "status", "--log").Says("as no step has failed or been interrupted")
		runner.Signal(sig)
		harness.Eventually(t, "the step to end", func() bool { return s.Status().Step("apply/10-a.sh").State == "interrupted" })
		s.Step(0, "status", "--log").Says(says).Omits("set keepLog")
	}
}

func TestNothingCarriesOverInTheRunnersFiles(t *testing.T) {
	s := harness.FileSite(t)
	const look = `cd "${KUBECONFIG%/*}"; { ls -lA | cut -c1-10; cat ./*; } >>"$OLDPWD/seen-$STEP_ATTEMPT-${STEP_ID##*/}"`
	vandals := []string{
		"true", `echo 'namespace: other' >>"$KUBECONFIG"; touch "$KUBECONFIG.lock"`, `ln -sf /dev/null "$STEP_OUTPUT_FILE"; chmod 0 "$KUBECONFIG"`, `rm -rf "${TMPDIR:?}"/step-run-*`, "true",
	}
	for i, vandal := range vandals {
		s.Write("upgrades/v1.1/apply/"+strconv.Itoa(i)+".sh", "# step: once\n"+look+"\n"+vandal+"\n")
	}
	s.Step(0, "upgrade", "--to", "v1.1", "--install")
	harness.Contains(t, s.Read("seen-1-0.sh"), "no-cluster-with-state-file")
	for i := range vandals {
		harness.Equal(t, "what step "+strconv.Itoa(i)+" saw", s.Read("seen-1-"+strconv.Itoa(i)+".sh"), s.Read("seen-1-0.sh"))
	}
}

func TestAOnceStepThatNeverStartedNeedsNoResolve(t *testing.T) {
	s := harness.FileSite(t)
	s.Shell(0, "ln -s /bin/sh shell")
	s.Write("upgrades/v1.1/apply/10-a.sh", "rm shell\n")
	s.Write("upgrades/v1.1/apply/20-b.sh", "#!"+s.Path("shell")+"\n# step: once\n")
	s.Step(1, "upgrade", "--to", "v1.1", "--install").Says("apply/20-b.sh did not start")
	s.Shell(0, "ln -s /bin/sh shell; step upgrade")
}

func TestTheKeptLinesOfAScriptHideGivenValues(t *testing.T) {
	s := harness.FileSite(t)
	s.Write("upgrades/step.yaml", "keepLog: 2")
	s.Write("secret.yaml", "password: Summer-24x")
	s.Write("upgrades/v1.1/apply/10-a.sh", "# step: values password\necho cannot log in with Summer-24x\nexit 1\n")
	s.Step(1, "upgrade", "--to", "v1.1", "--install", "--values", "secret.yaml")
	s.Step(0, "status", "--log").Says("cannot log in with ${values.password}").Omits("Summer-24x")
}
