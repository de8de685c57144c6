package pods

import (
	"cmp"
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

	"github.com/step-upgrade/step/internal/kube"
)

const (
	inspectTimeout = 2 * time.Second
	// shownLines is how many of a container's lines are shown, unless keepLog asks for more.
	shownLines = 20
)

// LastLines are those of a container that has failed. They are not masked yet.
type LastLines struct{ Pod, Container, Text string }

// Inspection is what holds up the newest troubled pod of an object.
type Inspection struct {
	// Hint ends a sentence on why the object is not ready.
	Hint string
	Last LastLines
}

// Update looks at an object's pods again. What cannot be read stays as it was.
func (found *Inspection) Update(ctx context.Context, s *kube.Session, live *unstructured.Unstructured, withLines bool) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	pods, err := newest(ctx, s.Client, live)
	if err == nil {
		found.Hint = ""
	}
	pod, worst := mostTelling(pods)
	if pod != nil {
		found.Hint = fmt.Sprintf(" (pod %s: %s%s)", pod.Name, strings.TrimSpace(worst.why), outdated(live, pod))
	}
	if err == nil && len(pods) == 0 && Selector(live) != "" {
		found.explainNoPod(ctx, s, live, withLines)
	}
	if !withLines {
		return
	}
	if worst.container != "" {
		err = found.readLines(ctx, s, pod, worst)
	}
	if apierrors.IsForbidden(err) {
		s.Warnf("to show why pods fail in %s, the runner needs to list pods and get pods/log there", live.GetNamespace())
	}
}

// explainNoPod finds the Event in which a controller says why it cannot make a pod.
func (found *Inspection) explainNoPod(ctx context.Context, s *kube.Session, live *unstructured.Unstructured, last bool) {
	selector := "reason=FailedCreate,involvedObject.uid=" + string(live.GetUID())
	events, err := s.Objects(kube.Events(), live.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: selector})
	if apierrors.IsForbidden(err) && last {
		s.Warnf("to show why %s has no pod, the runner needs to list events there", kube.RefOf(live))
	}
	if err != nil || len(events.Items) == 0 {
		return
	}
	newest := slices.MaxFunc(events.Items, func(a, b unstructured.Unstructured) int {
		return cmp.Compare(kube.Text(a.Object, "lastTimestamp"), kube.Text(b.Object, "lastTimestamp"))
	})
	found.Hint = fmt.Sprintf(" (it has no pod: %s)", kube.Text(newest.Object, "message"))
}

func (found *Inspection) readLines(ctx context.Context, s *kube.Session, pod *corev1.Pod, t trouble) error {
	text, err := s.RawGet("/api/v1/namespaces", pod.Namespace, "pods", pod.Name, "log").
		Param("container", t.container).
		Param("previous", strconv.FormatBool(t.previous)).
		Param("tailLines", strconv.Itoa(max(shownLines, s.Settings.KeepLog))).
		DoRaw(ctx)
	if err == nil && len(text) > 0 {
		found.Last = LastLines{Pod: pod.Name, Container: t.container, Text: string(text)}
	}
	return err
}

// trouble is what holds up one pod. container is set if one has run and has lines to show.
type trouble struct {
	why, container string
	previous       bool
}

// mostTelling is the first troubled pod that has lines to show, or else the first troubled one, or nil.
func mostTelling(pods []corev1.Pod) (*corev1.Pod, trouble) {
	var first *corev1.Pod
	var firstTrouble trouble
	for i := range pods {
		t := troubleOf(pods[i].Status)
		if t.container != "" {
			return &pods[i], t
		}
		if t.why != "" && first == nil {
			first = &pods[i]
			firstTrouble = t
		}
	}
	return first, firstTrouble
}

func troubleOf(pod corev1.PodStatus) trouble {
	var t trouble
	for _, c := range containersOf(pod) {
		crashed := c.LastTerminationState.Terminated != nil
		switch {
		case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
			return trouble{why: fmt.Sprintf("container %s exited with %d", c.Name, c.State.Terminated.ExitCode), container: c.Name}
		case c.State.Waiting != nil && c.State.Waiting.Reason != "PodInitializing":
			why := c.State.Waiting.Reason + " " + c.State.Waiting.Message
			if crashed {
				return trouble{why: why, container: c.Name, previous: true}
			}
			return trouble{why: why}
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

// outdated explains a StatefulSet that has been fixed, and waits for ever for a pod of its broken revision.
func outdated(live *unstructured.Unstructured, pod *corev1.Pod) string {
	revision := kube.Text(live.Object, "status", "updateRevision")
	if live.GetKind() != "StatefulSet" || revision == "" || pod.Labels[appsv1.StatefulSetRevisionLabel] == revision {
		return ""
	}
	return "; it is from an older revision, and a StatefulSet does not replace a pod that is not ready, so delete it"
}
