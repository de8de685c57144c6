package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// This file finds out what is wrong with a workload's pods, if the runner may see them.

const (
	inspectTimeout = 2 * time.Second
	// shownLines is how many of a container's lines are shown, unless keepLog asks for more.
	shownLines  = 20
	maxLogBytes = 64 << 10
	// MaxContainers is how many containers have their lines shown for one step.
	MaxContainers = 3
)

// LastLines are those of a container that has failed, with Secret values masked.
type LastLines struct{ Pod, Container, Text string }

// trouble is what holds up one pod. Container is set if one has run and has lines to show.
type trouble struct {
	why, container string
	previous       bool
}

// Inspection is what holds up the newest troubled pod of an object.
type Inspection struct {
	// Hint ends a sentence on why the object is not ready.
	Hint string
	Last LastLines
}

// Inspect brings an inspection up to date. What cannot be read stays as it was.
func (s *Session) Inspect(ctx context.Context, live *unstructured.Unstructured, found *Inspection, withLines bool) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	pods, err := s.somePodsOf(ctx, live)
	if err == nil {
		found.Hint = ""
	}
	var first *corev1.Pod
	var worst trouble
	for i, pod := range pods {
		if t := troubleOf(pod.Status); t.why != "" && (first == nil || (worst.container == "" && t.container != "")) {
			first, worst = &pods[i], t
		}
	}
	if first != nil {
		found.Hint = fmt.Sprintf(" (pod %s: %s%s)", first.Name, strings.TrimSpace(worst.why), outdated(live, first))
	}
	if withLines && worst.container != "" {
		var text []byte
		text, err = s.Discovery.RESTClient().Get().AbsPath("/api/v1/namespaces", first.Namespace, "pods", first.Name, "log").
			Param("container", worst.container).Param("previous", strconv.FormatBool(worst.previous)).
			Param("tailLines", strconv.Itoa(max(shownLines, s.KeepLog))).DoRaw(ctx)
		if err == nil && len(text) > 0 {
			whole := s.Mask.Message(string(text))
			found.Last = LastLines{Pod: first.Name, Container: worst.container, Text: whole[max(0, len(whole)-maxLogBytes):]}
		}
	}
	if withLines && apierrors.IsForbidden(err) {
		s.Warnf("to show why pods fail in %s, the runner needs to list pods and get pods/log there", live.GetNamespace())
	}
}

// HasStarted reports whether a Pod, or one of a workload's, has a container that runs now, or that has just ended well.
func (s *Session) HasStarted(ctx context.Context, live *unstructured.Unstructured) (bool, error) {
	pods, err := s.somePodsOf(ctx, live)
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
			func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	}), err
}

// somePodsOf lists up to 100 of an object's pods, newest first.
func (s *Session) somePodsOf(ctx context.Context, live *unstructured.Unstructured) ([]corev1.Pod, error) {
	items := []unstructured.Unstructured{*live}
	if live.GetKind() != "Pod" {
		selector := PodSelector(live)
		if selector == "" {
			return nil, nil
		}
		list, err := s.Core("pods", live.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 100})
		if err != nil {
			return nil, err
		}
		items = list.Items
	}
	pods := make([]corev1.Pod, len(items))
	for i, item := range items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pods[i]); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods, nil
}

// outdated explains a StatefulSet that has been fixed, and waits for ever for a pod of its broken revision.
func outdated(live *unstructured.Unstructured, pod *corev1.Pod) string {
	if revision := Text(live.Object, "status", "updateRevision"); live.GetKind() != "StatefulSet" || revision == "" || pod.Labels[appsv1.StatefulSetRevisionLabel] == revision {
		return ""
	}
	return "; it is from an older revision, and a StatefulSet does not replace a pod that is not ready, so delete it"
}

func troubleOf(pod corev1.PodStatus) (t trouble) {
	for _, c := range slices.Concat(pod.InitContainerStatuses, pod.ContainerStatuses) {
		switch crashed := c.LastTerminationState.Terminated != nil; {
		case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
			return trouble{why: fmt.Sprintf("container %s exited with %d", c.Name, c.State.Terminated.ExitCode), container: c.Name}
		case c.State.Waiting != nil && c.State.Waiting.Reason != "PodInitializing":
			if t = (trouble{why: c.State.Waiting.Reason + " " + c.State.Waiting.Message}); crashed {
				t.container, t.previous = c.Name, true
			}
			return t
		case c.State.Running != nil && !c.Ready && t.container == "":
			t = trouble{why: fmt.Sprintf("container %s is not ready", c.Name), container: c.Name, previous: crashed}
		}
	}
	for _, c := range pod.Conditions {
		if t.why == "" && c.Status == corev1.ConditionFalse {
			t.why = c.Message
		}
	}
	return t
}

// PodSelector is the selector of a workload's pods, or "" if it has none in the usual form.
func PodSelector(live *unstructured.Unstructured) string {
	var selector metav1.LabelSelector
	entries, _, _ := unstructured.NestedMap(live.Object, "spec", "selector")
	if live.GetKind() == "ReplicationController" {
		entries = map[string]any{"matchLabels": entries}
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(entries, &selector) // A selector of another shape stays empty.
	matching, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return matching.String()
}
