package report

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestMetricsOfARecordThatCannotBeRead(t *testing.T) {
	var text strings.Builder
	Printer{Out: &text, Now: time.Unix(1798700538, 0)}.Metrics(Overview{{Context: "a\"b\\c\n\xff", Namespace: "ops", Name: "app"}})
	const labels = `{context="a\"b\\c\n?",record_namespace="ops",component="app"}`
	want := `# HELP step_record_readable 1 if the record could be read.
# TYPE step_record_readable gauge
step_record_readable` + labels + ` 0
# HELP step_status_timestamp_seconds When these metrics were written.
# TYPE step_status_timestamp_seconds gauge
step_status_timestamp_seconds` + labels + " 1798700538\n"
	if diff := cmp.Diff(want, text.String()); diff != "" {
		t.Error(diff)
	}
}
