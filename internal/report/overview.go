package report

import (
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Row is one line of an [Overview]: a status, or why there is none.
type Row struct {
	Context string `json:"context,omitempty"`
	*Status
	Name  steps.Component `json:"name"`
	Error string          `json:"error,omitempty"`
	// Unreachable tells a cluster that gave no answer from a record that cannot be read.
	Unreachable bool `json:"unreachable,omitempty"`
}

// Overview is many components or clusters in one table.
type Overview []Row

// Print implements [View].
func (o Overview) Print(p Printer) {
	if len(o) == 0 {
		p.Linef("No records were found.")
		return
	}
	rows := [][]string{{"CONTEXT", "NAME", "PHASE", "APPLIED", "TARGET", "DETAIL"}}
	for _, r := range o {
		row := []string{r.Context, string(r.Name), "unreadable", "-", "-", r.Error}
		if r.Unreachable {
			row[2] = "unreachable"
		}
		if r.Status != nil {
			row[2], row[5] = string(r.Phase), r.state()
			for i, v := range []*version.Version{r.Applied, r.Target} {
				if v != nil {
					row[3+i] = v.String()
				}
			}
		}
		rows = append(rows, row)
	}
	for i := 0; o[0].Context == "" && i < len(rows); i++ {
		rows[i] = rows[i][1:]
	}
	p.table("", 2, rows)
}
