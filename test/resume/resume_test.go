// Package resume_test tests "step test", which starts an API server of its own each time.
package resume_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/step-upgrade/step/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// newSite has the files of a txtar text. It uses the binary without the race detector, as a test starts that hundreds of times.
func newSite(t *testing.T, files string) *harness.Site {
	harness.SkipIfShort(t, "an API server")
	t.Parallel()
	assets, err := harness.Assets()
	harness.Must(t, err)
	s := harness.NewSite(t).With("KUBEBUILDER_ASSETS=" + assets)
	s.Binary = harness.PlainBinary()
	write(s, files)
	return s
}

func write(s *harness.Site, files string) {
	for _, file := range txtar.Parse([]byte(files)).Files {
		s.Write(file.Name, string(file.Data))
	}
}

// outcome is the public JSON of step test.
type outcome struct {
	Steps []struct {
		ID, From, Verdict string
		Trials, Writes    int
		Fault             json.RawMessage
	}
	Warnings, Varying []string
	Kept              string
}

func test(s *harness.Site, code int, args ...string) (o outcome) {
	s.T.Helper()
	harness.Must(s.T, json.Unmarshal([]byte(s.Step(code, append([]string{"test", "-o", "json"}, args...)...).Stdout), &o))
	return o
}

func (o outcome) verdicts() string {
	var all []string
	for _, s := range o.Steps {
		all = append(all, s.ID+" "+s.Verdict)
	}
	return strings.Join(all, ", ")
}

// allSafe tests a tree, and checks how many steps were tried.
func allSafe(s *harness.Site, steps int, args ...string) outcome {
	s.T.Helper()
	o := test(s, 0, args...)
	if strings.Count(o.verdicts(), " safe") != steps {
		s.T.Fatalf("want %d safe steps: %s", steps, o.verdicts())
	}
	return o
}
