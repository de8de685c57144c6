package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/support"
)

// findings shows what a report has beside the record.
func (p Printer) findings(f *support.Facts) {
	p.Linef("Report: made %s by step %s, on Kubernetes %s", f.Made.Format(time.RFC3339), f.Step, cmp.Or(f.Kubernetes, "of an unknown version"))
	for i, r := range f.Helm {
		// The last of each release, and any that did not end well.
		isLast := i+1 == len(f.Helm) || f.Helm[i+1].Revision <= r.Revision
		if isLast || r.Status != "superseded" {
			p.Linef("Helm release %s/%s, revision %d: %s, %s", r.Namespace, r.Release, r.Revision, r.Status, r.Chart)
		}
	}
	for _, o := range f.Unready {
		p.Linef("%s %s: %s", o.Kind, strings.TrimPrefix(o.Namespace+"/"+o.Name, "/"), o.State)
		p.facts(slices.Concat(signFacts("condition", o.Conditions), signFacts("container", o.Containers), signFacts("event", o.Events)))
	}
	for _, gap := range f.Gaps {
		p.Linef("The report lacks %s.", gap)
	}
}

func signFacts(label string, signs []support.Sign) (facts []plan.Fact) {
	for _, s := range signs {
		facts = append(facts, plan.Fact{Label: label, Text: joinNonEmpty(": ", s.What, s.Reason, s.Message)})
	}
	return facts
}
