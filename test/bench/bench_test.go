//go:build bench

// Package bench_test measures step beside kubectl, in one run, against one real API server.
package bench_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

var server harness.Server

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &server)) }

func timed(b *testing.B, prepare func(*harness.Site) []string) time.Duration {
	s := server.Site(b)
	return timedIn(s, prepare(s))
}

func timedIn(s *harness.Site, command []string) time.Duration {
	cmd := s.Command(command[0], command[1:]...)
	start := time.Now()
	p := s.Launch(cmd)
	<-p.Done()
	took := time.Since(start)
	p.Exits(0)
	return took
}

// compare alternates two commands, and reports the ratio of their median times.
func compare(b *testing.B, rounds int, target float64, ours, theirs func(*harness.Site) []string) {
	var a, z []time.Duration
	for range rounds {
		a, z = append(a, timed(b, ours)), append(z, timed(b, theirs))
	}
	ratio(b, target, harness.Median(a), harness.Median(z))
}

func ratio(b *testing.B, target float64, mine, other time.Duration) {
	harness.Row(b, float64(mine)/float64(other), target, "ratio", fmt.Sprintf("%s beside %s", mine.Round(time.Millisecond), other.Round(time.Millisecond)))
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

func BenchmarkStatus(b *testing.B) {
	recorded := func(s *harness.Site) {
		s.Step(0, scripts(10)(s)[1:]...)
		s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
	}
	compare(b, 21, 0.75, func(s *harness.Site) []string { recorded(s); return []string{harness.Binary(), "status"} },
		func(s *harness.Site) []string {
			recorded(s)
			return []string{kubectl(), "-n", s.Namespace, "get", "configmap", "step-default"}
		})
}
