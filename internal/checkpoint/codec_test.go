package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

func TestGoldenRecordsOpenWhole(t *testing.T) {
	for name, phase := range map[string]checkpoint.Phase{
		"current": checkpoint.Current,
		"partial": checkpoint.Partial,
		"aborted": checkpoint.Unknown,
	} {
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
