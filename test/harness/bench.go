package harness

import (
	"slices"
	"testing"
	"time"
)

// Median is the middle one of some times.
func Median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// Row reports a benchmark's figure, and fails the benchmark if that is above its limit.
func Row(b *testing.B, value, limit float64, unit, detail string) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	if b.ReportMetric(value, unit); value > limit {
		b.Errorf("%.3g %s, at most %g: NOT MET (%s)", value, unit, limit, detail)
	} else {
		b.Logf("%.3g %s, at most %g: met (%s)", value, unit, limit, detail)
	}
}
