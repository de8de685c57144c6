package job

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// This file waits for the Jobs that an upgrade has left at work, before something that must not run beside them.

// Left is such a Job or Pod.
type Left struct {
	Key kube.Key
	// Owns reports whether a live object of that name is the upgrade's.
	Owns func(live *unstructured.Unstructured) bool
	// Wanted is set if nothing would run it again, so it is never stopped.
	Wanted bool
}

// Progress is how far a Job is.
type Progress int

// The kinds of progress.
const (
	Ended Progress = iota
	Unstarted
	AtWork
)

// ProgressOf goes by a Job and its pods. Whatever may have begun its work counts as at work until it has ended, also between two tries.
func ProgressOf(live *unstructured.Unstructured, count pods.Census) Progress {
	number := func(name string) int64 {
		n, _, _ := unstructured.NestedInt64(live.Object, "status", name)
		return n
	}
	suspended, _, _ := unstructured.NestedBool(live.Object, "spec", "suspend")
	switch {
	case count.Running > 0:
		return AtWork
	case State(live) != readiness.Waiting || (suspended && number("active") == 0):
		return Ended
	case count.Started > 0 || number("ready")+number("succeeded")+number("failed") > 0 || number("active") > int64(count.All):
		return AtWork
	}
	return Unstarted
}

// StillWorking lists those of the Jobs that are at work. It stops those that have never started a container.
func StillWorking(ctx context.Context, s *kube.Session, jobs []Left) ([]kube.Ref, error) {
	var working []kube.Ref
	for _, left := range jobs {
		status, err := look(ctx, s, s.Get, left)
		if err == nil && status.Why == stopping {
			status, err = look(ctx, s, s.Get, left)
		}
		if err != nil {
			return nil, err
		}
		if status.State != readiness.Ready {
			working = append(working, status.Object)
		}
	}
	return working, nil
}

// AwaitEnd waits until none of the Jobs is at work. It stops those that have never started a container.
func AwaitEnd(ctx context.Context, s *kube.Session, jobs []Left) error {
	return wait.For(ctx, s, func(ctx context.Context, watch *wait.Watch) ([]wait.Status, error) {
		get := getterFor(s, watch)
		all := make([]wait.Status, len(jobs))
		for i, left := range jobs {
			var err error
			all[i], err = look(ctx, s, get, left)
			if err != nil {
				return nil, err
			}
		}
		return all, nil
	})
}

const stopping = "to stop"

func look(ctx context.Context, s *kube.Session, get getter, left Left) (wait.Status, error) {
	status := wait.Status{Object: left.Key.Ref(), Verdict: readiness.Verdict{State: readiness.Ready}, InTheWay: true}
	live, err := get(ctx, left.Key)
	if err != nil {
		return status, fmt.Errorf("%s: %w", status.Object, err)
	}
	if live != nil && !left.Owns(live) {
		return status, nil
	}
	progress, err := progressNow(ctx, s, left.Key, live)
	switch {
	case err != nil:
		return status, fmt.Errorf("the pods of %s: %w", status.Object, err)
	case progress == AtWork || (progress == Unstarted && left.Wanted):
		status.Verdict = readiness.Waitingf("to end; to stop it, delete it")
	case progress == Unstarted && live.GetDeletionTimestamp() == nil:
		s.Warnf("%s has never started a container, so it is stopped", status.Object)
		status.Verdict = readiness.Waitingf(stopping)
		old := remove.Candidate{Live: kube.LiveOf(left.Key.Resource, live), Cause: remove.Rerun, Propagation: metav1.DeletePropagationBackground}
		err = remove.One(ctx, s, remove.NewGuard(s).Decide(ctx, old))
	}
	return status, err
}

// progressNow looks at the pods of a Job that is gone too, as they take their time to stop.
func progressNow(ctx context.Context, s *kube.Session, key kube.Key, live *unstructured.Unstructured) (Progress, error) {
	count, err := kube.Read(ctx, func(ctx context.Context) (pods.Census, error) {
		if live == nil {
			return pods.CountLeft(ctx, s.Client, key)
		}
		return pods.CountOf(ctx, s.Client, live)
	})
	if apierrors.IsForbidden(err) {
		s.Warnf("the runner may not list pods in %s, so it goes by the status of Jobs alone", key.Namespace)
		err = nil
	}
	switch {
	case live != nil:
		return ProgressOf(live, count), err
	case count.Running > 0:
		return AtWork, err
	}
	return Ended, err
}
