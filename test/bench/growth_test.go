//go:build bench

package bench_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// peakKiB follows a process's peak memory until it ends. The kernel's own figure for a child starts at the peak of its parent.
func peakKiB(p *harness.Process) (peak int64) {
	for ; !p.Ended(); time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			_, _ = fmt.Sscan(rest, &peak)
		}
	}
	return peak
}

// grows compares the CPU time and the peak memory of a command on n units of input with those on ten times as many.
func grows(b *testing.B, rounds, n int, prepare func(s *harness.Site, n int) []string) {
	growsIn(b, rounds, n, func(n int) (*harness.Site, []string) {
		s := server.Site(b)
		return s, prepare(s, n)
	})
}

func growsIn(b *testing.B, rounds, n int, prepare func(n int) (*harness.Site, []string)) {
	cost := func(n int) (cpu time.Duration, memory int64) {
		var times []time.Duration
		for range rounds {
			s, args := prepare(n)
			p := s.Start(args...)
			memory = max(memory, peakKiB(p))
			p.Exits(0)
			times = append(times, p.Cmd.ProcessState.UserTime()+p.Cmd.ProcessState.SystemTime())
		}
		return harness.Median(times), memory
	}
	few, little := cost(n)
	many, much := cost(10 * n)
	harness.Row(b, float64(many)/float64(few), 14, "cpu-ratio", fmt.Sprintf("%s beside %s", many.Round(time.Millisecond), few.Round(time.Millisecond)))
	harness.Row(b, float64(much)/float64(little), 10, "memory-ratio", fmt.Sprintf("%d MiB beside %d MiB", much>>10, little>>10))
}

// repeated numbers a text that has %d in it.
func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func jsonObjects(n int) []string {
	objects := make([]string, n)
	for i := range objects {
		objects[i] = fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c%d"},"data":{"k":%q}}`, i, strings.Repeat("x", 3000))
	}
	return objects
}

func BenchmarkTenTimesForAReader(b *testing.B) {
	const apply, configMap = "upgrades/v1.1/apply/", "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata: {key: value}\n"
	for _, c := range []struct {
		name  string
		n     int
		write func(s *harness.Site, n int)
	}{
		{"YAML", 1000, func(s *harness.Site, n int) { s.Write(apply+"10-all.yaml", repeated(n, configMap)) }},
		{"JSON", 1000, func(s *harness.Site, n int) { s.Write(apply+"10-all.json", strings.Join(jsonObjects(n), "\n")) }},
		{"OneLine", 1000, func(s *harness.Site, n int) {
			s.Write(apply+"10-all.yaml", `{"apiVersion":"v1","kind":"List","items":[`+strings.Join(jsonObjects(n), ",")+"]}")
		}},
		{"Folder", 500, func(s *harness.Site, n int) {
			for i := range n {
				s.Write(fmt.Sprintf("%s10-all/c%d.yaml", apply, i), fmt.Sprintf(configMap, i))
			}
		}},
		{"Kustomization", 50, func(s *harness.Site, n int) {
			s.Write(apply+"10-all/kustomization.yaml", "resources: [all.yaml]")
			s.Write(apply+"10-all/all.yaml", repeated(n, configMap))
		}},
		{"Steps", 100, func(s *harness.Site, n int) {
			for i := range n {
				s.Write(fmt.Sprintf("%s%d-c.yaml", apply, i), fmt.Sprintf(configMap, i))
			}
		}},
		{"Actions", 500, func(s *harness.Site, n int) {
			s.Write(apply+"10-all.yaml", repeated(n, "---\n"+action("Delete", "objects: [{kind: ConfigMap, name: c%d}]")))
		}},
		{"Values", 1000, func(s *harness.Site, n int) {
			s.Write("upgrades/step.yaml", "values: [values.yaml]")
			s.Write("upgrades/values.yaml", repeated(n, "k%d: value-number-%[1]d\n"))
			s.Write(apply+"10-all.yaml", repeated(n, strings.Replace(configMap, "value", `"${values.k%[1]d}"`, 1)))
		}},
		{"Chart", 300, func(s *harness.Site, n int) {
			writeCharts(s, 1)
			s.Write("chart/templates/all.yaml", repeated(n, configMap))
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			grows(b, 3, c.n, func(s *harness.Site, n int) []string { c.write(s, n); return []string{"validate"} })
		})
	}
}

func BenchmarkTenTimesTheSecrets(b *testing.B) {
	grows(b, 3, 40, func(s *harness.Site, n int) []string {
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

func BenchmarkTenTimesTheRoute(b *testing.B) {
	for _, command := range []string{"plan", "upgrade"} {
		b.Run(command, func(b *testing.B) {
			grows(b, 3, 20, func(s *harness.Site, n int) []string {
				s.Step(0, "baseline", "v1.0")
				for i := range n {
					s.Write(fmt.Sprintf("upgrades/v1.%d/migrate/10-change.sh", i+1), fmt.Sprintf("#!/bin/sh\n# of release %d\n", i+1))
				}
				return []string{command, "--through", "--to", fmt.Sprint("v1.", n)}
			})
		})
	}
}
