package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/step-upgrade/step/internal/fleet"
)

// livePause is the least time between two drawings.
const livePause = 200 * time.Millisecond

// Live draws a fleet's table over its last drawing. The table has to fit the terminal, as what has scrolled or wrapped cannot be taken back.
type Live struct {
	Printer
	Size func() (width, height int)

	drawn string
	at    time.Time
}

// Draw asks for the view only if it is time to draw.
func (l *Live) Draw(view func() *Fleet) {
	if time.Since(l.at) < livePause {
		return
	}
	l.at = time.Now()
	width, height := l.Size()
	var text strings.Builder
	view().printWithin(Printer{Out: &text}, height-1)

	var drawing strings.Builder
	for line := range strings.Lines(text.String()) {
		line = new(runewidth.Condition).Truncate(strings.TrimSuffix(line, "\n"), width-1, "")
		for _, state := range fleet.States() {
			line = strings.Replace(line, "  "+string(state)+" ", "  "+l.paint(string(state))+" ", 1)
		}
		drawing.WriteString(line + "\n")
	}
	if drawing.String() != l.drawn {
		l.replace(drawing.String())
	}
}

// Clear takes the table away.
func (l *Live) Clear() { l.replace("") }

func (l *Live) replace(drawing string) {
	erase := ""
	if lines := strings.Count(l.drawn, "\n"); lines > 0 {
		erase = fmt.Sprintf("\r\x1b[%dA\x1b[J", lines)
	}
	fmt.Fprint(l.Out, erase+drawing)
	l.drawn = drawing
}

// printWithin leaves out the clusters that need no attention first.
func (v *Fleet) printWithin(p Printer, lines int) {
	const otherLines = 4
	room := max(1, lines-otherLines)
	shown := withoutLast(v.Clusters, fleet.Done, len(v.Clusters)-room)
	shown = withoutLast(shown, fleet.Pending, len(shown)-room)
	p.table("", 2, fleetRows(shown[:min(room, len(shown))]))
	p.Linef("%s", v.tally())
	if v.Waits != "" {
		p.Linef("%s", v.Waits)
	}
	if v.Logs != "" {
		p.Linef("Logs: %s", v.Logs)
	}
}

// withoutLast leaves out up to count of the clusters in a state, from the end.
func withoutLast(clusters []FleetCluster, state fleet.State, count int) (kept []FleetCluster) {
	for _, c := range slices.Backward(clusters) {
		if c.State == state && count > 0 {
			count--
		} else {
			kept = append(kept, c)
		}
	}
	slices.Reverse(kept)
	return kept
}
