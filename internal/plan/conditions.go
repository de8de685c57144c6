package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file says whether the rules and a step's own options have it run in an upgrade.

// condition says whether a step applies to this upgrade, and why.
func (p *planner) condition(step steps.Step, seen bool) (applies bool, why string) {
	from := p.Upgrade.From.Version
	o := step.Options
	switch e := p.Upgrade.Effect(step.ID); {
	case o.Undoes != "" || (e != nil && e.Undo == step.ID):
		return p.undoCondition(step)
	case p.back != nil:
		return p.back.condition(step)
	case from.IsZero() && isMigration(step.ID):
		return false, "an installation runs no migrations"
	case seen && !p.keptBy(step.ID).IsZero():
		return false, fmt.Sprintf("kept when %s was rolled back", p.keptBy(step.ID))
	case seen:
		return false, fmt.Sprintf("already seen in %s", from)
	case o.If != nil && !p.allows(step) && !p.isOff(o.IfRan):
		return false, fmt.Sprintf("only if %s, which is false", o.If)
	case p.isOff(o.IfRan):
		return false, fmt.Sprintf("only if %s ran, and that is turned off", o.IfRan)
	case o.From.IsZero() && o.If != nil:
		why = fmt.Sprintf("%s is true", o.If)
	case o.From.IsZero():
	case from.IsZero():
		return false, fmt.Sprintf("only from %s, and this is an installation", o.From)
	case !o.From.Contains(from):
		return false, fmt.Sprintf("only from %s, and this leaves %s", o.From, from)
	default:
		why = fmt.Sprintf("%s is in %s", from, o.From)
	}
	switch {
	case o.IfRan == "" && why == "" && step.UndoneBy != "":
		return true, "in effect until " + string(step.UndoneBy)
	case o.IfRan == "":
		return true, why
	case p.Upgrade.Step(o.IfRan).State == checkpoint.Skipped && p.keptBy(o.IfRan).IsZero():
		return false, fmt.Sprintf("only if %s ran, and that is skipped", o.IfRan)
	}
	return true, fmt.Sprintf("follows %s", o.IfRan)
}

// keptBy is the version whose rollback has left one of the upgrade's migrations in place. It is zero if none has.
func (p *planner) keptBy(id steps.ID) version.Version {
	kept := p.Record.Applied.KeptOf(p.Upgrade.To.Version.Release())
	if kept.Has(p.Upgrade.Step(id).OriginalID()) {
		return kept.By
	}
	return version.Version{}
}

// checkConditions reports each option "if" that cannot be evaluated for this upgrade. It refuses to let one drop a migration that has stopped halfway.
func (p *planner) checkConditions() error {
	var problems steps.Problems
	var halfway []steps.ID
	for _, step := range p.Release.Steps {
		allowed, err := p.Release.Allows(step, p.Upgrade.From.Version, p.Upgrade.To.Version)
		problems.Add(err)
		s := p.Upgrade.Step(step.ID)
		stopped := s != nil && (s.State.Stopped() || s.State == checkpoint.Running) && !s.NeedsResolve()
		if !allowed && stopped && isMigration(step.ID) && !step.InPair() && !slices.Contains(p.Request.Skip, step.ID) {
			halfway = append(halfway, step.ID)
		}
	}
	if problems.Err() != nil || halfway == nil {
		return problems.Err()
	}
	return &Refusal{
		Cause:    Drift,
		Headline: `a migration has stopped halfway, and its option "if" is false now`,
		Evidence: factsOf("turned off", halfway),
		Offers: []Offer{
			Advise("Give it the values that it had, so that it can finish"),
			Advise("Only if what it has left does no harm", p.skipping("turned off halfway", halfway...)),
		},
	}
}

func (p *planner) allows(step steps.Step) bool {
	allowed, _ := p.Release.Allows(step, p.Upgrade.From.Version, p.Upgrade.To.Version) // It has been checked.
	return allowed
}

func (p *planner) isOff(id steps.ID) bool {
	step, _ := p.Release.Step(id)
	return step.Kind == steps.Off
}

// onlyTurned reports a migration that has been turned on or off since the record saw it, and has not been edited.
func onlyTurned(earlier checkpoint.AppliedStep, step steps.Step) bool {
	return earlier.Content() == step.Content() && (earlier.Kind == steps.Off || step.Kind == steps.Off)
}
