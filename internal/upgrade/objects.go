package upgrade

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/scripttext"
)

// This file checks the cluster against what the record says of it.

// inspect compares done steps with the cluster. template has all that their attempts share.
func (e *Engine) inspect(ctx context.Context, template driver.Attempt, list []steps.Step, ready *time.Duration) ([]steps.Difference, error) {
	template.ReadScript = e.scriptReader(ctx, template.Release)
	attempts := make([]driver.Attempt, len(list))
	for i, step := range list {
		attempts[i] = template
		attempts[i].Step = step
	}
	return e.Drivers.Inspect(ctx, attempts, ready)
}

func (e *Engine) scriptReader(ctx context.Context, release *steps.Release) func(steps.Step) scripttext.Text {
	texts := map[steps.ID]scripttext.Text{}
	return func(step steps.Step) scripttext.Text {
		if _, read := texts[step.ID]; !read {
			texts[step.ID] = e.namesIn(release).Read(ctx, step).Text
		}
		return texts[step.ID]
	}
}

// checkBeforeResuming refuses to build on done steps whose objects someone has changed. Prepare may write those steps, so it waits for that.
func (e *Engine) checkBeforeResuming(ctx context.Context, record *checkpoint.Record, p *plan.Plan) error {
	if plan.Has[plan.EndPrepare](p) || !plan.Has[plan.PassGate](p) {
		return nil
	}
	return e.checkObjects(ctx, record, p, p.Upgrade)
}

// checkObjects compares the steps that a plan takes as done.
func (e *Engine) checkObjects(ctx context.Context, record *checkpoint.Record, p *plan.Plan, u *checkpoint.Upgrade) error {
	found, err := e.inspect(ctx, driver.Attempt{Upgrade: u, Release: p.Release}, p.Kept(), nil)
	if err != nil {
		return err
	}
	return p.CheckObjects(record, e.withoutUnreadable(found))
}

// withoutUnreadable warns of what the runner may not read. An upgrade needs no right to read what it applies.
func (e *Engine) withoutUnreadable(found []steps.Difference) []steps.Difference {
	return slices.DeleteFunc(found, func(d steps.Difference) bool {
		if d.Cause == steps.Unreadable {
			e.warnOnce(fmt.Sprintf("%s %s", d.Step, d.Problem))
		}
		return d.Cause == steps.Unreadable
	})
}

// checkInstallation refuses to install a component that is installed already, with its record in another namespace.
func (e *Engine) checkInstallation(ctx context.Context, record *checkpoint.Record, p *plan.Plan) error {
	records, inCluster := e.Store.(*store.ConfigMapStore)
	isFirst := record.Phase() == checkpoint.Unknown && record.Last == nil
	if !inCluster || !isFirst || e.checkedInstall || p.Request.Adopt || !p.Release.AppliesObjects() {
		return nil
	}
	// A runner that may not look for other records goes by the objects alone.
	namesakes, unseen := records.Namesakes(ctx)
	if unseen == nil && len(namesakes) == 0 {
		e.checkedInstall = true
		return nil
	}
	var attempts []driver.Attempt
	for _, step := range p.Steps(plan.Run, plan.Later) {
		attempts = append(attempts, e.attemptFor(p, step))
	}
	found, err := e.Drivers.FindElsewhere(ctx, attempts, namesakes)
	switch {
	case found != nil:
		return plan.InstalledElsewhere(record, p.Request, found.Object, found.Namespace)
	case err != nil && unseen == nil:
		e.warnOnce(fmt.Sprintf("%s has a record in another namespace too, and whether that has the same objects could not be told: %v", record.Name, err))
	}
	e.checkedInstall = true
	return context.Cause(ctx)
}
