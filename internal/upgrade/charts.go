package upgrade

import (
	"context"
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// This file notes the content of remote charts in their steps' checkpoints.

// noteCheckedCharts follows preflight, which has fetched them if there is a cluster.
func (e *Engine) noteCheckedCharts(ctx context.Context, p *plan.Plan) error {
	if e.Cluster == nil {
		return nil
	}
	for _, step := range p.Steps(plan.Run, plan.Later) {
		if step.Options.NoPreflight {
			continue
		}
		if err := e.noteChart(ctx, p, p.Upgrade, step); err != nil {
			return err
		}
	}
	return nil
}

// noteChartsFrom comes before an approval is judged or asked for. It covers the steps that preflight leaves out too.
func (r *run) noteChartsFrom(id steps.ID) error {
	defer r.warn(r.plan)
	for _, step := range r.plan.Steps(plan.Run, plan.Later) {
		if step.ID.Compare(id) < 0 {
			continue
		}
		if err := r.noteChart(r.work, r.plan, r.upgrade, step); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) noteChart(ctx context.Context, p *plan.Plan, u *checkpoint.Upgrade, step steps.Step) error {
	recorded := u.Step(step.ID)
	if step.Kind != steps.Helm || recorded == nil {
		return nil
	}
	a := e.attemptFor(p, step)
	a.Upgrade = u
	digest, err := e.Drivers.FetchChart(ctx, a)
	if err != nil && recorded.Chart != "" {
		return &steps.Problem{Path: step.Path, Text: err.Error()}
	}
	// A chart that has never been fetched may need an earlier step, such as a login. Its own step reports the error, if that stays.
	if recorded.NoteChart(digest) {
		p.Warnings = append(p.Warnings, fmt.Sprintf("the chart of %s has been published again since this upgrade fetched it, with other content", step.ID))
	}
	return nil
}
