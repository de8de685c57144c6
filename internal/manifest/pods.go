package manifest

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

	"github.com/step-upgrade/step/internal/kube"
)

// This file finds out what is wrong with a workload's pods, if the runner may see them.

const (
	inspectTimeout = 2 * time.Second
	// shownLines is how many of a container's lines are shown, unless keepLog asks for more.
	shownLines    = 20
	maxLogBytes   = 64 << 10
	maxContainers = 3 // whose lines are shown for one step
)

// LastLines are those of a container that has failed, with Secret values masked.
type LastLines struct{ Pod, Container, Text string }

// trouble is what holds up one pod. Container is set if one has run and has lines to show.
type trouble struct {
	why, container string
	previous       bool
}

// LastLines fetches those of the failing containers behind a step's failure.
func (a *Applier) LastLines(ctx context.Context, outcomes []*Outcome) (found []LastLines) {
	for _, o := range outcomes {
		if o.err == nil || o.why == "" || len(found) == maxContainers {
			continue
		}
		if a.inspect(ctx, o, true); o.lastLines.Text != "" {
			found = append(found, o.lastLines)
		}
	}
	return found
}

// inspect notes what holds up the newest troubled pod of an object and, if asked, its container's last lines.
func (a *Applier) inspect(ctx context.Context, o *Outcome, withLines bool) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	pods, err := a.podsOf(ctx, o.after)
	if err == nil {
		o.hint = ""
	}
	var first *corev1.Pod
	var worst trouble
	for i, pod := range pods {
		if t := troubleOf(pod.Status); t.why != "" && (first == nil || (worst.container == "" && t.container != "")) {
			first, worst = &pods[i], t
		}
	}
	if first != nil {
		o.hint = fmt.Sprintf(" (pod %s: %s%s)", first.Name, strings.TrimSpace(worst.why), outdated(o.after, first))
	}
	if withLines && worst.container != "" {
		var text []byte
		text, err = a.Discovery.RESTClient().Get().AbsPath("/api/v1/namespaces", first.Namespace, "pods", first.Name, "log").
			Param("container", worst.container).Param("previous", strconv.FormatBool(worst.previous)).
			Param("tailLines", strconv.Itoa(max(shownLines, a.settings.KeepLog))).DoRaw(ctx)
		if err == nil && len(text) > 0 {
			whole := a.Mask.Message(string(text))
			o.lastLines = LastLines{Pod: first.Name, Container: worst.container, Text: whole[max(0, len(whole)-maxLogBytes):]}
		}
	}
	if withLines && apierrors.IsForbidden(err) {
		a.Warnf("to show why pods fail in %s, the runner needs to list pods and get pods/log there", o.after.GetNamespace())
	}
}

// podsOf lists an object's pods, newest first.
func (a *Applier) podsOf(ctx context.Context, live *unstructured.Unstructured) ([]corev1.Pod, error) {
	items := []unstructured.Unstructured{*live}
	if kindOf(live) != kindPod {
		var selector metav1.LabelSelector
		entries, _, _ := unstructured.NestedMap(live.Object, "spec", "selector")
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(entries, &selector) // A selector of another shape stays empty.
		matching, err := metav1.LabelSelectorAsSelector(&selector)
		if err != nil || matching.Empty() {
			return nil, err
		}
		list, err := a.Core("pods", live.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: matching.String(), Limit: 100})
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
	if revision := kube.Text(live.Object, "status", "updateRevision"); kindOf(live) != kindStatefulSet || revision == "" || pod.Labels[appsv1.StatefulSetRevisionLabel] == revision {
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
