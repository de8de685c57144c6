package apiserver_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/test/harness"
)

const podSucceeded = `{"status":{"phase":"Succeeded"}}`

// taskPods is a site with pods that no kubelet runs.
func taskPods(t *testing.T, names ...string) *harness.Site {
	t.Parallel()
	s := server.Site(t)
	for _, name := range names {
		harness.Must(t, makePod(s, name))
	}
	return s
}

func makePod(s *harness.Site, name string) error {
	_, err := server.Client.CoreV1().Pods(s.Namespace).Create(s.T.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "step-run", Image: "step"}, {Name: "mesh", Image: "mesh"}}},
	}, metav1.CreateOptions{})
	return err
}

func deletePod(s *harness.Site, name string) error {
	return server.Client.CoreV1().Pods(s.Namespace).Delete(s.T.Context(), name, metav1.DeleteOptions{})
}

func setPodStatus(s *harness.Site, name, patch string) error {
	_, err := server.Client.CoreV1().Pods(s.Namespace).Patch(s.T.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return err
}

func awaitTurn(ctx context.Context, s *harness.Site, pod string, atOnce int, sink progress.Sink) error {
	return tekton.Turns{Namespace: s.Namespace, Run: "fleet", Pod: pod, AtOnce: atOnce}.Await(ctx, func() (*cluster.Cluster, error) {
		var path string
		for _, entry := range s.Env {
			if value, found := strings.CutPrefix(entry, "KUBECONFIG="); found {
				path = value
			}
		}
		kubeconfig, err := cluster.Load(path, nil)
		if err != nil {
			return nil, err
		}
		return kubeconfig.Connect("")
	}, sink)
}

// waitsFor asks for the only turn, and gives up if it has to wait. It returns the pod that it would wait for, or "".
func waitsFor(s *harness.Site, pod string) (holder string) {
	s.T.Helper()
	ctx, cancel := context.WithCancelCause(s.T.Context())
	defer cancel(nil)
	gaveUp := errors.New("gave up")
	if err := awaitTurn(ctx, s, pod, 1, func(e progress.Event) { holder = e.(progress.AwaitingTurn).Holders[0]; cancel(gaveUp) }); !errors.Is(err, gaveUp) {
		harness.Must(s.T, err)
	}
	return holder
}

func TestManyPodsShareFewTurns(t *testing.T) {
	pods := make([]string, 24)
	for i := range pods {
		pods[i] = fmt.Sprint("pod-", i)
	}
	s := taskPods(t, pods...)
	var working atomic.Int32
	full, fill := context.WithTimeout(t.Context(), harness.Patience) // The first pods stay until every turn is taken.
	defer fill()
	counts, errs := make([]int32, len(pods)), make([]error, len(pods))
	var all sync.WaitGroup
	for i, pod := range pods {
		all.Go(func() {
			if errs[i] = awaitTurn(t.Context(), s, pod, 3, nil); errs[i] == nil {
				if counts[i] = working.Add(1); counts[i] == 3 {
					fill()
				}
				<-full.Done()
				time.Sleep(200 * time.Millisecond)
				working.Add(-1)
				errs[i] = setPodStatus(s, pod, podSucceeded)
			}
		})
	}
	all.Wait()
	harness.Must(t, errors.Join(errs...))
	harness.Equal(t, "the most pods at work", slices.Max(counts), 3)
}

func TestATurnIsFreeOnlyOnceItsPodHasEnded(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Site) error{
		"succeeded": func(s *harness.Site) error { return setPodStatus(s, "a", podSucceeded) },
		"evicted":   func(s *harness.Site) error { return setPodStatus(s, "a", `{"status":{"phase":"Failed"}}`) },
		"only a sidecar is left": func(s *harness.Site) error {
			return setPodStatus(s, "a", `{"status":{"containerStatuses":[{"name":"step-run","state":{"terminated":{"exitCode":137}}}]}}`)
		},
		"deleted":  func(s *harness.Site) error { return deletePod(s, "a") },
		"replaced": func(s *harness.Site) error { return errors.Join(deletePod(s, "a"), makePod(s, "a")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := taskPods(t, "a", "b", "c")
			harness.Equal(t, "whom a waits for", waitsFor(s, "a"), "")
			harness.Equal(t, "whom a step inside a waits for", waitsFor(s, "a"), "")
			harness.Must(t, setPodStatus(s, "a", `{"status":{"phase":"Running","containerStatuses":[{"name":"mesh","state":{"terminated":{"exitCode":0}}}]}}`))
			harness.Equal(t, "whom b waits for", waitsFor(s, "b"), "a")
			harness.Must(t, end(s))
			harness.Equal(t, "whom b waits for now", waitsFor(s, "b"), "")
			harness.Equal(t, "whom c waits for", waitsFor(s, "c"), "b")
		})
	}
}

func TestASlowPodDoesNotTakeATurnThatHasPassedOn(t *testing.T) {
	t.Parallel()
	for _, method := range []string{http.MethodDelete, http.MethodPost} {
		t.Run(method, func(t *testing.T) {
			s := taskPods(t, "ended", "slow", "quick")
			waitsFor(s, "ended")
			harness.Must(t, setPodStatus(s, "ended", podSucceeded))
			slow := s.With()
			overtake := sync.OnceValue(func() error { return awaitTurn(t.Context(), s, "quick", 1, nil) })
			server.Intercept(slow, func(_ http.ResponseWriter, r *http.Request) bool { return r.Method == method && overtake() != nil })
			harness.Equal(t, "whom the slow pod waits for", waitsFor(slow, "slow"), "quick")
		})
	}
}

func TestATurnSurvivesALostReply(t *testing.T) {
	s := taskPods(t, "a", "b")
	cut, forward := s.With(), server.Forwarder(t)
	var lost atomic.Bool
	server.Intercept(cut, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost || lost.Swap(true) {
			return false
		}
		forward.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	harness.Equal(t, "whom a waits for", waitsFor(cut, "a"), "")
	harness.Equal(t, "a reply was lost", lost.Load(), true)
	harness.Equal(t, "whom b waits for", waitsFor(s, "b"), "a")
}

func TestATurnThatCannotBeTakenIsAnError(t *testing.T) {
	s := taskPods(t, "a")
	harness.Contains(t, fmt.Sprint(awaitTurn(t.Context(), as(s, "dave"), "a", 1, nil)), `cannot get resource "pods"`, "--allow-at-once")
	s.Write("lease.yaml", "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: step-fleet-turn-1}\n")
	s.Kubectl("create", "-f", "lease.yaml")
	harness.Contains(t, fmt.Sprint(awaitTurn(t.Context(), s, "a", 1, nil)), "step-fleet-turn-1 belongs to no pod")
	s.Kubectl("get", "lease/step-fleet-turn-1")

	s.Scripts("v1.1/migrate/10-a.sh")
	s.Step(0, "baseline", "v1.0")
	for _, text := range []string{"0", "-1", "two", "1.5"} {
		s.With(tekton.VarAtOnce+"="+text).Step(2, "upgrade", "--to", "v1.1").Says("the param at-once is", "whole number")
	}
	// Without the pod's own account, the cap must not be dropped.
	inRun := s.With(tekton.VarAtOnce+"= 2\n", tekton.VarPipelineRun+"=fleet")
	inRun.Step(5, "upgrade", "--to", "v1.1").Says("cannot take a slot", "no service account token", "Nothing was run.")
	inRun.Step(0, "undo", "--owed")
	s.Ran()
}
