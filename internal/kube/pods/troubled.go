package pods

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
)

// Troubled lists those of a workload's pods that something holds up, newest first.
func Troubled(ctx context.Context, c *kube.Client, live *unstructured.Unstructured) ([]corev1.Pod, error) {
	pods, err := newest(ctx, c, live)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || (pod.Status.Phase != corev1.PodFailed && troubleOf(pod.Status).why == "")
	}), err
}
