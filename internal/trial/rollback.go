package trial

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/version"
)

// This file is "step test --rollback": upgrade, roll back with kills, compare with the earlier version, and upgrade again.

// rollbackFrom is the test of the rollback to a version. Its origin is yet to be set.
func (t *tester) rollbackFrom(from version.Version) (*upgradeTest, error) {
	earlier, err := t.Tree.Read(from.Release())
	if err != nil {
		return nil, err
	}
	back := t.upgradeFrom(from)
	back.request = plan.Request{Verb: plan.Rollback, Reason: "step test"}
	back.release = earlier.WithSteps(plan.ApplySteps(earlier))
	back.mode = mode{AnyConfig: true}
	return back, nil
}

// checkAnswers names the migrations for which a rollback would be refused.
func (t *tester) checkAnswers(upgrade *run) error {
	refusal := &plan.Refusal{
		Cause:    plan.Unanswered,
		Headline: fmt.Sprintf("the upgrade to %s cannot be rolled back without a person's word, so there is nothing to test", t.To),
		Offers:   []plan.Offer{plan.Advise(`Give each migration "# step: rollback keep" or "# step: rollback FILE", if that is true of it`)},
	}
	for _, s := range upgrade.steps {
		switch {
		case s.Step.Stage() != steps.Migrate:
		case s.Answer == "":
			refusal.Evidence = append(refusal.Evidence, plan.Fact{Label: "no answer", Text: string(s.Step)})
		case s.Answer == steps.Never:
			refusal.Evidence = append(refusal.Evidence, plan.Fact{Label: "never", Text: string(s.Step)})
		}
	}
	if refusal.Evidence != nil {
		return refusal
	}
	return nil
}

func (t *tester) testRollback(ctx context.Context, from version.Version) error {
	forward := t.upgradeFrom(from)
	back, err := t.rollbackFrom(from)
	if err != nil {
		return err
	}
	if _, err := forward.prepareOrigin(ctx); err != nil {
		return err
	}
	upgrade, upgraded, err := forward.trace(ctx)
	if err != nil {
		return err
	}
	if err := t.checkAnswers(upgrade); err != nil {
		return err
	}
	back.origin = upgraded
	back.origin.outputs = nil
	clean, end, err := back.trace(ctx)
	if err != nil {
		return err
	}
	if err := back.compareWithEarlier(forward.origin, end, slices.Concat(upgrade.steps, clean.steps)); err != nil {
		return err
	}
	back.chooseDown(clean)
	if err := back.runCleanlyAgain(ctx); err != nil {
		return err
	}
	if err := back.tryAll(ctx, clean); err != nil || len(back.wrong) > 0 || t.Only != "" {
		return err
	}
	t.noteVarying(back.baseline)
	return forward.runAfterRollback(ctx, end, upgrade)
}

// trace is the first clean run. It also notes what each step has changed.
func (u *upgradeTest) trace(ctx context.Context) (*run, savepoint, error) {
	last := u.origin
	u.afterStep = func(s *stepRun) error {
		now, err := u.now(ctx, nil)
		if err == nil {
			s.changes, err = u.differences(last, now)
		}
		last = now
		return err
	}
	defer func() { u.afterStep = nil }()
	return u.runCleanly(ctx, "the clean run")
}

// differences compares objects and files. Jobs and Pods come and go, and CRDs stay forward.
func (sb *sandbox) differences(before, after savepoint) ([]compare.Difference, error) {
	before.outputs = nil
	after.outputs = nil
	want, err := sb.stateAt(before)
	if err != nil {
		return nil, err
	}
	got, err := sb.stateAt(after)
	if err != nil {
		return nil, err
	}
	return compare.NewBaseline(want.Lasting(), time.Now()).Differences(got.Lasting()), nil
}

// madeBy finds the first of some steps that has changed what differs, and for which counts holds. It is nil if there is none.
func madeBy(d compare.Difference, ran []*stepRun, counts func(*stepRun) bool) *stepRun {
	for _, s := range ran {
		if counts(s) && slices.ContainsFunc(s.changes, d.Overlaps) {
			return s
		}
	}
	return nil
}

// stays reports a step whose work a rollback is not meant to take back.
func (s *stepRun) stays() bool {
	return s.Step.Stage() == steps.Prepare || s.Answer == steps.Kept || s.Answer == steps.Needless
}

// compareWithEarlier finds the down steps that have not taken back all that their migration did, or have done more. It warns of what else differs.
func (u *upgradeTest) compareWithEarlier(earlier, end savepoint, ran []*stepRun) error {
	differences, err := u.differences(earlier, end)
	var others []string
	for _, d := range differences {
		s := madeBy(d, ran, func(s *stepRun) bool { return s.Answer == steps.TakenBack })
		switch {
		case madeBy(d, ran, (*stepRun).stays) != nil:
		case s == nil:
			others = append(others, d.String())
		default:
			migration := cmp.Or(s.Of, s.Step)
			u.wrong[migration] = append(u.wrong[migration], d)
		}
	}
	if others != nil {
		u.warnf("compared with %s before the upgrade, after the rollback: %s", u.from, Some(others))
	}
	return err
}

// chooseDown lets --only name a migration, for its down step.
func (u *upgradeTest) chooseDown(clean *run) {
	if i := slices.IndexFunc(clean.steps, func(s *stepRun) bool { return s.Of == u.only }); i >= 0 && u.only != "" {
		u.only = clean.steps[i].Step
	}
}

// wrongFault describes a down step that has not ended where its migration began.
func wrongFault(differences []compare.Difference) *Fault {
	return &Fault{Differences: differences, Remedy: "have it take back all that the migration does, and do nothing else"}
}

// runAfterRollback verifies the earlier version, and upgrades it a second time.
func (u *upgradeTest) runAfterRollback(ctx context.Context, rolledBack savepoint, first *run) error {
	if err := u.runCleanlyAgain(ctx); err != nil {
		return err
	}
	if err := u.restore(ctx, rolledBack); err != nil {
		return err
	}
	if err := u.verifyAndUpgrade(ctx); err != nil {
		return err
	}
	again, err := u.stateNow(ctx, nil)
	if err != nil {
		return err
	}
	var texts []string
	for _, d := range u.baseline.Differences(again) {
		if d.Lasts() && madeBy(d, first.steps, func(s *stepRun) bool { return s.stays() && s.Answer != steps.Kept }) == nil {
			texts = append(texts, d.String())
		}
	}
	if texts != nil {
		u.warnf("compared with the first upgrade to %s, after the one that follows a rollback: %s", u.To, Some(texts))
	}
	return nil
}

func (u *upgradeTest) verifyAndUpgrade(ctx context.Context) error {
	u.sayf("verifying %s, and upgrading it again", u.from)
	if _, err := u.must(ctx, "step verify after the rollback", mode{AnyConfig: true}, plan.VerifyRequest{}); err != nil {
		return err
	}
	_, err := u.must(ctx, "the upgrade after the rollback", mode{}, u.request)
	return err
}

// rollBackOnce is the test on a real cluster, which has the earlier version installed.
func (t *tester) rollBackOnce(ctx context.Context, from version.Version) error {
	forward := t.upgradeFrom(from)
	back, err := t.rollbackFrom(from)
	if err != nil {
		return err
	}
	upgrade, err := t.must(ctx, forward.title(), mode{}, forward.request)
	if err != nil {
		return err
	}
	if err := t.checkAnswers(upgrade); err != nil {
		return err
	}
	if safe, err := back.passOnce(ctx); err != nil || !safe {
		return err
	}
	return forward.verifyAndUpgrade(ctx)
}
