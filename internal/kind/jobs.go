package kind

import (
	"cmp"
	"context"
	"errors"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/job"
)

// This file finds the Jobs that an upgrade has left at work.

// Jobs says where to look for those that an attempt may start. It sends nothing.
func (s *Set) Jobs(a driver.Attempt) []checkpoint.JobSource {
	inspector, inspects := s.driverOf(a.Step.Kind).(driver.Inspector)
	if !inspects || a.Step.Options.Verify {
		return nil
	}
	defer s.env.Mask.Enter(a.Step.Path)()
	s.learnRelease(a.Release)
	sources := inspector.Jobs(a)
	for i, source := range sources {
		sources[i].Namespace = s.masked(source.Namespace)
		sources[i].Name = s.masked(source.Name)
	}
	return sources
}

// AwaitJobs waits until none of the sources' Jobs is at work. One that has never started a container is stopped, unless its step is done.
func (s *Set) AwaitJobs(ctx context.Context, u *checkpoint.Upgrade, sources []checkpoint.JobSource) error {
	jobs, err := s.leftJobs(ctx, u, sources, true)
	if err == nil {
		err = job.AwaitEnd(ctx, s.env.Session, jobs)
	}
	return s.maskedError(err)
}

// WorkingJobs names those of the upgrade's Jobs that are at work. It stops those that have never started a container.
func (s *Set) WorkingJobs(ctx context.Context, u *checkpoint.Upgrade) ([]string, error) {
	jobs, err := s.leftJobs(ctx, u, u.Jobs, false)
	if err != nil {
		return nil, s.maskedError(err)
	}
	working, err := job.StillWorking(ctx, s.env.Session, jobs)
	names := make([]string, len(working))
	for i, ref := range working {
		names[i] = s.masked(ref.String())
	}
	return names, s.maskedError(err)
}

func (s *Set) leftJobs(ctx context.Context, u *checkpoint.Upgrade, sources []checkpoint.JobSource, goesOn bool) (all []job.Left, err error) {
	if s.env.Session == nil {
		return nil, cmp.Or(s.unconnected, errors.New("with --state-file there is no cluster to ask, unless --kubeconfig or --context names one"))
	}
	for _, source := range sources {
		find := s.manifests.LeftJobs
		if source.Kind == checkpoint.ChartJobs {
			find = s.charts.LeftJobs
		}
		jobs, err := find(ctx, u, source)
		if err != nil {
			return nil, err
		}
		for _, left := range jobs {
			left.Wanted = goesOn && u.Step(source.Step) != nil && u.Step(source.Step).State == checkpoint.Done
			all = append(all, left)
		}
	}
	return all, nil
}
