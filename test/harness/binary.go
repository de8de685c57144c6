package harness

import (
	"cmp"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
)

// This file chooses where the binary has the race detector, which makes each start cost a quarter of a second.

const (
	binaryVariable = "TEST_STEP_BINARY"
	raceVariable   = "TEST_RACE_BINARY"
	// racedRows is one in how many subtests have the detector. The rows of a table share their goroutines.
	racedRows = 4
)

// Binary is the program under test, with the race detector if the run asks for it.
func Binary() string { return cmp.Or(os.Getenv(raceVariable), PlainBinary()) }

// PlainBinary is the program under test without the race detector.
func PlainBinary() string { return os.Getenv(binaryVariable) }

// WithoutRaceDetector has all of a package's tests drive PlainBinary.
func WithoutRaceDetector() { _ = os.Unsetenv(raceVariable) }

// binaryOf goes by the name of a test, so that each run chooses the same.
func binaryOf(t testing.TB) string {
	if strings.Contains(t.Name(), "/") && crc32.ChecksumIEEE([]byte(t.Name()))%racedRows != 0 {
		return PlainBinary()
	}
	return Binary()
}

// binaryFor spares the commands that only read or write one record.
func (s *Site) binaryFor(args []string) string {
	if s.Binary == Binary() && len(args) > 0 && slices.Contains([]string{"baseline", "status", "history", "check"}, args[0]) {
		return PlainBinary()
	}
	return s.Binary
}
