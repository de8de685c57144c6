//go:build bench

package bench_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// grows compares the CPU time of a command on n units of input with that on ten times as many.
func grows(b *testing.B, n int, prepare func(s *harness.Site, n int) []string) {
	cpu := func(n int) time.Duration {
		var times []time.Duration
		for range 3 {
			s := server.Site(b)
			p := s.Start(prepare(s, n)...)
			p.Exits(0)
			times = append(times, p.Cmd.ProcessState.UserTime()+p.Cmd.ProcessState.SystemTime())
		}
		return median(times)
	}
	few, many := cpu(n), cpu(10*n)
	row(b, float64(many)/float64(few), 14, "ratio", fmt.Sprintf("%s of CPU beside %s", many.Round(time.Millisecond), few.Round(time.Millisecond)))
}

func jsonObjects(n int) []string {
	objects := make([]string, n)
	for i := range objects {
		objects[i] = fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c%d"},"data":{"k":%q}}`, i, strings.Repeat("x", 3000))
	}
	return objects
}

func BenchmarkTenTimesAJSONStream(b *testing.B) {
	grows(b, 1000, func(s *harness.Site, n int) []string {
		s.Write("upgrades/v1.1/apply/10-all.json", strings.Join(jsonObjects(n), "\n"))
		return []string{"validate"}
	})
}

func BenchmarkTenTimesOneLine(b *testing.B) {
	grows(b, 1000, func(s *harness.Site, n int) []string {
		s.Write("upgrades/v1.1/apply/10-all.yaml", `{"apiVersion":"v1","kind":"List","items":[`+strings.Join(jsonObjects(n), ",")+"]}")
		return []string{"validate"}
	})
}

func BenchmarkTenTimesTheSecrets(b *testing.B) {
	grows(b, 40, func(s *harness.Site, n int) []string {
		s.Step(0, "baseline", "v1.0")
		for i := range n {
			var value strings.Builder
			for range 300 {
				value.WriteString(rand.Text())
			}
			s.Write(fmt.Sprintf("upgrades/v1.1/apply/%d-secret.yaml", i),
				fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s%d, namespace: %s}, stringData: {k: %q}}", i, s.Namespace, value.String()))
		}
		return []string{"plan", "--to", "v1.1", "--diff"}
	})
}
