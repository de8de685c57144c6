package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Row is one line of an [Overview]: a status, or why there is none.
type Row struct {
	Context   string `json:"context,omitempty"`
	Namespace string `json:"namespace"`
	// Foreign is set for another namespace than the flags and settings lead to.
	Foreign bool `json:"-"`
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

// labels name the rows, each by what tells it from the others.
func (o Overview) labels() []string {
	// These two are by context.
	lastNamespace := map[string]string{}
	spansNamespaces := map[string]bool{}
	for _, r := range o {
		if last, seen := lastNamespace[r.Context]; seen && last != r.Namespace {
			spansNamespaces[r.Context] = true
		}
		lastNamespace[r.Context] = r.Namespace
	}
	namesDiffer := slices.ContainsFunc(o, func(r Row) bool { return r.Name != o[0].Name })
	labels := make([]string, len(o))
	for i, r := range o {
		switch {
		case spansNamespaces[r.Context]:
			labels[i] = strings.TrimPrefix(r.Context+"/"+r.Namespace+"/"+string(r.Name), "/")
		case namesDiffer || r.Context == "":
			labels[i] = strings.TrimPrefix(r.Context+"/"+string(r.Name), "/")
		default:
			labels[i] = r.Context
		}
	}
	return labels
}

// Names lists the chosen rows.
func (o Overview) Names(chosen func(Row) bool) string {
	var names []string
	for i, label := range o.labels() {
		if chosen(o[i]) {
			names = append(names, label)
		}
	}
	return strings.Join(names, ", ")
}

// Each lists what a function says of the rows of which it says anything, after their names.
func (o Overview) Each(say func(*Status) string) string {
	var parts []string
	for i, label := range o.labels() {
		if o[i].Status == nil {
			continue
		}
		if text := say(o[i].Status); text != "" {
			parts = append(parts, label+": "+text)
		}
	}
	return strings.Join(parts, "; ")
}

// Print implements [View].
func (o Overview) Print(p Printer) {
	rows := [][]string{{"CONTEXT", "NAMESPACE", "NAME", "PHASE", "APPLIED", "TARGET", "AGE", "DETAIL"}}
	spansNamespaces := slices.ContainsFunc(o, func(r Row) bool { return r.Foreign })
	for _, r := range o {
		namespace := ""
		if spansNamespaces {
			namespace = r.Namespace
		}
		rows = append(rows, append([]string{r.Context, namespace, string(r.Name)}, r.cells(p)...))
	}
	p.table("", 2, withoutEmpty(rows, "CONTEXT", "NAMESPACE"))
}

// cells are those from the phase on.
func (r Row) cells(p Printer) []string {
	switch {
	case r.Unreachable:
		return []string{"unreachable", "-", "-", "-", r.Error}
	case r.Status == nil:
		return []string{"unreadable", "-", "-", "-", r.Error}
	}
	age := "-"
	if !r.since().IsZero() {
		age = strings.TrimSuffix(p.ago(r.since()), " ago")
	}
	return []string{string(r.Phase), versionCell(r.Applied, r.AppliedRevision), versionCell(r.Target, r.TargetRevision), age, strings.Trim(r.detail()+"; "+r.Problem, "; ")}
}

// versionCell has the revision too, as two clusters with one version may run different commits.
func versionCell(v *version.Version, revision string) string {
	switch {
	case v == nil:
		return "-"
	case revision == "":
		return v.String()
	}
	return fmt.Sprintf("%s (%.12s)", v, revision)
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
