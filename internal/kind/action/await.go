package action

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/progress"
)

// sighting is how one object, or one choice that matches none, stands at one look.
type sighting struct {
	what fmt.Stringer
	live *unstructured.Unstructured // nil if there is none
	readiness.Verdict
}

// NotReadyError is a wait that failed, with the last lines of the containers behind that.
type NotReadyError struct {
	error
	Last []kube.LastLines
}

func (e *NotReadyError) Unwrap() error { return e.error }

// inspectAllowance is how long the pods are looked at once a wait has run out of time.
const inspectAllowance = time.Second

// await looks until all is ready at once, something has failed, or ctx ends. Its error has the last state of what was not ready.
func (j job) await(ctx context.Context, watch *kube.Watch, look func() ([]sighting, error)) error {
	var open []sighting
	for {
		all, err := look()
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		open = slices.DeleteFunc(slices.Clone(all), func(s sighting) bool { return s.State == readiness.Ready })
		if failed := slices.DeleteFunc(slices.Clone(open), func(s sighting) bool { return s.State != readiness.Failed }); len(failed) > 0 {
			return j.notReady(ctx, failed)
		}
		if len(open) == 0 {
			for _, s := range all {
				if s.Why != "" {
					j.Warnf("%s: %s", s.what, s.Why)
				}
			}
			return nil
		}
		if watch.Due() {
			j.reportWaiting(ctx, open, len(all))
		}
		if watch.Rest(ctx) != nil {
			break
		}
	}
	return j.notReady(ctx, open)
}

func (j job) inspect(ctx context.Context, s sighting, withLines bool) (pods kube.Inspection) {
	if s.live != nil && ctx.Err() == nil {
		j.Inspect(ctx, s.live, &pods, withLines)
	}
	return pods
}

func (j job) reportWaiting(ctx context.Context, open []sighting, total int) {
	for i, s := range open[:min(len(open), kube.MaxListed)] {
		if i < kube.Inspected(len(open)) {
			s.Why += j.inspect(ctx, s, false).Hint
		}
		j.Emit(progress.ObjectNotReady{Object: s.what, Why: s.Why})
	}
	if total > 1 {
		j.Emit(progress.Counted{What: "are as awaited", Done: total - len(open), Total: total})
	}
}

func (j job) notReady(ctx context.Context, open []sighting) error {
	looking := ctx
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		looking, cancel = context.WithTimeout(context.WithoutCancel(ctx), inspectAllowance)
		defer cancel()
	}
	failure := new(NotReadyError)
	var lines []string
	for i, s := range open {
		var pods kube.Inspection
		if i < kube.MaxContainers {
			pods = j.inspect(looking, s, true)
		}
		if lines = append(lines, fmt.Sprintf("%s: %s%s", s.what, s.Why, pods.Hint)); pods.Last.Text != "" {
			failure.Last = append(failure.Last, pods.Last)
		}
	}
	failure.error = kube.Failure(ctx, lines)
	return failure
}

// ready judges an object as a manifest step would, given how it was at first sight.
func (j job) ready(r kube.Resource, first, live *unstructured.Unstructured, waited time.Duration, changed bool) readiness.Verdict {
	return readiness.Judge(readiness.Subject{
		Want: &unstructured.Unstructured{}, Applied: first, Live: live, Waited: waited, Changed: changed,
		BuiltIn: kube.BuiltInGroup(r.Group), HasStatus: r.HasStatus, Rule: j.Settings.ReadyRule(r.GroupKind()),
	})
}

func waitingf(format string, args ...any) readiness.Verdict {
	return readiness.Verdict{State: readiness.Waiting, Why: fmt.Sprintf(format, args...)}
}

func failedf(format string, args ...any) readiness.Verdict {
	return readiness.Verdict{State: readiness.Failed, Why: fmt.Sprintf(format, args...)}
}
