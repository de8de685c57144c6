package upgrade

import (
	"context"
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/manifest"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Synced is what a sync did.
type Synced struct {
	Objects []*manifest.Outcome
	Changes []string
}

// Sync applies the applied release's manifests again. It adds to the history only if something changed or failed.
func (r *Runner) Sync(ctx context.Context, machine *Machine, to version.Target) (Summary, Synced, error) {
	var release *steps.Release
	var list []steps.Step
	var synced Synced
	summary, err := r.change(ctx, func(record *checkpoint.Record) (needed bool, err error) {
		if release, list, err = plan.Sync(r.Tree, record, to); err == nil {
			err = machine.checkManifests(release, list)
		}
		return len(list) > 0, err
	}, func(s *session) error {
		if err := machine.bindManifests(s.lease); err != nil {
			return err
		}
		err := s.sync(release, list, &synced)
		if len(synced.Changes) > 0 {
			s.record.Log(r.Locker.Stamp(), checkpoint.Event{Kind: checkpoint.EventSynced, Target: s.record.Applied.Target, Detail: strings.Join(synced.Changes, ", ")})
		}
		return err
	})
	return summary, synced, err
}

func (s *session) sync(release *steps.Release, list []steps.Step, synced *Synced) error {
	for i, step := range list {
		a := Attempt{Release: release, Step: step, Title: fmt.Sprintf("[%d/%d] %s", i+1, len(list), step.ID)}
		s.summary.Ran = append(s.summary.Ran, step.ID)
		err := s.retry(a, func() error {
			if step.Options.Outage > 0 {
				if err := s.save(step.Options.Outage); err != nil {
					return err
				}
			}
			result, _ := s.execute(a, step.Options.Timeout)
			for _, o := range result.Objects {
				if o.Change != "" && o.Change != manifest.Unchanged {
					synced.Changes = append(synced.Changes, fmt.Sprintf("%s %s", o.Name, o.Change))
				}
			}
			if result.Interruption != nil {
				return result.Interruption
			}
			if result.Failure != nil {
				s.record.Log(s.Locker.Stamp(), checkpoint.Event{Kind: checkpoint.EventFailed, Target: s.record.Applied.Target, Step: step.ID, Detail: "in sync: " + result.Failure.Error()})
				return &StepError{Step: step.ID, Path: step.Path, Cause: result.Failure}
			}
			synced.Objects = append(synced.Objects, result.Objects...)
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, name := range s.tidy(release, list) {
		synced.Changes = append(synced.Changes, name+" pruned")
	}
	return s.stopped()
}
