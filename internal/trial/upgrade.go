package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/version"
)

// This file tests the upgrade from one version: its clean runs, and the verdicts on its steps.

// upgradeTest is the test of the upgrade from one version, or of the rollback to it.
type upgradeTest struct {
	*tester
	from    version.Version
	request plan.Request
	mode    mode
	// release has the steps that it may run, and only is the one to try, if not all.
	release *steps.Release
	only    steps.ID
	// origin is where every run of the upgrade starts.
	origin   savepoint
	baseline *compare.Baseline
	// took is the time of the slowest clean run, and writesFiles whether the first has changed the checkout.
	took        time.Duration
	writesFiles bool
	// begun and total count the trials.
	begun, total int
	// changedFiles has the steps that were seen to change the checkout.
	changedFiles map[steps.ID]bool
	// afterStep, if set, follows each step of a clean run.
	afterStep func(*stepRun) error
	// wrong has, by their migrations, what down steps have left otherwise than it was.
	wrong map[steps.ID][]compare.Difference
}

func (t *tester) upgradeFrom(from version.Version) *upgradeTest {
	request := plan.Request{Verb: plan.Upgrade, To: t.To, Install: from.IsZero()}
	return &upgradeTest{
		tester:       t,
		from:         from,
		request:      request,
		release:      t.Release,
		only:         t.Only,
		changedFiles: map[steps.ID]bool{},
		wrong:        map[steps.ID][]compare.Difference{},
	}
}

func (t *tester) testFrom(ctx context.Context, from version.Version) error {
	u := t.upgradeFrom(from)
	installed, err := u.prepareOrigin(ctx)
	if err != nil {
		return err
	}
	clean, end, err := u.runCleanly(ctx, "the clean run")
	if err == nil {
		err = u.runCleanlyAgain(ctx)
	}
	if err == nil {
		err = u.tryAll(ctx, clean)
	}
	if err != nil {
		return err
	}
	t.noteVarying(u.baseline)
	if from.IsZero() || t.Only != "" || t.Tree.Folder(from.Release()) == nil {
		return nil
	}
	return t.compareWithInstallation(ctx, from, t.objectsAt(end).Without(t.objectsAt(installed), t.objectsAt(u.origin)))
}

func (t *tester) noteVarying(baseline *compare.Baseline) {
	t.result.Varying = slices.Compact(slices.Sorted(slices.Values(append(t.result.Varying, baseline.Varying()...))))
}

// prepareOrigin also returns the savepoint before the setup.
func (u *upgradeTest) prepareOrigin(ctx context.Context) (installed savepoint, err error) {
	if err = u.restore(ctx, u.empty); err == nil {
		err = u.install(ctx, u.from)
	}
	if err == nil {
		installed, err = u.now(ctx, nil)
	}
	if err == nil {
		err = u.provide(ctx, "test.setup", u.Settings.Test.Setup, u.from)
	}
	if err == nil {
		u.origin, err = u.now(ctx, nil)
	}
	return installed, err
}

func (u *upgradeTest) title() string {
	if u.request.Verb == plan.Rollback {
		return fmt.Sprintf("the rollback from %s to %s", u.To, u.from)
	}
	if u.from.IsZero() {
		return "the installation of " + u.To.String()
	}
	return fmt.Sprintf("the upgrade from %s to %s", u.from, u.To)
}

// runCleanly runs the whole upgrade, and adds its end to the baseline.
func (u *upgradeTest) runCleanly(ctx context.Context, what string) (r *run, end savepoint, err error) {
	u.sayf("%s of %s", what, u.title())
	began := time.Now()
	if err = u.restore(ctx, u.origin); err == nil {
		r, err = u.command(ctx, u.mode, kill{afterStep: u.afterStep}, u.request)
	}
	if err == nil && r.failure != nil {
		err = u.runError(ctx, what+" of "+u.title(), r.failure)
	}
	if err == nil {
		end, err = u.now(ctx, r.outputsAfter(nil))
	}
	if err != nil {
		return nil, end, err
	}
	state, err := u.stateAt(end)
	u.took = max(u.took, time.Since(began))
	if u.baseline == nil {
		u.baseline = compare.NewBaseline(state, time.Now())
		u.writesFiles = state.HasFiles()
	} else {
		u.baseline.Learn(state)
	}
	return r, end, err
}

func (u *upgradeTest) runCleanlyAgain(ctx context.Context) error {
	_, _, err := u.runCleanly(ctx, "another clean run")
	if failed, is := errors.AsType[*RunError](err); is {
		failed.Advice = "The first had succeeded, from the same objects and files. So a step depends on something that the test cannot put back, such as a file in /tmp or a database"
	}
	return err
}

// verdicts starts one for each migrate and apply step that is asked about. Those that are to be tried have none yet.
func (u *upgradeTest) verdicts(ran []*stepRun) (results []StepResult, err error) {
	for _, s := range u.release.Steps {
		if !slices.ContainsFunc(ran, func(r *stepRun) bool { return r.Step == s.ID }) {
			results = append(results, StepResult{ID: s.ID, From: u.from, Path: s.Path, Verdict: Skipped, Why: "it did not run from this version"})
		}
	}
	for _, s := range ran { // Prepare may have written some.
		result := StepResult{ID: s.Step, From: u.from, Path: s.Path, Writes: len(s.writes)}
		switch {
		case s.Step.Stage() == steps.Prepare && len(s.writes) > 0:
			u.warnf("%s writes to the cluster (%s), although prepare should leave it alone; move that to migrate/", s.Step, u.shown(s.writes[0].String()))
		case u.wrong[s.Of] != nil:
			result.Verdict = Wrong
			result.Fault = wrongFault(u.wrong[s.Of])
		case s.Once:
			result.Verdict = Once
			result.Why = "it is marked so, and was not tried"
		}
		results = append(results, result)
	}
	slices.SortFunc(results, func(a, b StepResult) int { return u.release.CompareTurns(a.ID, b.ID) })
	var names []string
	results = slices.DeleteFunc(results, func(s StepResult) bool {
		if s.ID.Stage() != steps.Prepare {
			names = append(names, string(s.ID))
		}
		return s.ID.Stage() == steps.Prepare || (u.only != "" && s.ID != u.only)
	})
	if u.only != "" && len(results) == 0 && u.Rollback {
		return nil, plan.Usagef("--only: the rollback has no step %q%s", u.only, steps.Suggest(string(u.only), names))
	}
	if u.only != "" && len(results) == 0 {
		return nil, plan.Usagef("--only: %s has no migrate or apply step %q%s", u.release.Name, u.only, steps.Suggest(string(u.only), names))
	}
	return results, nil
}

// noteAgreed gives the verdict on a step whose trials have all agreed. That shows nothing if none of its work was seen.
func (u *upgradeTest) noteAgreed(s *stepRun, result *StepResult) {
	step, _ := u.release.Step(s.Step)
	result.Verdict = Safe
	if len(s.writes)+len(s.Outputs) == 0 && !u.changedFiles[s.Step] && !u.release.OnlyWaits(step) {
		result.Verdict = Untested
		result.Why = "none of its work was seen"
	}
}
