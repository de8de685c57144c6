// Package pods finds a workload's pods, and what is wrong with them, as far as the runner may see them.
package pods

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/step-upgrade/step/internal/kube"
)

// Selector is the selector of a workload's pods, or "" if it has none in the usual form.
func Selector(live *unstructured.Unstructured) string {
	entries, _, _ := unstructured.NestedMap(live.Object, "spec", "selector")
	if live.GetKind() == "ReplicationController" {
		entries = map[string]any{"matchLabels": entries}
	}
	var selector metav1.LabelSelector
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(entries, &selector) // A selector of another shape stays empty.
	matching, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return matching.String()
}

// HasEnded reports a pod that will not run again.
func HasEnded(pod *unstructured.Unstructured) bool {
	phase := corev1.PodPhase(kube.Text(pod.Object, "status", "phase"))
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// AtWork reports whether a Pod, or one of a workload's, has a container that runs now, or has just ended well and has no successor that waits.
func AtWork(ctx context.Context, c *kube.Client, live *unstructured.Unstructured) (bool, error) {
	pods, err := newest(ctx, c, live)
	inPhase := func(phase corev1.PodPhase) bool {
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == phase })
	}
	return slices.ContainsFunc(pods, works) || (inPhase(corev1.PodSucceeded) && !inPhase(corev1.PodPending)), err
}

// Census counts a Job's pods.
type Census struct {
	All int
	// Started have had a container that ran, and Running have one now.
	Started, Running int
}

// CountOf counts the pods of a Job, or a Pod itself.
func CountOf(ctx context.Context, c *kube.Client, live *unstructured.Unstructured) (Census, error) {
	pods, err := newest(ctx, c, live)
	return census(pods), err
}

// CountLeft counts those that a Job which is gone has left.
func CountLeft(ctx context.Context, c *kube.Client, job kube.Key) (Census, error) {
	pods, err := selected(ctx, c, job.Namespace, "job-name="+job.Name)
	return census(pods), err
}

func census(pods []corev1.Pod) Census {
	count := Census{All: len(pods)}
	for _, pod := range pods {
		ended := slices.ContainsFunc(containersOf(pod.Status), func(c corev1.ContainerStatus) bool {
			return c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
		})
		running := works(pod) || (pod.Status.Phase == corev1.PodRunning && len(containersOf(pod.Status)) == 0)
		if running {
			count.Running++
		}
		if running || ended {
			count.Started++
		}
	}
	return count
}

// works leaves out sidecars, which run whether or not the rest can start.
func works(pod corev1.Pod) bool {
	return slices.ContainsFunc(containersOf(pod.Status), func(status corev1.ContainerStatus) bool {
		sidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
			return c.Name == status.Name && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
		})
		return status.State.Running != nil && !sidecar
	})
}

func containersOf(pod corev1.PodStatus) []corev1.ContainerStatus {
	return slices.Concat(pod.InitContainerStatuses, pod.ContainerStatuses)
}

// newest lists up to 100 of an object's pods, newest first.
func newest(ctx context.Context, c *kube.Client, live *unstructured.Unstructured) ([]corev1.Pod, error) {
	if live.GetKind() == "Pod" {
		return typed([]unstructured.Unstructured{*live})
	}
	selector := Selector(live)
	if selector == "" {
		return nil, nil
	}
	return selected(ctx, c, live.GetNamespace(), selector)
}

func selected(ctx context.Context, c *kube.Client, namespace, selector string) ([]corev1.Pod, error) {
	list, err := c.Objects(kube.Pods(), namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 100})
	if err != nil {
		return nil, err
	}
	return typed(list.Items)
}

func typed(items []unstructured.Unstructured) ([]corev1.Pod, error) {
	pods := make([]corev1.Pod, len(items))
	for i, item := range items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pods[i]); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods, nil
}
