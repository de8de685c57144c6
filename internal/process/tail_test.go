package process

import (
	"strings"
	"testing"
)

func TestTheLastLinesAreKept(t *testing.T) {
	for written, want := range map[string]string{
		"":                                  "",
		"a\n":                               "a\n",
		"a\nb\nc\n":                         "b\nc\n",
		"a\nb\nunfinished":                  "b\nunfinished",
		strings.Repeat("x", 3*maxTailBytes): strings.Repeat("x", maxTailBytes),
	} {
		o := &output{lines: 2, ended: make(chan struct{})}
		o.keep([]byte(written))
		if got := string(o.finish()); got != want {
			t.Errorf("%.20q leaves %.20q, of %d bytes", written, got, len(got))
		}
	}
}
