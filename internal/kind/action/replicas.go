package action

import (
	"cmp"
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/scale"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// This file finds out how many pods a workload asks for, and has.

// look says whether an object's surplus pods are gone, and the rest are ready.
func (s scaler) look(ctx context.Context, o *scaled, watch *wait.Watch) wait.Status {
	live, err := watch.Get(ctx, o.Key())
	if err != nil || live == nil {
		return wait.Status{Object: o.Ref(), Verdict: readiness.Failedf("%v", cmp.Or(err, errors.New("was deleted while it was scaled")))}
	}
	return wait.Status{Object: o.Ref(), Live: live, Verdict: s.judge(ctx, o, live, watch)}
}

func (s scaler) judge(ctx context.Context, o *scaled, live *unstructured.Unstructured, watch *wait.Watch) readiness.Verdict {
	// An autoscaler may move a count that is not 0, which is then no fault.
	wanted, _ := scale.Count(live, o.paths.Spec)
	counted, _ := scale.Count(live, o.paths.Status)
	observed, tracked := scale.Count(live, []string{"status", "observedGeneration"})
	left, err := podsOf(ctx, watch.List, o, live)
	switch {
	case err != nil:
		return readiness.Failedf("cannot tell whether its pods are gone: %v", err)
	case wanted != o.to && (wanted == 0 || o.to == 0):
		return readiness.Failedf("something else has scaled it to %d; stop that first", wanted)
	case tracked && observed < o.live.GetGeneration() && o.Resource.HasStatus:
		return readiness.Waitingf("its controller has not seen the change yet")
	case int64(len(left)) > wanted:
		return readiness.Waitingf("%d pods are left, such as %s", len(left), left[0])
	case counted > wanted || (counted < wanted && !kube.BuiltInGroup(o.Resource.Group)):
		return readiness.Waitingf("its status counts %d replicas, not %d", counted, wanted)
	case wanted > 0:
		target := wait.Target{Key: o.Key(), Applied: o.live, Changed: o.from != o.to}
		return target.Judge(s.Session, live, watch.Waited())
	case !o.podless:
		// The watch of its pods may lag behind its own, and a migration may be about to count on there being none.
		left, err = podsOf(ctx, s.List, o, live)
		if err != nil || len(left) > 0 {
			return readiness.Waitingf("its pods have not been seen to be gone")
		}
		o.podless = true
	}
	return readiness.Verdict{State: readiness.Ready}
}

type lister func(ctx context.Context, r kube.Resource, namespace, selector string) ([]unstructured.Unstructured, error)

// podsOf names a workload's pods that may still run. Its status leaves out those that are shutting down.
func podsOf(ctx context.Context, list lister, o *scaled, live *unstructured.Unstructured) (names []string, err error) {
	selector := pods.Selector(live)
	if len(o.paths.Selector) > 0 {
		selector = kube.Text(live.Object, o.paths.Selector...)
	}
	if selector == "" {
		return nil, nil
	}
	all, err := list(ctx, kube.Pods(), o.Namespace, selector)
	for i := range all {
		if !pods.HasEnded(&all[i]) && belongsTo(&all[i], o) {
			names = append(names, all[i].GetName())
		}
	}
	return names, err
}

// belongsTo leaves out the pods that only share a built-in workload's labels, as those of a migration Job often do.
func belongsTo(pod *unstructured.Unstructured, o *scaled) bool {
	owner := metav1.GetControllerOf(pod)
	switch {
	case !kube.BuiltInGroup(o.Resource.Group):
		return owner == nil || owner.Kind != "Job"
	case owner == nil:
		return false
	case o.Resource.Kind == "Deployment":
		return owner.Kind == "ReplicaSet" && owner.Name == o.Name+"-"+pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey]
	}
	return owner.UID == o.UID
}
