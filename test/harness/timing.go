package harness

import (
	"strings"
	"time"
)

// TimesOut runs the binary, and expects it to fail with some text when a wait that cannot end runs into its timeout.
// Before each run, setTimeout writes a timeout into the tree.
//
// On a slow machine a short timeout may pass before that wait has begun. Only then is the run resumed, with a longer one.
func (s *Site) TimesOut(setTimeout func(timeout string), text string, args ...string) Result {
	s.T.Helper()
	for timeout := 3 * time.Second; ; timeout *= 2 {
		setTimeout(timeout.String())
		r := s.Step(1, args...)
		output := r.Stdout + r.Stderr
		waited := strings.Contains(output, text) || strings.Contains(output, "waiting for ")
		if waited || !strings.Contains(output, "timed out") || timeout > Patience {
			return r.Says(text)
		}
		s.T.Logf("%s passed before the wait began", timeout)
	}
}

// StepWithTimeout is a setTimeout for [Site.TimesOut] that writes a step's file.
func (s *Site) StepWithTimeout(name, content string) func(timeout string) {
	return func(timeout string) { s.Write(name, "# step: timeout "+timeout+"\n"+content) }
}

// Stopwatch measures how long work takes, less the time in which the machine stalls.
// It counts a ticker's ticks, of which those that cannot be delivered on time are dropped.
func Stopwatch(work func()) time.Duration {
	const tick = 20 * time.Millisecond
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	stop := make(chan struct{})
	total := make(chan time.Duration, 1)
	go func() {
		var elapsed time.Duration
		for {
			select {
			case <-ticker.C:
				elapsed += tick
			case <-stop:
				total <- elapsed
				return
			}
		}
	}()
	func() {
		defer close(stop) // Also if work stops the test.
		work()
	}()
	return <-total
}
