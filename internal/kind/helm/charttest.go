package helm

import (
	"context"
	"errors"
	"fmt"

	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
)

// Tester is the driver of a chart's tests. It runs those of the stored revision, as helm test does.
type Tester struct{ charts *Driver }

// Tester makes that driver.
func (d *Driver) Tester() Tester { return Tester{d} }

// Check implements [driver.Driver]. The Helm step is checked itself.
func (Tester) Check(*steps.Release, []steps.Step) error { return nil }

// Preflight implements [driver.Driver]. The revision does not exist yet.
func (Tester) Preflight(context.Context, []driver.Attempt) ([]steps.Finding, error) { return nil, nil }

// Preview implements [driver.Driver].
func (Tester) Preview(context.Context, driver.Attempt) ([]change.Change, error) { return nil, nil }

// Run runs every test afresh, in the order of their weights, and stops at the first that fails.
func (t Tester) Run(ctx context.Context, step driver.Attempt) driver.Result {
	step.Step = step.Release.Tested(step.Step)
	a, err := t.charts.begin(step)
	if err != nil {
		return driver.Result{Failure: err, NotLaunched: true}
	}
	if err := a.test(a.About(ctx, a.name(), false)); err != nil {
		return driver.Result{Failure: fmt.Errorf("%s: %w", a.name(), err)}
	}
	return driver.Result{}
}

func (a *attempt) test(ctx context.Context) error {
	if err := a.readHistory(ctx); err != nil {
		return err
	}
	if a.state(a.runner) != deployed {
		return errors.New("it has no deployed revision to test")
	}
	if len(a.hookObjects(a.last(), release.HookTest)) == 0 {
		a.Warnf(`%s has "test: true", but its chart has no tests`, a.step.Step.ID)
	}
	forgetRuns(a.last(), release.HookTest)
	return a.runHooks(ctx, a.last(), release.HookTest)
}
