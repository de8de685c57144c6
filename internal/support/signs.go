package support

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/pods"
)

// This file reads why an object is not ready. It takes single fields, and never a whole object.

const (
	maxPods   = 3
	maxEvents = 10
)

// Describe gives an object with its conditions and Events, and after it some of its pods. Nothing of that is masked yet.
// With an error, it still returns what could be read.
func Describe(ctx context.Context, c *kube.Client, live *unstructured.Unstructured, state ObjectState) ([]Object, error) {
	own := Object{Kind: live.GetKind(), Namespace: live.GetNamespace(), Name: live.GetName(), State: state}
	for _, condition := range kube.MapsAt(live.Object, "status.conditions") {
		own.Conditions = append(own.Conditions, Sign{
			What:    kube.Text(condition, "type") + "=" + kube.Text(condition, "status"),
			Reason:  kube.Text(condition, "reason"),
			Message: kube.Text(condition, "message"),
			At:      kube.Text(condition, "lastTransitionTime"),
		})
	}
	var errs [2 + maxPods]error
	own.Events, errs[0] = eventsOf(ctx, c, live)
	var troubled []corev1.Pod
	troubled, errs[1] = pods.Troubled(ctx, c, live)
	found := []Object{own}
	for i, pod := range troubled[:min(len(troubled), maxPods)] {
		if pod.UID == live.GetUID() {
			found[0].Containers = containersOf(pod)
			continue
		}
		one := Object{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, State: NotReady, Containers: containersOf(pod)}
		for _, condition := range pod.Status.Conditions {
			if condition.Status != corev1.ConditionTrue {
				one.Conditions = append(one.Conditions, Sign{What: fmt.Sprint(condition.Type, "=", condition.Status), Reason: condition.Reason, Message: condition.Message})
			}
		}
		one.Events, errs[2+i] = eventsOf(ctx, c, &pod)
		found = append(found, one)
	}
	return found, cmp.Or(errs[:]...)
}

// containersOf leaves out what a container has written as it ended, which may be its log.
func containersOf(pod corev1.Pod) (signs []Sign) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil {
			signs = append(signs, Sign{What: c.Name, Reason: waiting.Reason, Message: waiting.Message})
		}
		if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil && ended.ExitCode != 0 {
			signs = append(signs, Sign{What: fmt.Sprintf("%s exited with %d", c.Name, ended.ExitCode), Reason: ended.Reason})
		}
	}
	return signs
}

// eventsOf lists the latest, oldest first.
func eventsOf(ctx context.Context, c *kube.Client, o metav1.Object) (signs []Sign, err error) {
	list, err := c.ListWith(ctx, kube.Events(), o.GetNamespace(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + fields.EscapeValue(o.GetName())})
	if err != nil {
		return nil, err
	}
	for _, event := range list.Items {
		e := event.Object
		if uid := kube.Text(e, "involvedObject", "uid"); uid == "" || uid == string(o.GetUID()) {
			at := cmp.Or(kube.Text(e, "lastTimestamp"), kube.Text(e, "eventTime"), kube.Text(e, "metadata", "creationTimestamp"))
			signs = append(signs, Sign{What: kube.Text(e, "type"), Reason: kube.Text(e, "reason"), Message: kube.Text(e, "message"), At: at})
		}
	}
	slices.SortStableFunc(signs, func(a, b Sign) int { return cmp.Compare(a.At, b.At) })
	return signs[max(0, len(signs)-maxEvents):], nil
}

// Mask passes all text through a mask. Unless that knows every secret, it drops the messages.
func (f *Findings) Mask(mask func(string) string, knowsAll bool) {
	for i := range f.Helm {
		h := &f.Helm[i]
		h.Namespace = mask(h.Namespace)
		h.Release = mask(h.Release)
		h.Chart = mask(h.Chart)
	}
	for i := range f.Unready {
		o := &f.Unready[i]
		o.Namespace = mask(o.Namespace)
		o.Name = mask(o.Name)
		for _, signs := range [][]Sign{o.Conditions, o.Containers, o.Events} {
			for n, s := range signs {
				signs[n] = Sign{What: mask(s.What), At: s.At}
				if knowsAll || oneWord.MatchString(s.Reason) {
					signs[n].Reason = mask(s.Reason)
				}
				if knowsAll {
					signs[n].Message = mask(s.Message)
				}
			}
		}
	}
	for i, gap := range f.Gaps {
		f.Gaps[i] = mask(gap)
	}
}

var oneWord = regexp.MustCompile(`^[A-Za-z]*$`)
