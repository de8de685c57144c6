package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps an undo, or the closing of an upgrade, from running beside one of its Jobs.

// JobsError is an undo that could not start, as a Job may still be at work.
type JobsError struct {
	Undo  steps.ID
	Cause error
}

func (e *JobsError) Error() string {
	return fmt.Sprintf("%s has not run, as it has to wait for the upgrade's Jobs: %v", e.Undo, e.Cause)
}

// awaitJobs comes before a step. If that undoes another, it waits for the Jobs of the steps from that one on, for as long as its own timeout.
func (s *session) awaitJobs(a driver.Attempt) error {
	u := s.record.Upgrade
	effect := u.Effect(a.Step.ID)
	if effect == nil || effect.Undo != a.Step.ID {
		return nil
	}
	s.noteJobsOf(u, a.Release)
	sources := slices.DeleteFunc(slices.Clone(u.Jobs), func(source checkpoint.JobSource) bool {
		return source.Step.Compare(effect.Step) < 0 || source.Step == a.Step.ID
	})
	if len(sources) == 0 {
		return nil
	}
	// The wait may be long, and status should show the step before it as it has ended.
	if err := s.save(0); err != nil {
		return err
	}
	timeout := cmp.Or(a.Step.Options.Timeout, steps.Manifest.Traits().Timeout)
	ctx, cancel := context.WithTimeoutCause(s.work, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	err := s.Drivers.AwaitJobs(ctx, u, sources)
	if err == nil || s.stopped() != nil {
		return s.stopped()
	}
	s.record.Log(s.locker.Stamp(), checkpoint.Event{Kind: checkpoint.EventFailed, Step: a.Step.ID, Detail: "it waited for Jobs: " + err.Error()})
	return &JobsError{Undo: a.Step.ID, Cause: err}
}

// noteJobsOf adds the Jobs that the tree knows of, as a runner may have started them without a note. The release may be nil.
func (s *session) noteJobsOf(u *checkpoint.Upgrade, release *steps.Release) {
	if release == nil {
		return
	}
	for _, step := range release.Readable() {
		if recorded := u.Step(step.ID); recorded != nil && recorded.Attempts > 0 && (recorded.SettledBy() != checkpoint.Ran || step.Options.NoWait) {
			u.NoteJobs(s.Drivers.Jobs(driver.Attempt{Upgrade: u, Release: release, Step: step}))
		}
	}
}

// checkJobsEnded refuses to leave an upgrade while one of its Jobs works. Its release may be nil.
func (s *session) checkJobsEnded(u *checkpoint.Upgrade, release *steps.Release, again plan.Command) error {
	s.noteJobsOf(u, release)
	if len(u.Jobs) == 0 {
		return nil
	}
	if err := s.Drivers.Bind(s.lease, driver.Work{}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(s.work, time.Minute)
	defer cancel()
	working, err := s.Drivers.WorkingJobs(ctx, u)
	switch {
	case apierrors.IsForbidden(err):
		s.warnOnce(fmt.Sprintf("see for yourself that none of the upgrade's Jobs is at work, as this runner may not: %v", err))
	case err != nil:
		return &cluster.Error{Doing: "see whether the upgrade's Jobs have ended", Cause: err}
	}
	return plan.CheckJobsEnded(s.record, u, working, again)
}

// checkJobsBeforeRollback comes before the plan's rollback is put in the record.
func (r *run) checkJobsBeforeRollback() error {
	if u := r.record.Upgrade; u.RollsBack() {
		return r.checkJobsEnded(u, nil, r.plan.Request)
	}
	abandoned := r.upgrade.Forward()
	return r.checkJobsEnded(abandoned.Clone(), r.folderOf(abandoned.To.Version), r.plan.Request)
}
