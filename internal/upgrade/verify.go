package upgrade

import (
	"context"
	"errors"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// Verify finds out whether what the record says is true now. It takes no lock, and writes nothing to the record.
func (e *Engine) Verify(ctx context.Context, request plan.VerifyRequest) (Summary, error) {
	record, err := e.locker.Look(ctx)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Record: record}
	v, err := e.decideVerify(record, request)
	if err != nil {
		return summary, err
	}
	applied := driver.Attempt{Applied: record.Applied, Past: v.Upgrade, Release: v.Release}
	summary.Findings, err = e.inspect(ctx, applied, v.Compared, &e.Wait)
	if err != nil {
		return summary, err
	}
	if v.Unseen != nil {
		listed, err := e.Drivers.InspectListed(ctx, v.Release, v.Unseen)
		if err != nil {
			return summary, err
		}
		summary.Findings = append(summary.Findings, listed...)
	}
	summary.Offers = v.Repairs(record.Applied, summary.Findings)
	if err := e.runVerifications(ctx, v, &summary); err != nil {
		return summary, err
	}
	// Without the lock, an upgrade may have begun meanwhile. What was seen is then about neither version.
	summary.Record, err = e.locker.Look(ctx)
	if err == nil {
		err = plan.CheckApplied(summary.Record, record.Applied.Target)
	}
	if err != nil {
		summary.Findings = nil
	}
	return summary, err
}

func (e *Engine) decideVerify(record *checkpoint.Record, request plan.VerifyRequest) (*plan.Verification, error) {
	if err := e.checkClusterIfNamed(record); err != nil {
		return nil, err
	}
	in, err := e.appliedInput(record)
	if err != nil {
		return nil, err
	}
	v, err := plan.DecideVerify(in, request)
	if err != nil {
		return nil, err
	}
	return v, e.Drivers.Check(driver.Work{Release: v.Release, Steps: slices.Concat(v.Compared, v.Verifications()), ForReal: true})
}

// runVerifications runs all of them, and adds those that fail to the findings.
func (e *Engine) runVerifications(ctx context.Context, v *plan.Verification, summary *Summary) error {
	if err := e.Drivers.Bind(nil, driver.Work{Release: v.Release, Steps: v.Verifications()}); err != nil {
		return err
	}
	s := &session{Engine: e, summary: summary}
	s.work, s.interrupt = context.WithCancelCause(ctx)
	defer s.interrupt(nil)
	for _, run := range v.Steps {
		a := driver.Attempt{Upgrade: v.Upgrade, Release: v.Release, Step: run.Step, Task: run.Task, Previous: checkpoint.Done, Unlocked: true}
		a.SaveParts = func([]steps.Digest) error { return nil }
		s.noteRan(run.Step.ID)
		err := s.retry(a, func(a driver.Attempt) error {
			v.Upgrade.Step(a.Step.ID).CountAttempt()
			result, _ := s.execute(a, a.Step.Options.Timeout)
			if result.Interruption != nil || result.Failure == nil {
				return result.Interruption
			}
			return &StepError{Step: a.Step.ID, Path: a.Step.Path, Cause: result.Failure}
		})
		if failure, failed := errors.AsType[*StepError](err); failed {
			summary.Findings = append(summary.Findings, steps.Difference{Step: run.Step.ID, Problem: "failed: " + failure.Cause.Error(), Cause: steps.Failing})
		} else if err != nil {
			return err
		}
	}
	return nil
}
