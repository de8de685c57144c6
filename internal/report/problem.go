package report

import (
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// Problem is why a command did not succeed: the cause, the evidence, what was touched, and the ways forward.
type Problem struct {
	ExitCode int        `json:"exitCode"`
	Cause    plan.Cause `json:"cause"`
	// Kind tells the errors of exit code 5 apart.
	Kind    string `json:"kind,omitempty"`
	Message string `json:"message"`
	// Details are further lines of the message, such as each fault in a tree.
	Details  []string `json:"details,omitempty"`
	Commands []string `json:"commands,omitempty"`

	Label    string       `json:"-"` // such as "Refused"
	Evidence []plan.Fact  `json:"evidence,omitempty"`
	Touched  string       `json:"touched,omitempty"`
	Offers   []plan.Offer `json:"-"`
	// Places are the faults that lie in the user's files.
	Places []*steps.Problem `json:"-"`
}

// Print implements [View].
func (v *Problem) Print(p Printer) {
	end := "."
	if len(v.Details) > 0 {
		end = ":"
	}
	if strings.HasSuffix(v.Message, "?") || strings.HasSuffix(v.Message, ":") || strings.HasSuffix(v.Message, ".") {
		end = ""
	}
	fmt.Fprintf(p.Out, "%s %s%s\n", p.paint(v.Label+":"), Plain(v.Message), end)
	for _, detail := range v.Details {
		p.Linef("  %s", detail)
	}
	p.facts(v.Evidence)
	lead := ""
	if v.Touched != "" {
		lead = v.Touched + " "
	}
	p.offers(lead, v.Offers)
}

func (p Printer) facts(facts []plan.Fact) {
	var rows [][]string
	for _, f := range facts {
		if !f.At.IsZero() {
			f.Text += ", " + p.ago(f.At)
		}
		rows = append(rows, []string{f.Label, f.Text})
	}
	p.table("  ", 3, rows)
}

// HoldProblem describes a hold.
func HoldProblem(h *plan.Hold) Problem {
	v := Problem{
		Label:    "Held",
		Cause:    plan.Held,
		Message:  h.Title() + " waits for other components",
		Evidence: blockerFacts(h.Blockers),
	}
	switch {
	case h.Approval != nil:
		v.Cause = plan.HeldForApproval
		v.Message = fmt.Sprintf("the upgrade to %s waits for an approval", h.To)
		v.Evidence = []plan.Fact{{Label: "before", Text: string(h.Approval.Step)}, {Label: "check", Text: h.Approval.Text}}
	case !h.Until.IsZero():
		v.Cause = plan.HeldForWindow
		v.Message = fmt.Sprintf("the upgrade to %s waits for its window", h.To)
		v.Evidence = []plan.Fact{{Label: "opens", Text: fmt.Sprintf("%s, in %s", h.Opening(), duration(h.Left))}}
	case h.Cycle != nil:
		names := make([]string, len(h.Cycle))
		for i, name := range h.Cycle {
			names[i] = string(name)
		}
		v.Cause = "cycle"
		v.Message = "the requirements form a cycle, which no wait can end: " + strings.Join(names, " -> ")
	}
	return v
}

func blockerFacts(blockers []plan.Blocker) []plan.Fact {
	var facts []plan.Fact
	for _, b := range blockers {
		facts = append(facts, plan.Fact{Label: string(b.Component), Text: b.Has + "; it " + b.Needs})
	}
	return facts
}

// Outcome is the result of a command that runs steps or changes the record.
type Outcome struct {
	*Status
	Message string     `json:"message,omitempty"`
	Ran     []steps.ID `json:"ran"`
	Error   *Problem   `json:"error,omitempty"`
	// Warnings are those that the command has logged.
	Warnings []string `json:"warnings,omitempty"`
	// Changes and Renewals are what sync did, and what it will replace by age.
	Changes  []string  `json:"changes,omitempty"`
	Renewals []Renewal `json:"renewals,omitempty"`
	// Findings are what verify has found untrue. They are nil for any other command.
	Findings []steps.Difference `json:"findings,omitzero"`
}

// Print implements [View]. A failure is printed apart, on the error stream.
func (o *Outcome) Print(p Printer) {
	if o.Error != nil {
		return
	}
	p.Linef("%s", o.Message)
	for _, change := range o.Changes {
		p.Linef("  %s", change)
	}
	p.renewals(o.Renewals)
	if o.Status != nil && o.Next != nil {
		p.Linef("Next: %s", *o.Next)
	}
}
