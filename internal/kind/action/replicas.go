package action

import (
	"cmp"
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

// This file finds out how many pods a workload asks for, and has.

// scalePaths are where a kind has its counts and the selector of its pods.
type scalePaths struct{ spec, status, selector []string }

func (s scaler) pathsOf(ctx context.Context, r kube.Resource) (scalePaths, error) {
	paths := scalePaths{spec: []string{"spec", "replicas"}, status: []string{"status", "replicas"}}
	switch {
	case !r.HasScale:
		return paths, errNotScalable
	case kube.BuiltInGroup(r.Group):
		return paths, nil
	}
	definition, err := kube.Get(ctx, s.Definitions(), r.GroupResource().String())
	if definition == nil {
		return paths, err // An aggregated API has no CRD.
	}
	for _, v := range versionsOf(definition) {
		if v["name"] == r.Version {
			at := func(name string) []string { return strings.Split(kube.Text(v, "subresources", "scale", name), ".")[1:] }
			paths = scalePaths{at("specReplicasPath"), at("statusReplicasPath"), at("labelSelectorPath")}
		}
	}
	return paths, nil
}

func count(live *unstructured.Unstructured, path []string) (int64, bool) {
	n, found, _ := unstructured.NestedInt64(live.Object, path...)
	return n, found
}

// look says whether an object's surplus pods are gone, and the rest are ready.
func (s scaler) look(ctx context.Context, o *scaled, watch *kube.Watch) sighting {
	live, err := watch.Get(ctx, o.Resource, o.Namespace, o.Name)
	if err != nil || live == nil {
		return sighting{o.Ref(), nil, failedf("%v", cmp.Or(err, errors.New("was deleted while it was scaled")))}
	}
	seen := sighting{o.Ref(), live, readiness.Verdict{State: readiness.Ready}}
	// An autoscaler may move a count that is not 0, which is then no fault.
	wanted, _ := count(live, o.paths.spec)
	counted, _ := count(live, o.paths.status)
	observed, tracked := count(live, []string{"status", "observedGeneration"})
	switch pods, err := podsOf(ctx, watch.List, o, live); {
	case err != nil:
		seen.Verdict = failedf("cannot tell whether its pods are gone: %v", err)
	case wanted != o.to && (wanted == 0 || o.to == 0):
		seen.Verdict = failedf("something else has scaled it to %d; stop that first", wanted)
	case tracked && observed < o.live.GetGeneration() && o.Resource.HasStatus:
		seen.Verdict = waitingf("its controller has not seen the change yet")
	case int64(len(pods)) > wanted:
		seen.Verdict = waitingf("%d pods are left, such as %s", len(pods), pods[0])
	case counted > wanted || (counted < wanted && !kube.BuiltInGroup(o.Resource.Group)):
		seen.Verdict = waitingf("its status counts %d replicas, not %d", counted, wanted)
	case wanted > 0:
		seen.Verdict = s.ready(o.Resource, o.live, live, watch.Waited(), o.from != o.to)
	case !o.podless:
		// The watch of its pods may lag behind its own, and a migration may be about to count on there being none.
		pods, err = podsOf(ctx, s.list, o, live)
		if o.podless = err == nil && len(pods) == 0; !o.podless {
			seen.Verdict = waitingf("its pods have not been seen to be gone")
		}
	}
	return seen
}

type lister func(ctx context.Context, r kube.Resource, namespace, selector string) ([]unstructured.Unstructured, error)

func (s scaler) list(ctx context.Context, r kube.Resource, namespace, selector string) ([]unstructured.Unstructured, error) {
	return kube.List(ctx, s.Objects(r, namespace), selector)
}

// podsOf names a workload's pods that may still run. Its status leaves out those that are shutting down.
func podsOf(ctx context.Context, list lister, o *scaled, live *unstructured.Unstructured) (names []string, err error) {
	selector := kube.PodSelector(live)
	if len(o.paths.selector) > 0 {
		selector = kube.Text(live.Object, o.paths.selector...)
	}
	if selector == "" {
		return nil, nil
	}
	pods, err := list(ctx, kube.CoreResource("pods", "Pod"), o.Namespace, selector)
	for i := range pods {
		if phase := kube.Text(pods[i].Object, "status", "phase"); phase != "Succeeded" && phase != "Failed" && belongsTo(&pods[i], o) {
			names = append(names, pods[i].GetName())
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
