package job

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// AwaitFate waits for as long as a Job's fate is [Wait]. It returns its fate after that, and the Job, which is nil if there is none.
func AwaitFate(ctx context.Context, s *kube.Session, key kube.Key, originOf func(live *unstructured.Unstructured) Origin) (Fate, *unstructured.Unstructured, error) {
	var fate Fate
	var live *unstructured.Unstructured
	err := wait.For(ctx, s, func(ctx context.Context, watch *wait.Watch) ([]wait.Status, error) {
		get := getterFor(s, watch)
		var err error
		live, err = get(ctx, key)
		if err != nil || live == nil {
			fate = Replace
			return nil, err
		}
		origin := originOf(live)
		fate = fateNow(ctx, s, live, origin)
		if fate != Wait {
			return nil, nil
		}
		why := "to finish its earlier run"
		if origin == Edited {
			why += "; to stop that, delete it"
		}
		return []wait.Status{{Object: key.Ref(), Verdict: readiness.Waitingf("%s", why), InTheWay: true}}, nil
	})
	if err == nil && fate == Stop {
		s.Warnf("%s is left from an earlier run, and has no container that runs, so it is stopped", key.Ref())
	}
	return fate, live, err
}

// getter reads an object. It returns nil for one that is absent.
type getter func(context.Context, kube.Key) (*unstructured.Unstructured, error)

// getterFor opens no watch at the first look, as mostly there is nothing to wait for.
func getterFor(s *kube.Session, watch *wait.Watch) getter {
	if watch.First() {
		return s.Get
	}
	return watch.Get
}

// fateNow looks at the Job's pods only where they can make a difference.
func fateNow(ctx context.Context, s *kube.Session, live *unstructured.Unstructured, origin Origin) Fate {
	facts := FactsOf(live, origin)
	facts.Age = s.Now().Sub(live.GetCreationTimestamp().Time)
	ifIdle := facts
	ifIdle.Activity = Idle
	if facts.Activity == Working || ifIdle.Fate() != Stop {
		return facts.Fate()
	}
	working, err := pods.AtWork(ctx, s.Client, live)
	switch {
	case apierrors.IsForbidden(err) && hasNoPods(live):
		return Stop
	case apierrors.IsForbidden(err):
		s.Warnf("to see whether %s is at work, the runner needs to list pods there", kube.RefOf(live))
		return Wait
	case err != nil || working:
		return Wait // After an error, the next look asks again.
	}
	return Stop
}

func hasNoPods(job *unstructured.Unstructured) bool {
	active, _, _ := unstructured.NestedInt64(job.Object, "status", "active")
	return active == 0
}
