//go:build bench

package bench_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// bareLoop is the floor for one script: to start it and make one write, on an open connection, with no lock or supervisor.
// Its record begins with that many bytes, and grows with each script.
func bareLoop(b *testing.B, bytes int) time.Duration {
	s := server.Site(b)
	writeScripts(s, 1)
	configMaps := server.Client.CoreV1().ConfigMaps(s.Namespace)
	object, err := configMaps.Create(b.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "progress"}, Data: map[string]string{"record": strings.Repeat("x", bytes)}}, metav1.CreateOptions{})
	harness.Must(b, err)
	start := time.Now()
	for i := range 100 {
		harness.Must(b, s.Command("/bin/sh", "upgrades/v1.1/migrate/000-change.sh").Run())
		object.Data["record"] += fmt.Sprintf("%080d", i)
		object, err = configMaps.Update(b.Context(), object, metav1.UpdateOptions{})
		harness.Must(b, err)
	}
	return time.Since(start) / 100
}

func BenchmarkEachFurtherScript(b *testing.B) {
	var ours, theirs, floor, sameSize []time.Duration
	for range 11 {
		ours, floor = append(ours, (timed(b, scripts(101))-timed(b, scripts(1)))/100), append(floor, bareLoop(b, 0))
		sameSize = append(sameSize, bareLoop(b, 9<<10))
		theirs = append(theirs, timed(b, func(s *harness.Site) []string {
			s.Kubectl("create", "configmap", "progress")
			s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
			return []string{"sh", "-ec", `for i in $(seq 20); do $0 -n $STEP_NAMESPACE patch configmap progress -p "{\"data\":{\"$i\":\"done\"}}"; done`, kubectl()}
		})/20)
	}
	mine, other := harness.Median(ours), harness.Median(theirs)
	bare := harness.Median(floor)
	harness.Row(b, float64(mine)/float64(bare), 1.3, "of-bare", fmt.Sprintf("%s beside %s for a bare loop, %s for one whose record is as large, and %s for kubectl patch",
		mine, bare, harness.Median(sameSize), other))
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
	harness.Row(b, float64(many-few)/450, 1, "writes/step", fmt.Sprintf("%d writes for 50 steps, %d for 500", few, many))
}

func BenchmarkTenTimesTheScripts(b *testing.B) { compare(b, 5, 14, scripts(500), scripts(50)) }

// With keepLog the output passes through step. The script reads the peaks of the runner and its supervisor,
// which map the same binary.
func BenchmarkMemoryWithAGibibyteOfOutput(b *testing.B) {
	s := server.Site(b)
	s.Write("upgrades/step.yaml", "keepLog: 40\n")
	s.Write("upgrades/v1.1/migrate/10-loud.sh", `yes | head -c 1073741824
runner=$(awk '/^PPid/ {print $2}' /proc/$PPID/status)
awk '/^VmHWM/ {sum += $2} /^RssFile/ && NR == FNR {sum -= $2} END {print sum}' /proc/$PPID/status /proc/$runner/status >peak
`)
	command := upgrade(s)
	s.Shell(0, strings.Join(command, " ")+" >/dev/null")
	peak, err := strconv.ParseFloat(strings.TrimSpace(s.Read("peak")), 64)
	harness.Must(b, err)
	harness.Row(b, peak/1024, 100, "MiB", "the runner and its supervisor together, with the pages of the binary counted once")
}
