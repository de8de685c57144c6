// Package wait has the one loop in which step waits for objects: until they are ready, gone, finished or as an action wants them.
package wait

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/progress"
)

const (
	reportEvery = 15 * time.Second
	// maxContainers is how many containers have their lines shown for one wait.
	maxContainers = 3
)

// Status is how one object, or one choice that matches none, stands at one look.
type Status struct {
	Object kube.Ref
	// Key is set by [Ready].
	Key kube.Key
	readiness.Verdict
	// Live, if set, has its pods looked at when it is not ready.
	Live *unstructured.Unstructured
	// InTheWay is set if the object has to go or to finish. Its Why then says which, such as "to be gone".
	InTheWay bool
}

// Problem says what is wrong with an object that is not ready.
func (s Status) Problem() string {
	switch {
	case s.State == readiness.Failed:
		return s.Why
	case s.InTheWay:
		return "has yet " + s.Why
	}
	return "not ready: " + s.Why
}

// Error is a failure of objects, with the last lines of the containers behind it.
type Error struct {
	Cause error
	// Open are the objects that failed, and then those that were not ready yet.
	Open []Status
	Last []pods.LastLines
}

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Look says how the awaited objects stand. It reads them through the watch.
type Look func(ctx context.Context, watch *Watch) ([]Status, error)

// For looks until all is ready at once. If something fails or ctx ends, it returns an [Error].
// It waits no longer for the rest then, as they may be waiting for the very object that has failed.
func For(ctx context.Context, s *kube.Session, look Look) error {
	w := &waiter{
		Session:     s,
		watch:       NewWatch(ctx, s.Client),
		nextReport:  kube.FirstReport,
		inspections: map[kube.Ref]*pods.Inspection{},
		versions:    map[kube.Ref]string{},
	}
	defer w.watch.Stop()
	var open []Status
	for {
		all, err := look(ctx, w.watch)
		if ctx.Err() != nil {
			return w.failure(ctx, open)
		}
		if err != nil {
			return err
		}
		failed := inState(all, readiness.Failed)
		open = slices.Concat(failed, inState(all, readiness.Waiting))
		if len(open) == 0 {
			w.warnOfCaveats(all)
			return nil
		}
		w.catchLines(ctx, open)
		if len(failed) > 0 {
			return w.failure(ctx, open)
		}
		w.report(ctx, open, len(all))
		if w.watch.rest(ctx) != nil {
			return w.failure(ctx, open)
		}
	}
}

func inState(all []Status, state readiness.State) []Status {
	var found []Status
	for _, s := range all {
		if s.State == state {
			found = append(found, s)
		}
	}
	return found
}

// waiter is what one wait remembers between its looks.
type waiter struct {
	*kube.Session
	watch       *Watch
	nextReport  time.Duration
	inspections map[kube.Ref]*pods.Inspection
	versions    map[kube.Ref]string // the resourceVersions at which lines were last caught
}

func (w *waiter) warnOfCaveats(ready []Status) {
	for _, s := range ready {
		if s.Why != "" {
			w.Warnf("%s: %s", s.Object, s.Why)
		}
	}
}

func (w *waiter) inspect(ctx context.Context, s Status, withLines bool) pods.Inspection {
	if w.inspections[s.Object] == nil {
		w.inspections[s.Object] = new(pods.Inspection)
	}
	if s.Live != nil && ctx.Err() == nil {
		w.inspections[s.Object].Update(ctx, w.Session, s.Live, withLines)
	}
	return *w.inspections[s.Object]
}

// catchLines is for a Job that restarts its containers. It deletes their pods as it fails, so their lines are taken as they come.
func (w *waiter) catchLines(ctx context.Context, open []Status) {
	restarting := slices.DeleteFunc(slices.Clone(open), func(s Status) bool {
		return s.Live == nil || kube.Text(s.Live.Object, "spec", "template", "spec", "restartPolicy") != "OnFailure"
	})
	for _, s := range restarting[:min(len(restarting), kube.MaxListed)] {
		if w.watch.Timely() || s.Live.GetResourceVersion() != w.versions[s.Object] {
			w.versions[s.Object] = s.Live.GetResourceVersion()
			w.inspect(ctx, s, true)
		}
	}
}

// report says what is awaited, if it is time to.
func (w *waiter) report(ctx context.Context, open []Status, total int) {
	if w.watch.Waited() < w.nextReport {
		return
	}
	w.nextReport = w.watch.Waited() + reportEvery
	for i, s := range open[:min(len(open), kube.MaxListed)] {
		// Looking at pods costs a request for each object. Where very many wait, they mostly share a cause.
		if i == 0 || len(open) <= kube.MaxListed {
			s.Why += w.inspect(ctx, s, false).Hint
		}
		if s.InTheWay {
			w.Emit(progress.ObjectInTheWay{Object: s.Object, Until: s.Why})
		} else {
			w.Emit(progress.ObjectNotReady{Object: s.Object, Why: s.Why})
		}
	}
	if len(open) > kube.MaxListed {
		w.Emit(progress.MoreNotReady{Count: len(open) - kube.MaxListed})
	}
	if total > len(open) {
		w.Emit(progress.Counted{What: "are as awaited", Done: total - len(open), Total: total})
	}
}

// failure has the last state of what was not ready. It looks at their pods even if ctx has ended.
func (w *waiter) failure(ctx context.Context, open []Status) error {
	looking, cancel := w.Afterwards(ctx)
	defer cancel()
	failure := &Error{Open: open}
	lines := make([]string, len(open))
	for i := range open {
		if i < kube.MaxListed {
			wantLines := len(failure.Last) < maxContainers
			found := w.inspect(looking, open[i], wantLines)
			open[i].Why += found.Hint
			if wantLines && found.Last.Text != "" {
				failure.Last = append(failure.Last, found.Last)
			}
		}
		lines[i] = fmt.Sprintf("%s: %s", open[i].Object, open[i].Problem())
	}
	failure.Cause = kube.Failure(ctx, lines)
	return failure
}
