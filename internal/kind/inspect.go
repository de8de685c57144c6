package kind

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/steps"
)

// This file asks the drivers what steps have left in the cluster.

// Inspect compares done steps with the cluster. With ready, their objects also have to be ready, or to become so within that time.
func (s *Set) Inspect(ctx context.Context, list []driver.Attempt, ready *time.Duration) ([]steps.Difference, error) {
	if s.env.Session == nil || len(list) == 0 {
		return nil, s.unconnected
	}
	s.learnAll(ctx, list[0])
	var found []steps.Difference
	var targets []wait.Target
	stepOf := map[kube.Key]steps.ID{}
	for _, a := range list {
		in, err := s.inspect(ctx, a)
		if err != nil {
			return nil, s.maskedError(&cluster.Error{Doing: "compare the objects of " + string(a.Step.ID), Cause: err})
		}
		found = append(found, in.Differences...)
		if in.Denied != nil {
			found = append(found, steps.Difference{Step: a.Step.ID, Problem: "could not be compared in full: " + in.Denied.Error(), Cause: steps.Unreadable})
		}
		for _, target := range in.Present {
			if ready != nil && !a.Step.Options.NoWait {
				targets = append(targets, target)
				stepOf[target.Key] = a.Step.ID
			}
		}
	}
	if len(targets) > 0 {
		found = append(found, s.unready(ctx, targets, stepOf, *ready)...)
	}
	return s.maskedDifferences(found), context.Cause(ctx)
}

func (s *Set) unready(ctx context.Context, targets []wait.Target, stepOf map[kube.Key]steps.ID, patience time.Duration) (found []steps.Difference) {
	for _, status := range wait.Unready(ctx, s.env.Session, targets, patience) {
		problem := "is " + status.Problem()
		if status.State == readiness.Failed {
			problem = "has " + status.Problem()
		}
		found = append(found, steps.Difference{Step: stepOf[status.Key], Object: status.Object.String(), Problem: problem, Cause: steps.NotReady})
	}
	return found
}

// InspectListed is for steps whose files are not at hand. The objects that the inventory has for them must exist, and be ready.
func (s *Set) InspectListed(ctx context.Context, release *steps.Release, ids []steps.ID) (found []steps.Difference, err error) {
	if s.env.Session == nil {
		return nil, s.unconnected
	}
	keys, stepOf, err := s.listedFor(ctx, ids)
	var targets []wait.Target
	for i, fetched := range s.env.Session.GetAll(ctx, keys) {
		err = cmp.Or(err, fetched.Err)
		s.env.Mask.Learn(fetched.Live)
		if step, _ := release.Step(stepOf[keys[i]]); fetched.Live == nil {
			found = append(found, steps.Difference{Step: stepOf[keys[i]], Object: keys[i].Ref().String(), Problem: "is missing", Cause: steps.Missing})
		} else if !step.Options.NoWait {
			targets = append(targets, wait.Target{Key: keys[i], Want: fetched.Live, Applied: fetched.Live})
		}
	}
	if err != nil {
		return nil, s.maskedError(&cluster.Error{Doing: "read the objects of the inventory", Cause: err})
	}
	return s.maskedDifferences(append(found, s.unready(ctx, targets, stepOf, 0)...)), context.Cause(ctx)
}

// listedFor leaves out what runs once, as that may have expired.
func (s *Set) listedFor(ctx context.Context, ids []steps.ID) (keys []kube.Key, stepOf map[kube.Key]steps.ID, err error) {
	pages, err := s.inventoryStore().Load(ctx)
	if err != nil {
		return nil, nil, err
	}
	contents, err := inventory.ContentsOf(pages)
	if err != nil {
		return nil, nil, err
	}
	kinds, err := s.env.Session.Kinds(ctx)
	if err != nil {
		return nil, nil, err
	}
	stepOf = map[kube.Key]steps.ID{}
	for _, id := range contents.Objects {
		if !slices.Contains(ids, contents.Steps[id]) || job.RunsOnce(id.Kind) {
			continue
		}
		r, err := kinds.Of(id.Kind)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", id.Kind, err)
		}
		keys = append(keys, r.Key(id.Namespace, id.Name))
		stepOf[r.Key(id.Namespace, id.Name)] = contents.Steps[id]
	}
	return keys, stepOf, nil
}

func (s *Set) inspect(ctx context.Context, a driver.Attempt) (driver.Inspection, error) {
	defer s.env.Mask.Enter(a.Step.Path)()
	ctx, cancel := a.LimitForecast(ctx)
	defer cancel()
	return s.driverOf(a.Step.Kind).(driver.Inspector).Inspect(ctx, a)
}
