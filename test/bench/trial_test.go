//go:build bench

package bench_test

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// The parts of a test are timed by when their lines of progress arrive. Each includes putting the state back, and reading the end.
func BenchmarkATrialBesideTheCleanRun(b *testing.B) {
	assets, err := harness.Assets()
	harness.Must(b, err)
	s := harness.NewSite(b).With("KUBEBUILDER_ASSETS=" + assets)
	var objects strings.Builder
	for i := range 30 {
		fmt.Fprintf(&objects, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {release: VERSION}}\n", i)
	}
	for _, release := range []string{"v1.0", "v1.1"} {
		s.Write("upgrades/"+release+"/apply/10-all.yaml", strings.ReplaceAll(objects.String(), "VERSION", release))
	}
	for i := range 3 {
		s.Write(fmt.Sprintf("upgrades/v1.1/migrate/%d-label.sh", i), fmt.Sprintf("for n in 1 2 3; do kubectl label --overwrite configmap c$n step%d=done; done", i))
	}
	cmd := s.Command(s.Binary, "test")
	log, err := cmd.StderrPipe()
	harness.Must(b, err)
	harness.Must(b, cmd.Start())
	var clean, trials []time.Duration
	previous, since := "", time.Now()
	for lines := bufio.NewScanner(log); lines.Scan(); previous, since = lines.Text(), time.Now() {
		if strings.Contains(previous, "[trial ") {
			trials = append(trials, time.Since(since))
		} else if strings.Contains(previous, "clean run") {
			clean = append(clean, time.Since(since))
		}
	}
	harness.Must(b, cmd.Wait())
	run, slowest := slices.Min(clean), slices.Max(trials)
	harness.Row(b, float64(slowest)/float64(run+time.Second), 1, "ratio", fmt.Sprintf("the slowest of %d trials took %s, their median %s, and the faster clean run %s",
		len(trials), slowest.Round(time.Millisecond), harness.Median(trials).Round(time.Millisecond), run.Round(time.Millisecond)))
}
