package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/plan"
)

// Markdown writes a summary for a CI system's page. Either argument may be nil.
func (p Printer) Markdown(status *Status, problem *Problem) {
	var offers []plan.Offer
	if status != nil {
		fmt.Fprintf(p.Out, "### %s\n\n", markdownText(status.Headline()))
		offers = status.offers
	}
	if problem != nil {
		fmt.Fprintf(p.Out, "**%s:** %s\n\n", problem.Label, markdownText(problem.Message))
		const maxDetails = 50
		lines := slices.Clone(problem.Details[:min(len(problem.Details), maxDetails)])
		for _, fact := range problem.Evidence {
			lines = append(lines, fact.Label+": "+fact.Text)
		}
		for _, line := range lines {
			fmt.Fprintf(p.Out, "- %s\n", markdownText(line))
		}
		fmt.Fprintln(p.Out)
		offers = problem.Offers
	}
	if status != nil && len(status.Steps) > 0 {
		p.markdownTable(p.stepRows(status.Steps))
	}
	for _, offer := range offers {
		fmt.Fprintf(p.Out, "%s:\n\n", markdownText(offer.Advice))
		for _, c := range offer.Commands {
			// An indented block has no closing fence for its text to imitate.
			p.Linef("    %s", p.Shell.Line(c))
		}
		fmt.Fprintln(p.Out)
	}
}

// MarkdownScreen writes a screen as it is, for a CI system's page.
func (p Printer) MarkdownScreen(title string, v View) {
	var screen strings.Builder
	v.Print(Printer{Out: &screen, Now: p.Now, Shell: p.Shell})
	fmt.Fprintf(p.Out, "### %s\n\n", title)
	for line := range strings.Lines(screen.String()) {
		fmt.Fprint(p.Out, "    "+line)
	}
	fmt.Fprintln(p.Out)
}

func (p Printer) markdownTable(rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(p.Out, "| %s ", markdownText(cell))
		}
		fmt.Fprintln(p.Out, "|")
		if i == 0 {
			fmt.Fprintln(p.Out, strings.Repeat("|---", len(row))+"|")
		}
	}
	fmt.Fprintln(p.Out)
}

// markdownText keeps text from being read as Markdown or HTML.
func markdownText(text string) string {
	var b strings.Builder
	for _, r := range Plain(text) {
		switch {
		case r == '<':
			b.WriteString("&lt;")
		case strings.ContainsRune("\\`*_[]>|~#!&$", r):
			b.WriteString("\\" + string(r))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
