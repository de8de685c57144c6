// Package trial is "step test". It kills each step of an upgrade at many points, and checks that a resume ends where a clean run does.
package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/version"
)

// Options are what is tested, and how.
type Options struct {
	Settings *steps.Settings
	// Registry is the flag of that name. A test asks no registry.
	Registry image.Registry
	Tree     *steps.Tree
	Release  *steps.Release
	// Namespace is the record's, ClusterName the flag of that name, and Context the name for the test's own context.
	Namespace, ClusterName, Context string

	To version.Target
	// From are the versions to upgrade from. The zero version stands for an installation.
	From []version.Version
	// Only and Trial, unless they are zero, choose one step, and one of its trials.
	Only  steps.ID
	Trial int
	Keep  bool
	// Thorough has a built-in step killed after each of its writes, as a script is.
	Thorough bool
	// NoClusterValues leaves out the files of values that a cluster's name would choose.
	NoClusterValues bool
	// Rollback has the way back tested, in place of the upgrade.
	Rollback bool
	// Real is a cluster to use in place of a disposable one, or nil.
	Real *rest.Config
	// Index lists the archives from which the servers may be fetched.
	Index string

	Env      steps.Lookup // the caller's
	Progress progress.Sink
}

type tester struct {
	*sandbox
	result *Result
	empty  savepoint // before any installation
}

// Run makes the test. It leaves no process behind, and no folder but that of Keep.
func Run(ctx context.Context, o Options) (*Result, error) {
	t := &tester{
		sandbox: &sandbox{Options: o, mask: mask.New()},
		result:  &Result{To: o.To.Version, Real: o.Real != nil, Partial: o.Only != "", Rollback: o.Rollback, Steps: []StepResult{}},
	}
	defer t.close()
	err := t.test(ctx)
	t.result.Kept = t.kept
	switch {
	case ctx.Err() != nil:
		return t.result, context.Cause(ctx)
	case errors.As(err, new(*RunError)), errors.As(err, new(*plan.Refusal)),
		errors.As(err, new(*plan.UsageError)), errors.As(err, new(*steps.Problem)):
		return t.result, err
	case err != nil:
		return t.result, &RigError{err}
	}
	if unsafe := slices.DeleteFunc(slices.Clone(t.result.Steps), func(s StepResult) bool { return s.Fault == nil }); len(unsafe) > 0 {
		return t.result, &UnsafeError{unsafe}
	}
	return t.result, nil
}

func (t *tester) test(ctx context.Context) (err error) {
	if err := t.learnGivenValues(); err != nil {
		return err
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	if err := t.provide(ctx, "test.before", t.Settings.Test.Before, version.Version{}); err != nil {
		return err
	}
	if t.Real != nil {
		return t.onePass(ctx, t.From[0])
	}
	t.empty, err = t.now(ctx, nil)
	if err != nil {
		return err
	}
	test := t.testFrom
	if t.Rollback {
		test = t.testRollback
	}
	for _, from := range t.From {
		if err := test(ctx, from); err != nil {
			return err
		}
	}
	return nil
}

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
	// took is the time of the slowest clean run, and writesFiles whether the first has changed the workspace.
	took        time.Duration
	writesFiles bool
	// begun and total count the trials.
	begun, total int
	// changedFiles has the steps that were seen to change the workspace.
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
