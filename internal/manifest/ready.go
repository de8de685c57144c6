package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/progress"
)

const (
	firstPoll   = 50 * time.Millisecond
	longestPoll = 2 * time.Second
	firstReport = 3 * time.Second
	reportEvery = 15 * time.Second
	// statusGrace is how long a custom resource's controller is given to write a first status.
	statusGrace = 2 * time.Second
	hintTimeout = 2 * time.Second
)

type readiness int

const (
	waiting readiness = iota
	ready
	failed
)

// judge is kstatus, but for the cases that it calls current too early.
func judge(o *Outcome, waited time.Duration) (readiness, string) {
	live := o.after
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	switch {
	case kindOf(live) == kindJob:
		return jobState(live)
	case kindOf(live) == kindPod && phase == string(corev1.PodFailed):
		return failed, "failed"
	case live.Object["status"] == nil && o.resource.hasStatus && waited < statusGrace && !scheme.Scheme.Recognizes(live.GroupVersionKind()):
		return waiting, "no status yet"
	}
	switch result, err := status.Compute(live); {
	case err != nil:
		return waiting, err.Error()
	case result.Status == status.CurrentStatus:
		return ready, ""
	case result.Status == status.FailedStatus:
		return failed, "failed: " + result.Message
	default:
		return waiting, result.Message
	}
}

// await waits until each applied object is ready or has failed, and sets the error of every one that is not ready.
func (p *pass) await(ctx context.Context, outcomes []*Outcome) {
	pending := slices.DeleteFunc(slices.Clone(outcomes), func(o *Outcome) bool { return o.err != nil })
	start, nextReport := time.Now(), firstReport
	for pause := firstPoll; ; pause = min(pause*3/2, longestPoll) {
		broken := false
		pending = slices.DeleteFunc(pending, func(o *Outcome) bool {
			state, why := failed, ""
			if o.err == nil {
				state, why = judge(o, time.Since(start))
			}
			if o.why = why; state == failed && o.err == nil {
				o.err = errors.New(why + p.podTrouble(ctx, o.after))
			}
			broken = broken || state == failed
			return state != waiting
		})
		if len(pending) == 0 {
			return
		}
		if time.Since(start) >= nextReport {
			nextReport += reportEvery
			p.reportWaiting(ctx, pending)
		}
		// The step has failed already, and the rest may be waiting for the very object that did.
		if broken || checkpoint.Sleep(ctx, pause) != nil {
			break
		}
		parallel(len(pending), func(i int) { pending[i].refresh(ctx) })
	}
	for i, o := range pending {
		if i < maxListed && ctx.Err() == nil {
			o.hint = p.podTrouble(ctx, o.after)
		}
		o.err = errors.New("not ready: " + o.why + o.hint)
	}
}

func (o *Outcome) refresh(ctx context.Context) {
	switch live, err := get(ctx, o.api, o.after.GetName()); {
	case ctx.Err() != nil:
	case err != nil:
		o.err = err
	case live == nil:
		o.err = errors.New("was deleted before it was ready")
	default:
		o.after = live
	}
}

func (p *pass) reportWaiting(ctx context.Context, pending []*Outcome) {
	mask := p.mask(p.Release, pending)
	for _, o := range pending[:min(len(pending), maxListed)] {
		o.hint = p.podTrouble(ctx, o.after)
		p.progress.Emit(progress.ObjectNotReady{Object: o.Ref, Why: mask.Replace(o.why + o.hint)})
	}
	if len(pending) > maxListed {
		p.progress.Emit(progress.MoreNotReady{Count: len(pending) - maxListed})
	}
}

// podTrouble is what holds up a workload's pods, if the caller may see them.
func (p *pass) podTrouble(ctx context.Context, workload *unstructured.Unstructured) string {
	selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels")
	if len(selector) == 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	list, err := p.client.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(workload.GetNamespace()).
		List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(selector), Limit: 100})
	if err != nil {
		return ""
	}
	for _, item := range list.Items {
		var pod corev1.Pod
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pod) != nil {
			continue
		}
		if trouble := troubleOf(pod.Status); trouble != "" {
			return fmt.Sprintf(" (pod %s: %s)", pod.Name, strings.TrimSpace(trouble))
		}
	}
	return ""
}

func troubleOf(pod corev1.PodStatus) string {
	for _, c := range slices.Concat(pod.InitContainerStatuses, pod.ContainerStatuses) {
		if w := c.State.Waiting; w != nil && w.Reason != "PodInitializing" {
			return w.Reason + " " + w.Message
		}
		if t := c.State.Terminated; t != nil && t.ExitCode != 0 {
			return fmt.Sprintf("container %s exited with %d", c.Name, t.ExitCode)
		}
	}
	for _, c := range pod.Conditions {
		if c.Status == corev1.ConditionFalse && c.Message != "" {
			return c.Message
		}
	}
	return ""
}

// until polls one object until done accepts it. It passes nil for an object that is gone.
func (p *pass) until(ctx context.Context, o *Outcome, what string, done func(live *unstructured.Unstructured) bool) error {
	name := o.before.GetName()
	start, nextReport := time.Now(), firstReport
	for pause := firstPoll; ; pause = min(pause*3/2, longestPoll) {
		live, err := get(ctx, o.api, name)
		if ctx.Err() == nil && (err != nil || done(live)) {
			return err
		}
		if time.Since(start) >= nextReport {
			nextReport += reportEvery
			p.progress.Emit(progress.ObjectInTheWay{Object: o.Ref, Until: what})
		}
		if checkpoint.Sleep(ctx, pause) != nil {
			return fmt.Errorf("has yet %s", what)
		}
	}
}
