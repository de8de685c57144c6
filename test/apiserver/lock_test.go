package apiserver_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/test/harness"
)

func TestEightRunnersRunEachStepOnce(t *testing.T) {
	s := site(t, "v1.1/prepare/1.sh", "v1.1/migrate/2.sh", "v1.1/migrate/3.sh", "v1.1/apply/4.sh")
	var runners []*harness.Process
	for range 8 {
		runners = append(runners, s.Start("upgrade", "--to", "v1.1", "--wait", "5m"))
	}
	for _, runner := range runners {
		runner.Exits(0)
	}
	s.Ran("prepare/1.sh", "migrate/2.sh", "migrate/3.sh", "apply/4.sh")
}

func TestAFrozenHolderIsStoppedBeforeTheTakeover(t *testing.T) {
	s, holder := midStep(t, "--lock-ttl", shortTTL.String())
	holder.Signal(syscall.SIGSTOP)
	s.Script("v1.1/migrate/20-b.sh", `for pid in $(cat pids); do if kill -0 $pid; then exit 99; fi; done; exit 0`)
	s.Step(0, "upgrade", "--wait", "5m").Says("is not renewing it", "not renewed for its whole TTL of "+shortTTL.String())

	before := resourceVersion(s)
	holder.Signal(syscall.SIGCONT)
	holder.Exits(4).Says("lost the lock", "migrate/20-b.sh")
	harness.Equal(t, "resourceVersion", resourceVersion(s), before)
	s.Ran("apply/10-app.sh")
}

func TestALiveHolderIsNeverDisplaced(t *testing.T) {
	s, holder := midStep(t, "--lock-ttl", shortTTL.String(), "--grace", "100ms")
	s.Step(4, "upgrade", "--lock-ttl", "1s").Says("Locked: ", "step unlock")
	s.Step(4, "upgrade", "--lock-ttl", "1s", "--wait", (shortTTL + 2*time.Second).String())
	s.Step(4, "resolve", "migrate/20-b.sh", "--done", "--reason", "impatient")
	offer := s.Step(0, "status").Says("running migrate/20-b.sh", "Locked by").Offer()
	s.Remove("hold-20-b.sh")
	s.Shell(0, offer)
	holder.Exits(0).Says("[2/3] migrate/20-b.sh still running")
	s.Ran("apply/10-app.sh")
}

// foreignLock stores a lock of a runner on another machine, whose clock is years off.
func foreignLock(s *harness.Site, years int, beat int64) {
	store := store.NewConfigMapStore(server.Client.CoreV1(), s.Namespace, "default", time.Now)
	snapshot, err := store.Load(s.T.Context())
	harness.Must(s.T, err)
	snapshot.Record.Lock = &checkpoint.Lock{
		ID: "foreign", Holder: checkpoint.Actor{PipelineRun: "ci/gone"}, Since: time.Now().AddDate(years, 0, 0), TTLMillis: time.Hour.Milliseconds(), Beat: beat,
	}
	_, err = store.Save(s.T.Context(), snapshot.Record, snapshot.Revision)
	harness.Must(s.T, err)
}

// backdate makes the API server's own timestamps say that the record was last written two hours ago.
func backdate(s *harness.Site) {
	configMaps := server.Client.CoreV1().ConfigMaps(s.Namespace)
	object, err := configMaps.Get(s.T.Context(), "step-default", metav1.GetOptions{})
	harness.Must(s.T, err)
	object.ManagedFields[0].Time = &metav1.Time{Time: time.Now().Add(-2 * time.Hour)}
	object.Labels["changed"] = "too" // A change of timestamps alone is dropped.
	_, err = configMaps.Update(s.T.Context(), object, metav1.UpdateOptions{})
	harness.Must(s.T, err)
}

func TestEveryStatusShowsADeadRunnersStepAsInterrupted(t *testing.T) {
	s, runner := midStep(t)
	runner.Signal(syscall.SIGKILL)
	runner.Wait()
	foreignLock(s, 0, 1)
	s.Step(0, "status", "--all").Says("running migrate/20-b.sh")
	backdate(s)
	for _, flags := range []string{"", "--all", "--all-contexts", "--all --all-contexts"} {
		s.Shell(0, "step status "+flags).Says("stopped at migrate/20-b.sh")
		s.Shell(0, "step status -o json "+flags).Says(`"state": "interrupted"`, `"stale": "by the API server's clock`)
	}
}

func TestOnlyTheServersClockProvesExpiry(t *testing.T) {
	t.Parallel()
	for _, years := range []int{-10, 10} {
		t.Run(fmt.Sprint(years, " years"), func(t *testing.T) {
			s := site(t, "v1.1/apply/10-a.sh")
			foreignLock(s, years, 1)
			contender := s.Start("upgrade", "--to", "v1.1", "--lock-ttl", "1s")
			contender.AwaitLog("is not renewing it")
			foreignLock(s, years, 2)
			contender.Exits(4)

			backdate(s)
			s.Step(0, "upgrade", "--to", "v1.1").Says("by the API server's clock")
		})
	}
}

func TestUnlockStopsTheHolderAndKeepsProgress(t *testing.T) {
	t.Parallel()
	for _, force := range []string{"--force=false", "--force"} {
		t.Run(force, func(t *testing.T) {
			s, holder := midStep(t, "--grace", "500ms")
			s.Elsewhere().Step(0, "unlock", force, "--reason", "it hangs").Says("freed the lock")
			if force != "--force" && alive(s) {
				t.Fatal("unlock returned while the script ran")
			}
			holder.Exits(4)
			status := s.Status()
			if status.Lock != nil || status.Step("migrate/10-a.sh").State != "done" || status.Step("migrate/20-b.sh").State != "interrupted" {
				t.Fatalf("%+v", status)
			}
			s.Step(0, "history").Says("unlocked", "reason: it hangs")
			s.Step(0, "unlock").Says("Nothing to do")
		})
	}
}
