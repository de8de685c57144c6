//go:build bench

package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/test/harness"
)

const deploymentJSON = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"d%d","labels":{"app":"a"}},"spec":{"replicas":1,"selector":{"matchLabels":{"app":"d%[1]d"}},` +
	`"template":{"metadata":{"labels":{"app":"d%[1]d"}},"spec":{"containers":[{"name":"a","image":"a"}]}}}}`

func writeDeployments(s *harness.Site, n int) {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, deploymentJSON+"\n", i)
	}
	s.Write("upgrades/step.yaml", "manifestNamespace: "+s.Namespace)
	s.Write("upgrades/v1.1/apply/10-all.json", text.String())
}

func turnReady(s *harness.Site, i int) {
	_, err := server.Client.AppsV1().Deployments(s.Namespace).Patch(s.T.Context(), fmt.Sprint("d", i), types.MergePatchType, []byte(harness.ReadyDeployment), metav1.PatchOptions{}, "status")
	harness.Must(s.T, err)
}

// The Deployment turns ready after 4 to 8 s, when a poll would have slowed down. The time runs until the next script has started.
func BenchmarkFromReadyToTheNextStep(b *testing.B) {
	const next = "date +%s%N >next"
	late := func(after time.Duration, prepare func(*harness.Site) []string) time.Duration {
		s := server.Site(b)
		command := prepare(s)
		p := s.Launch(s.Command(command[0], command[1:]...))
		time.Sleep(after)
		ready := time.Now()
		turnReady(s, 0)
		p.Exits(0)
		started, err := strconv.ParseInt(strings.TrimSpace(s.Read("next")), 10, 64)
		harness.Must(b, err)
		return time.Unix(0, started).Sub(ready)
	}
	var ours, theirs []time.Duration
	for round := range 5 {
		after := 4*time.Second + time.Duration(round)*900*time.Millisecond
		ours = append(ours, late(after, func(s *harness.Site) []string {
			writeDeployments(s, 1)
			s.Write("upgrades/v1.1/apply/20-next.sh", next)
			return upgrade(s)
		}))
		theirs = append(theirs, late(time.Second, func(s *harness.Site) []string {
			create(s, 1, deploymentJSON)
			return []string{"sh", "-ec", "$0 -n $STEP_NAMESPACE wait --for condition=Available deployment/d0; " + next, kubectl()}
		}))
	}
	mine, other := harness.Median(ours), harness.Median(theirs)
	harness.Row(b, float64(mine-other)/float64(time.Millisecond), 100, "ms-later", fmt.Sprintf("%s beside %s; the slowest took %s", mine, other, slices.Max(ours)))
}

// Every request of the run counts, those for the record too.
func BenchmarkRequestsWhileWaiting(b *testing.B) {
	const count = 200
	s := server.Site(b)
	writeDeployments(s, count)
	command := upgrade(s)
	var requests, applied atomic.Int64
	server.Intercept(s, func(_ http.ResponseWriter, r *http.Request) bool {
		if requests.Add(1); r.Method == http.MethodPatch {
			applied.Add(1)
		}
		return false
	})
	p := s.Start(command[1:]...)
	harness.Eventually(b, "the Deployments", func() bool { return applied.Load() >= count })
	time.Sleep(20 * time.Second)
	for i := range count {
		turnReady(s, i)
	}
	p.Exits(0)
	harness.Row(b, float64(requests.Load())/count, 1.2, "ratio", fmt.Sprintf("%d requests in all", requests.Load()))
}
