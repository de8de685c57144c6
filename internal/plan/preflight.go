package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/prose"
)

const maxFindings = 50

// Preflight judges what was found in a plan's steps: what must fail, and what an earlier step might fix.
// What it does not refuse joins the plan's warnings.
func (p *Plan) Preflight(fatal, doubtful []string, strict bool) error {
	refusal := &Refusal{
		Cause:    FailedPreflight,
		Headline: fmt.Sprintf("steps of %s would fail", p.Request.To),
		Offers:   []Offer{Advise(`Fix them. If an earlier step fixes it, give the step "# step: no-preflight"`)},
	}
	if strict {
		fatal = slices.Concat(fatal, doubtful)
		doubtful = nil
	}
	p.Warnings = append(p.Warnings, prose.FirstFew(doubtful, maxFindings)...)
	if len(fatal) == 0 {
		return nil
	}
	refusal.Evidence = firstFacts("found", fatal, maxFindings)
	return refusal
}
