package inventory

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file tells what an upgrade has made from what it has only taken over. A rollback deletes only the former.

const wasThereBefore = "it was there before the upgrade's apply/"

// noteExisting looks for the objects and Helm releases that apply/ is about to have for the first time. It comes before those releases are listed.
// What the runner may not read, no rollback can delete either.
func (s *survey) noteExisting(ctx context.Context) error {
	u := s.input.Upgrade
	if s.input.Applied == nil || u.RollsBack() {
		return nil
	}
	var keys []key
	for _, e := range s.sorted() {
		if !e.Existed && e.isOnlyPlanned(u) {
			keys = append(keys, e.key)
		}
	}
	for k, found := range s.lookUp(ctx, keys) {
		if found.err != nil && !apierrors.IsForbidden(found.err) {
			return found.err
		}
		s.entries[k].Existed = len(found.objects) > 0
	}
	return s.noteExistingReleases(ctx)
}

func (s *survey) noteExistingReleases(ctx context.Context) error {
	migrated := map[key]bool{}
	for _, step := range s.input.Release.Steps {
		if step.Kind != steps.Helm || s.input.skips(step.ID) {
			continue
		}
		h := s.input.Release.HelmRelease(step, s.input.facts())
		switch {
		case h == nil || h.Uninstall:
		case step.ID.Stage() != steps.Apply:
			migrated[releaseKey(h)] = true
		case s.entries[releaseKey(h)] == nil:
			exists, _, err := s.Charts.Standing(ctx, releaseKey(h).release())
			if err != nil {
				return err
			}
			s.add(releaseKey(h), step.ID).Existed = exists || migrated[releaseKey(h)]
		}
	}
	return nil
}

// predates reports an entry that a rollback has to leave alone, as the abandoned apply/ has not made what it stands for.
func (s *survey) predates(e *entry) bool {
	if !s.input.Upgrade.RollsBack() {
		return false
	}
	return e.Existed || e.isOnlyPlanned(s.input.Upgrade.Forward())
}

// isOnlyPlanned reports a single object that has never been applied, and whose step an upgrade has not started.
func (e *entry) isOnlyPlanned(u *checkpoint.Upgrade) bool {
	step := u.Step(e.Step)
	return e.UID == "" && !e.Versioned && !e.isRelease() && step != nil && !step.HasStarted()
}
