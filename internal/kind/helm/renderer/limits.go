package renderer

import (
	"fmt"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
)

// Limits bound one rendering.
type Limits struct {
	// CPU is processor time, so that neither a busy machine nor a slow cluster uses it up.
	CPU                  time.Duration
	MemoryMiB, OutputMiB int
	Objects, Lookups     int
}

// DefaultLimits are the usual ones times a factor. With a factor of 1, both processes fit in 1 GiB.
func DefaultLimits(factor int) Limits {
	return Limits{
		CPU:       time.Duration(factor) * 7 * time.Second,
		MemoryMiB: factor * 512,
		OutputMiB: factor * 16,
		Objects:   factor * 20000,
		Lookups:   factor * 2000,
	}
}

// LimitError is a chart that has passed a limit.
type LimitError struct {
	Limit string
	// Fixed is set for a limit of Helm's or Go's own, which no factor raises.
	Fixed bool
}

func (e *LimitError) Error() string { return "rendering the chart passes the limit of " + e.Limit }

func exceededf(format string, args ...any) *LimitError {
	return &LimitError{Limit: fmt.Sprintf(format, args...)}
}

func (l Limits) outOfMemory() *LimitError { return exceededf("%d MiB of memory", l.MemoryMiB) }

// watchEvery is short enough that a process can touch only a few more MiB before it is stopped.
const watchEvery = 5 * time.Millisecond

// programMiB is for the program's own code, which counts as resident too.
const programMiB = 64

// watch returns the first limit that this process passes, or nil once done is closed.
func (l Limits) watch(done <-chan struct{}) (*LimitError, error) {
	start, err := cpuTime()
	if err != nil {
		return nil, err
	}
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return nil, nil
		case <-ticker.C:
		}
		now, err := cpuTime()
		switch {
		case err != nil:
			return nil, err
		case now-start > l.CPU:
			return exceededf("%s of processor time", l.CPU), nil
		case memoryInUse()>>20 > uint64(l.MemoryMiB):
			return l.outOfMemory(), nil
		}
	}
}

func cpuTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

// memoryInUse counts an allocation as soon as it is made, which is before its pages are touched.
func memoryInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

// checkOutput keeps from the parent what it could not parse within its own share of the memory.
func (l Limits) checkOutput(r *release.Release) *LimitError {
	size := len(r.Manifest) + len(r.Info.Notes)
	for _, h := range r.Hooks {
		size += len(h.Manifest)
	}
	switch {
	case size > l.OutputMiB<<20:
		return exceededf("%d MiB of output", l.OutputMiB)
	case len(r.Hooks)+strings.Count(r.Manifest, "---\n# Source: ") > l.Objects:
		return exceededf("%d objects", l.Objects)
	}
	return nil
}

// tooDeep recognises endless recursion, whose own message repeats every level.
func tooDeep(err error) *LimitError {
	switch text := err.Error(); {
	case strings.Contains(text, "rendering template has a nested reference name"):
		return &LimitError{Limit: "1000 nested includes", Fixed: true}
	case strings.Contains(text, "exceeded maximum template depth"):
		return &LimitError{Limit: "100000 nested templates", Fixed: true}
	}
	return nil
}
