package support_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
)

func savedReport(t *testing.T) *support.Report {
	r := &support.Report{
		Facts:   support.Facts{Name: "app", Namespace: "step", Made: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)},
		Records: map[steps.Component][]byte{"app": []byte("own"), "db": []byte("a peer's")},
		Log:     []byte("the last line\n"),
		Path:    filepath.Join(t.TempDir(), "report.tgz"),
	}
	if err := r.Save(r.Path); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAReportIsReadAsItWasSaved(t *testing.T) {
	saved := savedReport(t)
	read, err := support.Open(saved.Path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(saved, read); diff != "" {
		t.Error(diff)
	}
}

func TestAReportThatIsCutOffIsRefused(t *testing.T) {
	path := savedReport(t).Path
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, info.Size()-1); err != nil {
		t.Fatal(err)
	}
	if _, err := support.Open(path); err == nil {
		t.Error("it was read")
	}
}

func TestAReportReplacesOnlyAnotherReport(t *testing.T) {
	r := savedReport(t)
	if err := r.Save(r.Path); err != nil {
		t.Errorf("over a report: %v", err)
	}
	if err := os.WriteFile(r.Path, []byte("notes"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := r.Save(r.Path)
	left, _ := os.ReadFile(r.Path)
	if err == nil || string(left) != "notes" {
		t.Errorf("over another file, the error is %v, and the file has %q", err, left)
	}
}

func TestFreeTextStaysOnlyIfAllSecretsAreKnown(t *testing.T) {
	for knowsAll, want := range map[bool][]support.Sign{
		true:  {{What: "Warning", Reason: "BackOff", Message: "bad ***"}, {What: "Warning", Reason: "no *** here"}},
		false: {{What: "Warning", Reason: "BackOff"}, {What: "Warning"}},
	} {
		events := []support.Sign{{What: "Warning", Reason: "BackOff", Message: "bad hunter2"}, {What: "Warning", Reason: "no hunter2 here"}}
		got := support.Findings{Unready: []support.Object{{Name: "for-hunter2", Events: events}}, Gaps: []string{"hunter2"}}
		got.Mask(strings.NewReplacer("hunter2", "***").Replace, knowsAll)
		masked := support.Findings{Unready: []support.Object{{Name: "for-***", Events: want}}, Gaps: []string{"***"}}
		if diff := cmp.Diff(masked, got); diff != "" {
			t.Errorf("with knowsAll %t: %s", knowsAll, diff)
		}
	}
}

func TestTheNamesOfHelmReleasesAreMasked(t *testing.T) {
	got := support.Findings{Helm: []support.HelmRevision{{Namespace: "hunter2", Release: "hunter2", Chart: "hunter2-1.0"}}}
	got.Mask(strings.NewReplacer("hunter2", "***").Replace, true)
	if diff := cmp.Diff([]support.HelmRevision{{Namespace: "***", Release: "***", Chart: "***-1.0"}}, got.Helm); diff != "" {
		t.Error(diff)
	}
}
