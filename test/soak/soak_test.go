//go:build soak

// Package soak_test kills competing runners at random, and counts broken promises.
package soak_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

const (
	kills   = 1000
	runners = 4
	scripts = 20
	// The scripts from the first to the last of these run inside an undo pair.
	firstInside, lastInside = 6, 14
	replicas                = 3
)

// The lock on fd 9 lasts as long as the script or its child does.
const script = `exec 9>>busy
flock -n 9 || echo overlap >>log
echo "start $STEP_RELEASE/$STEP_ID $STEP_ATTEMPT" >>log
sleep 0.02
echo "end $STEP_RELEASE/$STEP_ID $STEP_ATTEMPT" >>log
`

// One undo pair is of scripts. A script inside it notes if the first is not in effect.
const (
	closeShop  = "touch closed\n"
	openShop   = "# step: undoes migrate/5-close.sh\nrm -f closed\n"
	insidePair = "[ -e closed ] || echo exposed >>log\n"
)

// writeTree writes the steps of every release, and returns how many of them are in no undo pair.
func writeTree(s *harness.Site) int {
	write := func(name, text string) { s.Write("upgrades/common/migrate/"+name, text) }
	for i := range scripts {
		text := script
		if i >= firstInside && i <= lastInside {
			text += insidePair
		}
		write(fmt.Sprintf("%d.sh", i), text)
	}
	const action = "{apiVersion: step.upgrade/v1, kind: %s, objects: [{kind: %s}], %s}\n"
	scale := func(to string) string { return fmt.Sprintf(action, "Scale", "Deployment, name: web", "replicas: "+to) }
	write("3-down.yaml", "# step: no-wait\n"+scale("0"))
	write("5-close.sh", script+closeShop)
	write("15-open.sh", openShop+script)
	write("17-up.yaml", "# step: no-wait\n# step: undoes migrate/3-down.yaml\n"+scale("previous"))
	write("18-act.yaml", fmt.Sprintf(action, "Patch", "ConfigMap, name: patched", `patch: {data: {"${upgrade.release}": done}}`)+"---\n"+
		fmt.Sprintf(action, "Delete", `ConfigMap, name: "before-${upgrade.release}"`, ""))
	s.Write("upgrades/step.yaml", "manifestNamespace: "+s.Namespace)
	s.Kubectl("create", "deployment", "web", "--image=web", fmt.Sprint("--replicas=", replicas))
	s.Kubectl("create", "configmap", "patched")
	return scripts + 1
}

func paired(id steps.ID) bool {
	return slices.Contains([]steps.ID{"migrate/3-down.yaml", "migrate/5-close.sh", "migrate/15-open.sh", "migrate/17-up.yaml"}, id)
}

// leftOut counts the effects that a release which is recorded as applied does not have.
func leftOut(s *harness.Site, target string) (count int) {
	_, err := os.Stat(s.Path("closed"))
	for _, has := range []bool{
		os.IsNotExist(err),
		s.Kubectl("get", "deployment/web", "-o", "jsonpath={.spec.replicas}") == fmt.Sprint(replicas),
		strings.Contains(s.Kubectl("get", "configmap/patched", "-o", "jsonpath={.data}"), `"`+target+`"`),
		s.Kubectl("get", "configmap/before-"+target, "--ignore-not-found") == "",
	} {
		if !has {
			count++
		}
	}
	return count
}

var server harness.Server

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &server)) }

// ledger is what every stored revision of the record has said.
type ledger struct {
	doneAt     map[string]int // the attempt at which a step was first recorded as done
	regressed  map[string]bool
	takeovers  map[checkpoint.LockID]bool
	lastHolder checkpoint.LockID
	// undos counts how often the first step of a pair was taken back ahead of its turn.
	undos    int
	inEffect bool
}

func (l *ledger) note(r *checkpoint.Record) {
	if r.Lock != nil && l.lastHolder != "" && r.Lock.ID != l.lastHolder {
		l.takeovers[r.Lock.ID] = true
	}
	if l.lastHolder = ""; r.Lock != nil {
		l.lastHolder = r.Lock.ID
	}
	inEffect := len(r.Upgrade.InEffect()) > 0
	if l.inEffect && !inEffect && r.Upgrade != nil && r.Upgrade.Step("migrate/3-down.yaml").State != checkpoint.Done {
		l.undos++
	}
	l.inEffect = inEffect
	for _, u := range []*checkpoint.Upgrade{r.Upgrade, r.Last} {
		for i := 0; u != nil && i < len(u.Steps); i++ {
			s := u.Steps[i]
			key := fmt.Sprintf("%s/%s", u.To.Version.Release(), s.ID)
			if paired(s.ID) { // These may run again, so they are judged by their effects.
				continue
			}
			if s.State == checkpoint.Done && l.doneAt[key] == 0 {
				l.doneAt[key] = s.Attempts
			} else if l.doneAt[key] != 0 && (s.State != checkpoint.Done || s.Attempts != l.doneAt[key]) {
				l.regressed[key] = true
			}
		}
	}
}

func TestSoak(t *testing.T) {
	s := server.Site(t)
	perTree := writeTree(s)
	s.Step(0, "baseline", "v1.0")
	watch, err := server.Client.CoreV1().ConfigMaps(s.Namespace).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=step-default", ResourceVersion: "0"})
	harness.Must(t, err)
	defer watch.Stop()
	book := &ledger{doneAt: map[string]int{}, regressed: map[string]bool{}, takeovers: map[checkpoint.LockID]bool{}}

	random := rand.New(rand.NewPCG(1, 2))
	killed, releases, lost := 0, 0, 0
	for killed < kills {
		releases++
		target := fmt.Sprintf("v1.%d", releases)
		s.Write("upgrades/"+target+"/README.md", "")
		s.Kubectl("create", "configmap", "before-"+target)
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
				// Now and then the owed undo comes next, as it does in the Pipelines.
				if i > 0 && random.IntN(6) == 0 {
					live[i] = s.Start("undo", "--owed", "--wait", "10m")
				} else {
					live[i] = start()
				}
			}
		}
		strike.Stop()
		for _, runner := range live {
			runner.Exits(0)
		}
		lost += leftOut(s, target)
		harness.Must(t, os.RemoveAll(s.Path("upgrades/"+target)))
	}

	log := s.Read("log")
	lost += releases*perTree - len(book.doneAt) + len(book.regressed) + strings.Count(log, "exposed")
	repeated := 0
	for key, attempt := range book.doneAt {
		if strings.HasSuffix(key, ".sh") && !strings.Contains(log, fmt.Sprintf("end %s %d\n", key, attempt)) {
			lost++
		}
		_, after, _ := strings.Cut(log, fmt.Sprintf("start %s %d\n", key, attempt))
		repeated += strings.Count(after, "start "+key+" ")
	}
	overlaps := strings.Count(log, "overlap")
	t.Logf("%d kills, of which %d hit the lock's holder; %d releases, %d steps outside undo pairs, and %d undos", killed, len(book.takeovers), releases, releases*perTree, book.undos)
	t.Logf("steps lost: %d, recorded steps repeated: %d, overlaps: %d", lost, repeated, overlaps)
	if lost+repeated+overlaps > 0 || len(book.takeovers) == 0 || book.undos == 0 {
		t.Fail()
	}
}
