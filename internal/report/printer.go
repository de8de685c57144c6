// Package report turns records, plans and refusals into text and JSON for people.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mattn/go-runewidth"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// Printer writes screens to one stream.
type Printer struct {
	Out   io.Writer
	Color bool
	Now   time.Time
	Shell Shell
}

// Linef writes one line. Control characters in it are shown, not obeyed.
func (p Printer) Linef(format string, args ...any) {
	fmt.Fprintln(p.Out, Plain(fmt.Sprintf(format, args...)))
}

// Plain makes text safe for one line of a terminal or a log.
func Plain(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(fmt.Sprintf("%q", r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// JSON writes a view.
func (p Printer) JSON(view View) {
	encoder := json.NewEncoder(p.Out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(view) // Views always encode, and a closed stream has no one to tell.
}

// View is a screen. The same value is its JSON.
type View interface{ Print(p Printer) }

// paint colours the words for states. The word is always there too.
func (p Printer) paint(word string) string {
	var code string
	switch strings.ToLower(strings.TrimSuffix(word, ":")) {
	case "done", "current", "applied", "safe":
		code = "32"
	case "failed", "refused", "error", "partial", "unreachable", "unreadable", "unsafe", "rolled-back":
		code = "31"
	case "interrupted", "running", "held", "run", "locked":
		code = "33"
	}
	if !p.Color || code == "" {
		return word
	}
	return "\x1b[" + code + "m" + word + "\x1b[0m"
}

// table aligns rows. It is not a tabwriter, which would count colour codes as width.
func (p Printer) table(indent string, gap int, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(Plain(cell)))
		}
	}
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			cell = Plain(cell)
			padding := strings.Repeat(" ", widths[i]-columns(cell)+gap)
			if i > 0 {
				cell = p.paint(cell)
			}
			line += cell + padding
		}
		fmt.Fprintln(p.Out, strings.TrimRight(line, " "))
	}
}

// withoutEmpty leaves out those of some columns that have nothing below their headings.
func withoutEmpty(rows [][]string, headings ...string) [][]string {
	for _, heading := range headings {
		i := slices.Index(rows[0], heading)
		if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[i] != "" }) {
			continue
		}
		for n := range rows {
			rows[n] = slices.Delete(rows[n], i, i+1)
		}
	}
	return rows
}

// columns is the width of text in a terminal. It does not go by the locale, so that a screen is the same in every log.
func columns(text string) int { return new(runewidth.Condition).StringWidth(text) }

func (p Printer) offers(lead string, offers []plan.Offer) {
	for _, offer := range offers {
		if len(offer.Commands) == 0 {
			p.Linef("%s%s.", lead, offer.Advice)
		} else {
			p.Linef("%s%s:", lead, offer.Advice)
		}
		for _, c := range offer.Commands {
			p.Linef("  %s", p.Shell.Line(c))
		}
		lead = ""
	}
	if lead != "" {
		p.Linef("%s", strings.TrimSpace(lead))
	}
}

func (p Printer) ago(t time.Time) string {
	d := p.Now.Sub(t)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds ago", max(0, d/time.Second))
	case d < time.Hour:
		return fmt.Sprintf("%dm ago", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh ago", d/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", d/(24*time.Hour))
	}
}

func duration(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func joinNonEmpty(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// Count is a number with its noun, such as "1 step" or "3 steps".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins steps' ids for a sentence.
func List(ids []steps.ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = string(id)
	}
	return strings.Join(names, " and ")
}
