package fleet_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// exclusive notes an overlap on its cluster, and a step that runs again although it is on record as done.
const exclusive = `exec 9>"$MARKS/lock-$STEP_CLUSTER"
flock -n 9 || echo "overlap $STEP_CLUSTER" >>"$MARKS/faults"
[ "$STEP_ID" != migrate/10-data.sh ] || [ ! -e "$MARKS/applying-$STEP_CLUSTER" ] || echo "repeated $STEP_CLUSTER" >>"$MARKS/faults"
[ "$STEP_ID" = migrate/10-data.sh ] || touch "$MARKS/applying-$STEP_CLUSTER"
echo "start $STEP_CLUSTER $STEP_ID" >>"$MARKS/trace"
sleep 0.1
echo "end $STEP_CLUSTER $STEP_ID" >>"$MARKS/trace"
`

func largeFleet(t *testing.T, size int) (s *site, contexts []string) {
	contexts = []string{"canary"}
	for i := 1; i < size; i++ {
		contexts = append(contexts, fmt.Sprintf("%s-%02d", []string{"eu", "us"}[2*i/size], i))
	}
	s = newFleet(t, contexts...)
	s.Write("upgrades/v1.1/migrate/10-data.sh", exclusive)
	s.Write("upgrades/v1.1/apply/10-app.sh", exclusive)
	s.waves("{name: canary, contexts: [canary]}", `{name: eu, contexts: ["eu-*"], atOnce: 3}`, `{name: us, contexts: ["us-*"], atOnce: 3}`)
	return s, contexts
}

func TestKilledRunnersAndTwoAtOnceLoseNoStep(t *testing.T) {
	s, contexts := largeFleet(t, 40)
	s.Binary = harness.PlainBinary()
	random := rand.New(rand.NewPCG(1, 0))
	args := []string{"fleet", "upgrade", "--to", "v1.1", "--wait", "10m"}
	marks := func() int { return strings.Count(s.Read("trace"), "\n") }
	for range 6 {
		goal := marks() + 1 + random.IntN(16)
		runners := []*harness.Process{s.Start(args...), s.Start(args...)}
		harness.Eventually(t, "more steps", func() bool { return marks() >= goal || (runners[0].Ended() && runners[1].Ended()) })
		for _, runner := range runners {
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			signal := []syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM}[random.IntN(3)]
			if err := runner.Cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
				harness.Must(t, err)
			}
			runner.Wait()
		}
	}
	one, two := s.Start(args...), s.Start(args...)
	one.Exits(0)
	two.Exits(0)

	harness.Equal(t, "the faults", s.Read("faults"), "")
	trace := s.Read("trace")
	for _, context := range contexts {
		harness.Contains(t, trace, "end "+context+" migrate/10-data.sh", "end "+context+" apply/10-app.sh")
	}
	if strings.LastIndex(trace, " canary ") > strings.Index(trace, " eu-") || strings.LastIndex(trace, " eu-") > strings.Index(trace, " us-") {
		t.Errorf("the waves overlap:\n%s", trace)
	}
	s.Step(0, "fleet", "status", "--to", "v1.1").Says("40 done")
}

func TestAtOnceIsExact(t *testing.T) {
	s := newFleet(t, "a", "b", "c", "d", "e")
	s.waves(`{name: all, contexts: ["*"], atOnce: 3}`)
	for name := range s.config.Contexts {
		s.Write("hold-"+name, "")
	}
	run := s.Start("fleet", "upgrade", "--to", "v1.1")
	for _, name := range []string{"a", "b", "c"} {
		s.awaitStart(name)
	}
	s.fleet(6, "a=running b=running c=running d=pending e=pending", "status")
	s.Remove("hold-b")
	s.awaitStart("d")
	s.fleet(6, "a=running b=done c=running d=running e=pending", "status")

	run.Signal(syscall.SIGINT)
	run.Exits(130)
	s.fleet(1, "a=failed b=done c=failed d=failed e=pending", "status")
	s.Shell(0, "rm hold-*")
	s.fleet(0, "a=done b=done c=done d=done e=done", "upgrade")
}
