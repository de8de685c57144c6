package kind

import (
	"context"
	"time"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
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
		for _, status := range wait.Unready(ctx, s.env.Session, targets, *ready) {
			problem := "is " + status.Problem()
			if status.State == readiness.Failed {
				problem = "has " + status.Problem()
			}
			found = append(found, steps.Difference{Step: stepOf[status.Key], Object: status.Object.String(), Problem: problem, Cause: steps.NotReady})
		}
	}
	for i, d := range found {
		found[i].Object = s.masked(d.Object)
		found[i].Problem = s.masked(d.Problem)
	}
	return found, context.Cause(ctx)
}

func (s *Set) inspect(ctx context.Context, a driver.Attempt) (driver.Inspection, error) {
	defer s.env.Mask.Enter(a.Step.Path)()
	ctx, cancel := a.LimitForecast(ctx)
	defer cancel()
	return s.driverOf(a.Step.Kind).(driver.Inspector).Inspect(ctx, a)
}
