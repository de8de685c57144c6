package report

import (
	"cmp"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Row is one line of an [Overview]: a status, or why there is none.
type Row struct {
	Context   string `json:"context,omitempty"`
	Namespace string `json:"-"`
	*Status
	Name  steps.Component `json:"name"`
	Error string          `json:"error,omitempty"`
	// Unreachable tells a cluster that gave no answer from a record that cannot be read.
	Unreachable bool `json:"unreachable,omitempty"`
	// Problem is why it fails a check.
	Problem string `json:"problem,omitempty"`
}

// since is when the component came to stand as it does.
func (r Row) since() time.Time {
	if r.Target == nil {
		return r.AppliedAt
	}
	return cmp.Or(r.StoppedAt, r.OpenedAt)
}

func (r Row) detail() string {
	switch {
	case r.Rollback != nil:
		return "rollback " + r.state()
	case r.RolledBack != nil:
		return "rolled back from " + r.RolledBack.From.String()
	}
	return r.state()
}

// Overview is many components or clusters in one table.
type Overview []Row

// label names a row by what tells it from the others.
func (o Overview) label(r Row) string {
	for _, other := range o {
		if r.Context == "" || other.Name != r.Name {
			return strings.TrimPrefix(r.Context+"/"+string(r.Name), "/")
		}
	}
	return r.Context
}

// Names lists the chosen rows.
func (o Overview) Names(chosen func(Row) bool) string {
	var names []string
	for _, r := range o {
		if chosen(r) {
			names = append(names, o.label(r))
		}
	}
	return strings.Join(names, ", ")
}

// Each lists what a function says of the rows of which it says anything, after their names.
func (o Overview) Each(say func(*Status) string) string {
	var parts []string
	for _, r := range o {
		if r.Status != nil && say(r.Status) != "" {
			parts = append(parts, o.label(r)+": "+say(r.Status))
		}
	}
	return strings.Join(parts, "; ")
}

// Print implements [View].
func (o Overview) Print(p Printer) {
	rows := [][]string{{"CONTEXT", "NAME", "PHASE", "APPLIED", "TARGET", "AGE", "DETAIL"}}
	for _, r := range o {
		row := []string{r.Context, string(r.Name), "unreadable", "-", "-", "-", r.Error}
		if r.Unreachable {
			row[2] = "unreachable"
		}
		if r.Status != nil {
			row[2] = string(r.Phase)
			row[6] = strings.Trim(r.detail()+"; "+r.Problem, "; ")
			for i, v := range []*version.Version{r.Applied, r.Target} {
				if v != nil {
					row[3+i] = v.String()
				}
			}
			if !r.since().IsZero() {
				row[5] = strings.TrimSuffix(p.ago(r.since()), " ago")
			}
		}
		rows = append(rows, row)
	}
	if o[0].Context == "" {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	p.table("", 2, rows)
}

// NoRecords is an overview that is empty.
type NoRecords struct {
	Place     string
	Elsewhere []plan.Fact
}

// MarshalJSON implements [json.Marshaler].
func (*NoRecords) MarshalJSON() ([]byte, error) { return []byte("[]"), nil }

// Print implements [View].
func (v *NoRecords) Print(p Printer) {
	p.Linef("No records were found in %s.", v.Place)
	for _, fact := range v.Elsewhere {
		p.Linef("Note: %s %s.", fact.Label, fact.Text)
	}
}

// FleetCheck is the check of many records.
type FleetCheck struct {
	Records Overview `json:"records"`
	Error   *Problem `json:"error,omitempty"`
}

// Print implements [View].
func (v *FleetCheck) Print(p Printer) {
	v.Records.Print(p)
	if v.Error == nil {
		p.Linef("The check passed for %s.", Count(len(v.Records), "record"))
	}
}
