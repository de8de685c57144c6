package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

// largestRecord is part of the store contract: 1,000 steps with the longest names, in both
// the applied release and the open upgrade, full outputs, and 5,000 failed attempts.
func largestRecord(t *testing.T, b backend) {
	stamp := checkpoint.Stamp{By: checkpoint.Actor{Workflow: "https://github.example/" + strings.Repeat("x", 150)}, At: time.Unix(1, 0).UTC()}
	r := at(t, "app", "v1.0")
	r.Upgrade = &checkpoint.Upgrade{ID: "u", To: target(t, "v1.1")}
	for i := range steps.MaxSteps {
		id := steps.ID(fmt.Sprintf("migrate/%d-%s.sh", i, strings.Repeat("n", 245)))
		r.Applied.Steps = append(r.Applied.Steps, checkpoint.AppliedStep{ID: id, Digest: "0123456789abcdef", Kind: steps.Manifest, Why: checkpoint.Baselined})
		r.Upgrade.Put(checkpoint.Step{ID: id, State: checkpoint.Pending, Digest: "0123456789abcdef", Kind: steps.Manifest})
	}
	for i, s := range r.Upgrade.Steps {
		for range 5 {
			r.Begin(s.ID, stamp)
			r.End(s.ID, checkpoint.Outcome{State: checkpoint.Failed, Exit: 1, Detail: strings.Repeat("e", 5000)}, stamp)
			r.History[len(r.History)-1].Reason = strings.Repeat(`"`, checkpoint.MaxReason)
		}
		r.Begin(s.ID, stamp)
		outputs := checkpoint.Outputs{fmt.Sprintf("K%d", i): strings.Repeat(`"`, 59)}
		harness.Must(t, r.Upgrade.CheckRoom(s.ID, outputs))
		r.End(s.ID, checkpoint.Outcome{State: checkpoint.Done, Took: time.Hour, Outputs: outputs}, stamp)
	}
	data, err := checkpoint.Encode(r)
	harness.Must(t, err)
	if len(data) >= 1<<20 {
		t.Fatalf("the record has %d bytes", len(data))
	}

	save(t, b.open("app"), r, "")
	read := load(t, b.open("app")).Record
	harness.Equal(t, "events kept and trimmed", len(read.History)+read.Trimmed, 5001)
	harness.Equal(t, "the newest event", read.History[len(read.History)-1], r.History[len(r.History)-1])
	read.History, read.Trimmed = r.History, r.Trimmed
	same(t, read, r)
}

// The files in testdata/format1 are records as released. They are never edited: every later version has to open them whole.
func TestGoldenRecordsOpenWhole(t *testing.T) {
	for name, phase := range map[string]checkpoint.Phase{"current": checkpoint.Current, "partial": checkpoint.Partial, "aborted": checkpoint.Unknown} {
		data, err := os.ReadFile(filepath.Join("testdata", "format1", name+".json"))
		harness.Must(t, err)
		r, err := checkpoint.Decode(data)
		harness.Must(t, err)
		harness.Equal(t, name+"'s phase", r.Phase(), phase)

		again, err := checkpoint.Encode(r)
		harness.Must(t, err)
		var want bytes.Buffer
		harness.Must(t, json.Compact(&want, data))
		harness.Equal(t, name+" written again", strings.TrimSpace(string(again)), want.String())
	}
}

func FuzzDecode(f *testing.F) {
	golden, err := filepath.Glob("testdata/format1/*.json")
	harness.Must(f, err)
	for _, path := range golden {
		data, err := os.ReadFile(path)
		harness.Must(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := checkpoint.Decode(data)
		if err != nil {
			return
		}
		r.InterruptOrphans()
		written, err := checkpoint.Encode(r)
		if err != nil {
			return
		}
		again, err := checkpoint.Decode(written)
		if err != nil || again.Phase() != r.Phase() {
			t.Fatalf("what was read cannot be read again the same: %v\n%s", err, written)
		}
	})
}

func TestOutputLimits(t *testing.T) {
	u := &checkpoint.Upgrade{}
	for i := range 17 {
		id := steps.ID(fmt.Sprintf("migrate/%d.sh", i))
		outputs, err := checkpoint.ParseOutputs("k=" + strings.Repeat("v", checkpoint.MaxStepOutputs-3) + "\n")
		harness.Must(t, err)
		harness.Equal(t, "room for "+string(id), u.CheckRoom(id, outputs) == nil, i < 16)
		u.Put(checkpoint.Step{ID: id, Outputs: outputs})
	}
}
