package report

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestColumnsLineUpOnATerminal(t *testing.T) {
	var screen strings.Builder
	Printer{Out: &screen, Color: true}.table("", 1, [][]string{
		{"abcde", "done", "x"},
		{"移行", "other", "x"},
		{"e\u0301", "", "x"},
		{"a\tb", "", ""},
	})
	want := "abcde \x1b[32mdone\x1b[0m  x\n" +
		"移行  other x\n" +
		"e\u0301           x\n" +
		`a\tb` + "\n"
	if diff := cmp.Diff(want, screen.String()); diff != "" {
		t.Error(diff)
	}
}

func TestAges(t *testing.T) {
	p := Printer{Now: time.Unix(1e9, 0)}
	for age, want := range map[time.Duration]string{
		-time.Hour:       "0s ago", // by a clock that is ahead
		59 * time.Second: "59s ago",
		90 * time.Second: "1m ago",
		47 * time.Hour:   "47h ago",
		48 * time.Hour:   "2d ago",
	} {
		if got := p.ago(p.Now.Add(-age)); got != want {
			t.Errorf("%s is %q, want %q", age, got, want)
		}
	}
}
