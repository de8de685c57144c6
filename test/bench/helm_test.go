//go:build bench

package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

func writeCharts(s *harness.Site, n int) {
	s.Write("chart/Chart.yaml", "{apiVersion: v2, name: small, version: 1.0.0}")
	for _, kind := range []string{"ConfigMap", "Secret", "ServiceAccount"} {
		s.Write("chart/templates/"+kind+".yaml", "apiVersion: v1\nkind: "+kind+"\nmetadata:\n  name: {{ .Release.Name }}\n")
	}
	for i := range n {
		s.Write(fmt.Sprintf("upgrades/v1.1/apply/%d-release.yaml", i), action("Helm", fmt.Sprintf("release: r%d, namespace: %s, chart: ../../../chart", i, s.Namespace)))
	}
}

func BenchmarkHelmReleases(b *testing.B) {
	for _, program := range []string{"helm3", "helm4"} {
		b.Run(program, func(b *testing.B) {
			compare(b, 3, 1, func(s *harness.Site) []string { writeCharts(s, 10); return upgrade(s) }, func(s *harness.Site) []string {
				writeCharts(s, 0)
				return []string{"sh", "-ec", "for i in $(seq 10); do $0 -n $STEP_NAMESPACE upgrade --install --wait r$i chart; done", filepath.Join(harness.HelmFolder(b), program)}
			})
		})
	}
}

// The chart has its CRDs among its templates, as helm would not upgrade those of crds/. The upgrade adds a field to each.
func BenchmarkAChartWithLargeCRDs(b *testing.B) {
	write := func(s *harness.Site, fields int) {
		writeCharts(s, 1)
		for _, crd := range largeCRDs(s.Namespace, 20, fields) {
			s.Write("chart/templates/"+crd.GetName()+".yaml", asYAML(b, crd))
		}
	}
	upgraded := func(install, upgrade func(*harness.Site) []string) time.Duration {
		return onOwnServer(b, func(_ *harness.Server, s *harness.Site) time.Duration {
			write(s, 999)
			timedIn(s, install(s))
			write(s, 1000)
			return timedIn(s, upgrade(s))
		})
	}
	helm := func(s *harness.Site) []string {
		return []string{filepath.Join(harness.HelmFolder(b), "helm4"), "-n", s.Namespace, "upgrade", "--install", "--wait", "r0", "chart"}
	}
	var ours, theirs []time.Duration
	for range 3 {
		ours = append(ours, upgraded(upgrade, func(*harness.Site) []string { return []string{harness.Binary(), "upgrade", "--to", "v1.1.1"} }))
		theirs = append(theirs, upgraded(helm, helm))
	}
	ratio(b, 0.8, harness.Median(ours), harness.Median(theirs))
}
