//go:build soak

// Package soak_test kills competing runners at random, and counts broken promises.
package soak_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/test/harness"
)

const (
	kills   = 1000
	runners = 4
	perTree = 25
)

// The lock on fd 9 lasts as long as the script or its child does.
const script = `exec 9>>busy
flock -n 9 || echo overlap >>log
echo "start $STEP_RELEASE/$STEP_ID $STEP_ATTEMPT" >>log
sleep 0.02
echo "end $STEP_RELEASE/$STEP_ID $STEP_ATTEMPT" >>log
`

var server harness.Server

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &server)) }

// ledger is what every stored revision of the record has said.
type ledger struct {
	doneAt     map[string]int // the attempt at which a step was first recorded as done
	regressed  map[string]bool
	takeovers  map[checkpoint.LockID]bool
	lastHolder checkpoint.LockID
}

func (l *ledger) note(r *checkpoint.Record) {
	if r.Lock != nil && l.lastHolder != "" && r.Lock.ID != l.lastHolder {
		l.takeovers[r.Lock.ID] = true
	}
	if l.lastHolder = ""; r.Lock != nil {
		l.lastHolder = r.Lock.ID
	}
	for _, u := range []*checkpoint.Upgrade{r.Upgrade, r.Last} {
		for i := 0; u != nil && i < len(u.Steps); i++ {
			s := u.Steps[i]
			key := fmt.Sprintf("%s/%s", u.To.Version.Release(), s.ID)
			if s.State == checkpoint.Done && l.doneAt[key] == 0 {
				l.doneAt[key] = s.Attempts
			} else if s.State != checkpoint.Done && l.doneAt[key] != 0 {
				l.regressed[key] = true
			}
		}
	}
}

func TestSoak(t *testing.T) {
	s := server.Site(t)
	for i := range perTree {
		s.Write(fmt.Sprintf("upgrades/common/migrate/%d.sh", i), script)
	}
	s.Step(0, "baseline", "v1.0")
	watch, err := server.Client.CoreV1().ConfigMaps(s.Namespace).Watch(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	defer watch.Stop()
	book := &ledger{doneAt: map[string]int{}, regressed: map[string]bool{}, takeovers: map[checkpoint.LockID]bool{}}

	random := rand.New(rand.NewPCG(1, 2))
	killed, releases := 0, 0
	for killed < kills {
		releases++
		target := fmt.Sprintf("v1.%d", releases)
		s.Write("upgrades/"+target+"/README.md", "")
		start := func() *harness.Process { return s.Start("upgrade", "--to", target, "--wait", "10m") }
		var live [runners]*harness.Process
		for i := range live {
			live[i] = start()
		}
		strike := time.NewTicker(90 * time.Millisecond)
		for applied := false; !applied; {
			select {
			case event := <-watch.ResultChan():
				object, ok := event.Object.(*corev1.ConfigMap)
				if !ok {
					t.Fatalf("the watch ended: %v", event)
				}
				r, err := checkpoint.Decode([]byte(object.Data["record"]))
				harness.Must(t, err)
				book.note(r)
				applied = r.Applied.Version.Release().String() == target
			case <-strike.C:
				i := random.IntN(runners)
				_ = live[i].Cmd.Process.Signal(syscall.SIGKILL) // It may just have finished.
				if result := live[i].Wait(); result.Code == -1 {
					killed++
				} else {
					live[i].Exits(0)
				}
				live[i] = start()
			}
		}
		strike.Stop()
		for _, runner := range live {
			runner.Exits(0)
		}
		harness.Must(t, os.RemoveAll(s.Path("upgrades/"+target)))
	}

	log := s.Read("log")
	lost, repeated := releases*perTree-len(book.doneAt)+len(book.regressed), 0
	for key, attempt := range book.doneAt {
		if !strings.Contains(log, fmt.Sprintf("end %s %d\n", key, attempt)) {
			lost++
		}
		_, after, _ := strings.Cut(log, fmt.Sprintf("start %s %d\n", key, attempt))
		repeated += strings.Count(after, "start "+key+" ")
	}
	overlaps := strings.Count(log, "overlap")
	t.Logf("%d kills, of which %d hit the lock's holder; %d releases, %d steps", killed, len(book.takeovers), releases, releases*perTree)
	t.Logf("steps lost: %d, recorded steps repeated: %d, overlaps: %d", lost, repeated, overlaps)
	if lost+repeated+overlaps > 0 || len(book.takeovers) == 0 {
		t.Fail()
	}
}
