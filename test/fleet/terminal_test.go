package fleet_test

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/step-upgrade/step/test/harness"
)

var (
	redraw = regexp.MustCompile("\r\x1b\\[(\\d+)A\x1b\\[J")
	colour = regexp.MustCompile("\x1b\\[\\d+m")
)

// screenAfter is what a terminal shows once it has obeyed some output.
func screenAfter(output string) string {
	output = strings.ReplaceAll(colour.ReplaceAllString(output, ""), "\r\n", "\n")
	for at := redraw.FindStringSubmatchIndex(output); at != nil; at = redraw.FindStringSubmatchIndex(output) {
		up, _ := strconv.Atoi(output[at[2]:at[3]])
		lines := slices.Collect(strings.Lines(output[:at[0]]))
		output = strings.Join(lines[:max(0, len(lines)-up)], "") + output[at[1]:]
	}
	return output
}

func TestATerminalShowsALiveTable(t *testing.T) {
	s := newFleet(t, "a", "b", "c", "d", "e", "f")
	s.waves(`{name: all, contexts: ["*"]}`)
	s.Write("hold-b", "")
	const rows, columns = 8, 48
	cmd := s.With("TERM=xterm").Command(s.Binary, "fleet", "upgrade", "--to", "v1.1")
	cmd.SysProcAttr = nil
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: rows, Cols: columns})
	harness.Must(t, err)
	defer terminal.Close()
	file, err := os.Create(s.Path("shown"))
	harness.Must(t, err)
	defer file.Close()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(file, terminal) // It ends with an error once the program has.
	}()

	var screen string
	harness.Eventually(t, "the table to show b's step", func() bool {
		screen = screenAfter(s.Read("shown"))
		return strings.Contains(screen, "running apply") && strings.Contains(screen, "1 done, 1 running, 4 pending")
	})
	lines := strings.Split(strings.TrimSpace(screen), "\n")
	if len(lines) >= rows || slices.ContainsFunc(lines, func(line string) bool { return len(line) >= columns }) || strings.Count(screen, "WAVE") != 1 {
		t.Errorf("the table does not fit:\n%s", screen)
	}
	s.Remove("hold-b")
	harness.Must(t, cmd.Wait())
	<-copied
	screen = screenAfter(s.Read("shown"))
	harness.Contains(t, screen, "6 done\n", "The fleet has v1.1.0")
	if !strings.HasPrefix(screen, "WAVE") || strings.Contains(screen, "running") {
		t.Errorf("a drawing is left:\n%s", screen)
	}
}
