//go:build bench

package bench_test

import (
	"bufio"
	"fmt"
	"os"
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
	cmd := s.Command(s.Binary, "test", "--thorough")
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

// beforeSampling is the last commit whose step test gave every step all its trials.
const beforeSampling = "ae5addd"

func BenchmarkATestOfNineSteps(b *testing.B) {
	assets, err := harness.Assets()
	harness.Must(b, err)
	s := harness.NewSite(b).With("KUBEBUILDER_ASSETS=" + assets)
	earlier := harness.NewSite(b)
	earlier.Env = os.Environ()
	earlier.Shell(0, fmt.Sprintf("git -C %q archive %s | tar -x && go build -o step ./cmd/step", harness.Root(), beforeSampling))

	writeCharts(s, 0)
	s.Write("chart/templates/web.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: '{{ .Release.Name }}'}, spec: {selector: {matchLabels: {app: web}},"+
		" template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: 'web:{{ .Values.tag }}'}]}}}}")
	for i, change := range []string{
		action("Patch", "objects: [{kind: ConfigMap, selector: app.kubernetes.io/managed-by=Helm}], patch: {data: {migrated: 'true'}}"),
		action("Scale", "objects: [{kind: Deployment, selector: app.kubernetes.io/managed-by=Helm}], replicas: 2"),
		action("Delete", "objects: [{kind: Secret, selector: app.kubernetes.io/managed-by=Helm}]"),
	} {
		for _, release := range []string{"v1.0", "v1.1"} {
			s.Write(fmt.Sprintf("upgrades/%s/apply/%d-chart.yaml", release, i), action("Helm", fmt.Sprintf("release: r%d, chart: ../../../chart, values: {tag: %s}", i, release)))
		}
		s.Write(fmt.Sprintf("upgrades/v1.1/migrate/1%d-label.sh", i), fmt.Sprintf("kubectl label --overwrite configmap r%d migrated=true", i))
		s.Write(fmt.Sprintf("upgrades/v1.1/migrate/2%d-action.yaml", i), change)
	}
	var ours, theirs []time.Duration
	for range 3 {
		ours = append(ours, timedIn(s, []string{harness.Binary(), "test"}))
		theirs = append(theirs, timedIn(s, []string{earlier.Path("step"), "test"}))
	}
	ratio(b, 0.25, harness.Median(ours), harness.Median(theirs))
}
