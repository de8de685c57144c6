package upgrade

import (
	"context"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// checkedStep is a step in one form, which has passed preflight.
type checkedStep struct {
	id     steps.ID
	digest steps.Digest
	// beforePrepare is set for a step that was checked while prepare might still fetch, mend or write what it lacks.
	beforePrepare bool
}

func checkedAs(a driver.Attempt) checkedStep {
	return checkedStep{a.Step.ID, a.Step.Digest, a.FollowsPrepare && (a.Step.Kind == steps.Helm || len(a.Step.OutputKeys()) > 0)}
}

// preflight checks the steps that a plan has yet to run, each once for a command. What it only warns of joins the plan's warnings.
func (e *Engine) preflight(ctx context.Context, p *plan.Plan) error {
	if p.Upgrade == nil {
		return nil
	}
	var list []driver.Attempt
	followsPrepare := false
	followsChange := false
	followsScript := false
	for _, step := range p.Steps(plan.Run, plan.Later) {
		a := e.attemptFor(p, step)
		a.FollowsPrepare = followsPrepare
		a.FollowsChange = followsChange
		a.FollowsScript = followsScript
		followsScript = followsScript || step.Kind == steps.Script
		if !e.checked[checkedAs(a)] {
			list = append(list, a)
		}
		followsPrepare = followsPrepare || step.ID.Stage() == steps.Prepare
		followsChange = followsChange || step.ID.Stage() != steps.Prepare
	}
	findings, err := e.Drivers.Preflight(ctx, list)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		findings = append(findings, steps.Finding{Problem: &steps.Problem{
			Path: p.Release.Dir,
			Text: fmt.Sprintf("could not be checked in full: %v", err),
		}})
	}
	fatal, doubtful := sortFindings(findings)
	if err := p.Preflight(fatal, doubtful, e.Settings.Strict); err != nil {
		return err
	}
	for _, a := range list {
		// Once prepare has had its chance, the same finding may be final.
		e.checked[checkedAs(a)] = !a.FollowsPrepare || !slices.ContainsFunc(findings, func(f steps.Finding) bool { return f.Path == a.Step.Path })
	}
	if p.Upgrade.RollsBack() {
		return nil // Nothing is approved, and a stored revision needs no chart.
	}
	return e.noteCheckedCharts(ctx, p)
}

func sortFindings(findings []steps.Finding) (fatal, doubtful []string) {
	for _, f := range findings {
		if f.Fatal {
			fatal = append(fatal, f.Error())
		} else {
			doubtful = append(doubtful, f.Error())
		}
	}
	return fatal, doubtful
}

func (e *Engine) attemptFor(p *plan.Plan, step steps.Step) driver.Attempt {
	a := driver.Attempt{Upgrade: p.Upgrade, Release: p.Release, Step: step, ForceConflicts: p.Request.ForceConflicts, Adopt: p.Request.Adopt}
	if p.Upgrade != nil && !p.Upgrade.From.Version.IsZero() {
		a.ReadApplied = func() *steps.Release { return e.folderOf(p.Upgrade.From.Version) }
	}
	return a
}

// folderOf reads the release of a version that is not to run, however faulty it is. It is nil if the tree has none.
func (e *Engine) folderOf(v version.Version) *steps.Release {
	folder, _ := e.Tree.Read(v.Release())
	return folder
}

// Validate checks all of a release that can be checked without a cluster or a record. It leaves out the scripts
// whose paths are in checked, and adds the others.
func (e *Engine) Validate(ctx context.Context, release *steps.Release, checked map[string]bool) (warnings []string, err error) {
	if err := e.CheckRelease(release); err != nil {
		return nil, err
	}
	warnings = slices.Concat(release.Warnings(), e.Drivers.Lint(release))
	var list []driver.Attempt
	for _, step := range release.Readable() {
		if err := step.CheckInputs(); err != nil {
			warnings = append(warnings, fmt.Sprintf("%v, and prepare has to write it", err))
		}
		if step.Kind != steps.Script || !checked[step.Path] {
			checked[step.Path] = true
			list = append(list, driver.Attempt{
				Release:        release,
				Step:           step,
				FollowsPrepare: release.Steps[0].ID.Stage() == steps.Prepare && step.ID != release.Steps[0].ID,
			})
		}
	}
	downs := release.Downs()
	for _, down := range downs.Readable() {
		list = append(list, driver.Attempt{Release: downs, Step: down})
	}
	var problems steps.Problems
	findings, err := e.Drivers.Preflight(ctx, list)
	problems.Add(err)
	for _, f := range findings {
		if f.Fatal || e.Settings.Strict {
			problems.Add(f.Problem)
		} else {
			warnings = append(warnings, f.Error())
		}
	}
	return warnings, problems.Err()
}
