//go:build bench

// Package bench_test measures step beside kubectl, in one run, against one real API server.
package bench_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

var server harness.Server

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &server)) }

func timed(b *testing.B, prepare func(*harness.Site) []string) time.Duration {
	s := server.Site(b)
	command := prepare(s)
	cmd := s.Command(command[0], command[1:]...)
	start := time.Now()
	p := s.Launch(cmd)
	<-p.Done()
	took := time.Since(start)
	p.Exits(0)
	return took
}

// compare alternates two commands, and reports the ratio of their median times. It returns the second's.
func compare(b *testing.B, rounds int, target float64, ours, theirs func(*harness.Site) []string) time.Duration {
	var a, z []time.Duration
	for range rounds {
		a, z = append(a, timed(b, ours)), append(z, timed(b, theirs))
	}
	mine, other := median(a), median(z)
	row(b, float64(mine)/float64(other), target, "ratio", fmt.Sprintf("%s beside %s", mine.Round(time.Millisecond), other.Round(time.Millisecond)))
	return other
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func row(b *testing.B, value, target float64, unit, detail string) {
	verdict := "met"
	if value > target {
		verdict = "NOT MET"
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
	b.Logf("%.3g, at most %g: %s (%s)", value, target, verdict, detail)
}

func upgrade(s *harness.Site) []string {
	s.Step(0, "baseline", "v1.0")
	return []string{harness.Binary(), "upgrade", "--to", "v1.1"}
}

func writeScripts(s *harness.Site, n int) {
	for i := range n {
		s.Write(fmt.Sprintf("upgrades/v1.1/migrate/%03d-change.sh", i), "#!/bin/sh\n")
	}
}

func scripts(n int) func(*harness.Site) []string {
	return func(s *harness.Site) []string { writeScripts(s, n); return upgrade(s) }
}

func kubectl() string { return os.Getenv("KUBEBUILDER_ASSETS") + "/kubectl" }

func kubectlLoop(s *harness.Site) []string {
	writeScripts(s, 100)
	s.Kubectl("create", "configmap", "progress")
	return []string{"sh", "-ec", `for f in upgrades/v1.1/migrate/*; do sh $f; $0 -n $STEP_NAMESPACE patch configmap progress -p "{\"data\":{\"${f##*/}\":\"done\"}}"; done`, kubectl()}
}

// bareLoop is the floor: the same scripts and one write each, on an open connection, with no start-up, lock or supervisor.
func bareLoop(b *testing.B) time.Duration {
	s := server.Site(b)
	writeScripts(s, 1)
	configMaps := server.Client.CoreV1().ConfigMaps(s.Namespace)
	object, err := configMaps.Create(b.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "progress"}, Data: map[string]string{"record": ""}}, metav1.CreateOptions{})
	harness.Must(b, err)
	start := time.Now()
	for i := range 100 {
		harness.Must(b, s.Command("/bin/sh", "upgrades/v1.1/migrate/000-change.sh").Run())
		object.Data["record"] += fmt.Sprintf("%080d", i)
		object, err = configMaps.Update(b.Context(), object, metav1.UpdateOptions{})
		harness.Must(b, err)
	}
	return time.Since(start)
}

func BenchmarkScriptsBesideAKubectlLoop(b *testing.B) {
	var floor []time.Duration
	theirs := compare(b, 5, 0.10, scripts(100), func(s *harness.Site) []string {
		floor = append(floor, bareLoop(b))
		return kubectlLoop(s)
	})
	b.ReportMetric(float64(median(floor))/float64(theirs), "floor")
}

// writes is how many writes of ConfigMaps the server has counted.
func writes(b *testing.B) (n int) {
	metrics, err := server.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	harness.Must(b, err)
	for _, m := range regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="configmaps".*verb="(?:PUT|POST|PATCH|APPLY)".*\} (\d+)$`).FindAllSubmatch(metrics, -1) {
		count, _ := strconv.Atoi(string(m[1]))
		n += count
	}
	return n
}

func BenchmarkWritesForEachStep(b *testing.B) {
	count := func(n int) int {
		s := server.Site(b)
		command := scripts(n)(s)
		before := writes(b)
		s.Step(0, command[1:]...)
		return writes(b) - before
	}
	few, many := count(50), count(500)
	row(b, float64(many-few)/450, 1, "writes/step", fmt.Sprintf("%d writes for 50 steps, %d for 500", few, many))
}

func BenchmarkTenTimesTheScripts(b *testing.B) { compare(b, 5, 14, scripts(500), scripts(50)) }

func configMaps(b *testing.B, roundTrip time.Duration, target float64, rounds int) {
	write := func(s *harness.Site) {
		var text strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&text, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d, namespace: %s}\ndata: {key: value}\n", i, s.Namespace)
		}
		if s.Write("upgrades/v1.1/apply/10-all.yaml", text.String()); roundTrip > 0 {
			_, config := server.Relay(b, roundTrip)
			s.UseKubeconfig(config)
		}
	}
	compare(b, rounds, target, func(s *harness.Site) []string { write(s); return upgrade(s) }, func(s *harness.Site) []string {
		write(s)
		s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
		// With validation on, kubectl 1.34 spends over a minute of its own CPU here, which would flatter step.
		return []string{kubectl(), "apply", "--server-side", "--validate=false", "-f", "upgrades/v1.1/apply/10-all.yaml"}
	})
}

func BenchmarkConfigMaps(b *testing.B)             { configMaps(b, 0, 0.33, 5) }
func BenchmarkConfigMapsOverDistance(b *testing.B) { configMaps(b, 20*time.Millisecond, 0.15, 1) }

func BenchmarkStatus(b *testing.B) {
	recorded := func(s *harness.Site) {
		s.Step(0, scripts(10)(s)[1:]...)
		s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
	}
	compare(b, 21, 0.6, func(s *harness.Site) []string { recorded(s); return []string{harness.Binary(), "status"} },
		func(s *harness.Site) []string {
			recorded(s)
			return []string{kubectl(), "-n", s.Namespace, "get", "configmap", "step-default"}
		})
}

// With keepLog the output passes through step. The script reads the peaks of the runner and its supervisor.
func BenchmarkMemoryWithAGibibyteOfOutput(b *testing.B) {
	s := server.Site(b)
	s.Write("upgrades/step.yaml", "keepLog: 40\n")
	s.Write("upgrades/v1.1/migrate/10-loud.sh", `yes | head -c 1073741824
runner=$(awk '/^PPid/ {print $2}' /proc/$PPID/status)
awk '/^VmHWM/ {sum += $2} END {print sum}' /proc/$PPID/status /proc/$runner/status >peak
`)
	command := upgrade(s)
	s.Shell(0, strings.Join(command, " ")+" >/dev/null")
	peak, err := strconv.ParseFloat(strings.TrimSpace(s.Read("peak")), 64)
	harness.Must(b, err)
	row(b, peak/1024, 100, "MiB", "the runner and its supervisor together, shared pages counted twice")
}
