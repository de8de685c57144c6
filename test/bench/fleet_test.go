//go:build bench

package bench_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

// fleetOf has contexts that are 20 ms away, each with a record at v1.0.
// Each has a namespace of its own, as an upgrade reads all records in that, and a real cluster has no other cluster's.
func fleetOf(b *testing.B, size int) (*harness.Site, *api.Config) {
	s := server.Site(b)
	_, far := server.Relay(b, 20*time.Millisecond)
	config := api.NewConfig()
	var names string
	for i := range size {
		name := fmt.Sprintf("c%03d", i)
		harness.Merge(config, server.Kubeconfig(name))
		config.Clusters[name] = far.Clusters["relay"]
		names += name + "\n"
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace + "-" + name}}
		_, err := server.Client.CoreV1().Namespaces().Create(b.Context(), namespace, metav1.CreateOptions{})
		harness.Must(b, err)
	}
	s.Write("contexts", names)
	s.UseKubeconfig(config)
	s.Env = append(s.Env, "STEP_NAMESPACE=")
	s.Write("upgrades/step.yaml", "namespace: "+s.Namespace+"-${STEP_CONTEXT}\n")
	s.Write("upgrades/fleet.yaml", `waves: [{name: all, contexts: ["c*"], atOnce: 8}]`)
	s.Write("upgrades/v1.0/apply/10-app.sh", "true\n")
	s.Step(0, "fleet", "upgrade", "--to", "v1.0", "--install")
	return s, config
}

func BenchmarkFleetStatus(b *testing.B) {
	s, config := fleetOf(b, 200)
	status := func(code int) (took time.Duration, peakMiB float64) {
		took = harness.Stopwatch(func() {
			p := s.Start("fleet", "status", "--to", "v1.0")
			peakMiB = float64(peakKiB(p)) / 1024
			p.Exits(code)
		})
		return took, peakMiB
	}
	s.Kubectl("--context", "c000", "get", "configmaps") // Fills kubectl's discovery cache.
	loop := timedIn(s, []string{"sh", "-ec", `for c in $(cat contexts); do "$0" --context $c -n $1-$c get configmap step-default; done`, kubectl(), s.Namespace})
	took, peak := status(0)
	b.Run("time", func(b *testing.B) { ratio(b, 0.05, took, loop) })
	b.Run("memory", func(b *testing.B) { harness.Row(b, peak, 200, "MiB", "200 contexts") })

	relay, silent := server.Relay(b, 0)
	relay.Set(harness.Mute)
	var waited []time.Duration
	for _, dead := range []int{1, 10} {
		for i := range dead {
			config.Clusters[fmt.Sprintf("c%03d", 20*i)] = silent.Clusters["relay"]
		}
		s.UseKubeconfig(config)
		took, _ := status(5)
		waited = append(waited, took)
	}
	b.Run("ten dead beside one", func(b *testing.B) { ratio(b, 1.2, waited[1], waited[0]) })
}

func BenchmarkFleetUpgrade(b *testing.B) {
	s, _ := fleetOf(b, 40)
	for i := range 5 {
		s.Write(fmt.Sprintf("upgrades/v1.0/apply/2%d-more.sh", i), "true\n")
	}
	var ours, theirs []time.Duration
	for round := range 3 {
		ours = append(ours, timedIn(s, []string{harness.Binary(), "fleet", "upgrade", "--to", fmt.Sprint("v1.0.", 2*round+1)}))
		theirs = append(theirs, timedIn(s, []string{"xargs", "-a", "contexts", "-n", "1", "-P", "8", harness.Binary(), "upgrade", "--to", fmt.Sprint("v1.0.", 2*round+2), "--context"}))
	}
	ratio(b, 1.1, harness.Median(ours), harness.Median(theirs))
}

// The CPU time has that of each cluster's own process in it.
func BenchmarkTenTimesTheFleet(b *testing.B) {
	for command, to := range map[string]string{"upgrade": "v1.0.1", "status": "v1.0"} {
		b.Run(command, func(b *testing.B) {
			growsIn(b, 1, 20, func(n int) (*harness.Site, []string) {
				s, _ := fleetOf(b, n)
				return s, []string{"fleet", command, "--to", to}
			})
		})
	}
}
