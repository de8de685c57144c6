//go:build bench

package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// The stage "migrate" is timed, with its 200 checkpoints, beside inventories of two sizes. Each is then pruned to one object.
func BenchmarkCheckpointsBesideALargeInventory(b *testing.B) {
	const steps, rounds = 200, 5
	write := func(s *harness.Site, release string, objects int) {
		var text strings.Builder
		for i := range objects {
			fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: object-%d, labels: {listed: \"yes\"}}}\n", i)
		}
		s.Write("upgrades/"+release+"/apply/10-all.yaml", text.String())
	}
	run := func(s *harness.Site, args ...string) {
		p := s.Start(args...)
		<-p.Done()
		p.Exits(0)
	}
	sites, times := map[int]*harness.Site{}, map[int][]time.Duration{}
	for _, objects := range []int{20, 20000} {
		s := server.Site(b)
		s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
		write(s, "v1.0", objects)
		run(s, "upgrade", "--to", "v1.0", "--install")
		write(s, "v1.1", 1)
		writeScripts(s, steps)
		s.Write("upgrades/v1.1/migrate/000-change.sh", "date +%s%N >first\n")
		s.Write(fmt.Sprintf("upgrades/v1.1/migrate/%03d-change.sh", steps-1), "date +%s%N >last\n")
		sites[objects] = s
	}
	for range rounds {
		for objects, s := range sites {
			run(s, "prepare", "--to", "v1.1")
			run(s, "migrate")
			var first, last time.Duration
			_, err := fmt.Sscan(s.Read("first")+s.Read("last"), &first, &last)
			harness.Must(b, err)
			times[objects] = append(times[objects], (last-first)/(steps-1))
			run(s, "abort", "--restored", "--reason", "to measure again")
		}
	}
	for _, s := range sites {
		run(s, "upgrade", "--to", "v1.1")
		harness.Equal(b, "what is left", s.Kubectl("get", "configmaps", "-l", "listed", "-o", "jsonpath={.items[*].metadata.name}"), "object-0")
	}
	few, many := harness.Median(times[20]), harness.Median(times[20000])
	harness.Row(b, float64(many)/float64(few), 1.2, "ratio", fmt.Sprintf("%s a step beside %s", many.Round(10*time.Microsecond), few.Round(10*time.Microsecond)))
}
