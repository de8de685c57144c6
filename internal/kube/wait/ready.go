package wait

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

// Target is an object that has to become ready.
type Target struct {
	Key  kube.Key
	Want *unstructured.Unstructured
	// Applied is the server's answer to Want. If it is nil, the object is taken as it is at the first look.
	Applied *unstructured.Unstructured
	// Changed is set if applying it changed it.
	Changed bool
}

// Ready waits until each object has been ready. It is not looked at again after that, as a Job may be deleted once it is complete.
func Ready(ctx context.Context, s *kube.Session, targets []Target) error {
	targets = slices.Clone(targets)
	all := make([]Status, len(targets))
	return For(ctx, s, func(ctx context.Context, watch *Watch) ([]Status, error) {
		var unread []int
		for i, t := range targets {
			switch {
			case watch.First() && t.Applied != nil:
				all[i] = t.status(s, t.Applied, 0)
			case all[i].State == readiness.Waiting:
				unread = append(unread, i)
			}
			if watch.First() && all[i].State == readiness.Waiting {
				watch.Expect(t.Key)
			}
		}
		kube.Parallel(len(unread), func(n int) { all[unread[n]] = targets[unread[n]].read(ctx, s, watch) })
		return all, nil
	})
}

func (t *Target) read(ctx context.Context, s *kube.Session, watch *Watch) Status {
	live, err := watch.Get(s.About(ctx, t.Key.Ref(), false), t.Key)
	switch {
	case err != nil:
		return Status{Object: t.Key.Ref(), Key: t.Key, Verdict: readiness.Failedf("%v", err)}
	case live == nil:
		return Status{Object: t.Key.Ref(), Key: t.Key, Verdict: readiness.Failedf("was deleted before it was ready")}
	case t.Applied == nil:
		t.Applied = live
	}
	return t.status(s, live, watch.Waited())
}

func (t *Target) status(s *kube.Session, live *unstructured.Unstructured, waited time.Duration) Status {
	return Status{Object: t.Key.Ref(), Key: t.Key, Live: live, Verdict: t.Judge(s, live, waited)}
}

// Judge says how far the target is, given how it is now.
func (t *Target) Judge(s *kube.Session, live *unstructured.Unstructured, waited time.Duration) readiness.Verdict {
	r := t.Key.Resource
	return readiness.Judge(readiness.Subject{
		Want:      cmp.Or(t.Want, new(unstructured.Unstructured)),
		Applied:   t.Applied,
		Live:      live,
		Changed:   t.Changed,
		Waited:    waited,
		BuiltIn:   kube.BuiltInGroup(r.Group),
		HasStatus: r.HasStatus,
		Rule:      s.Settings.ReadyRule(r.GroupKind()),
	})
}

// Unready lists the targets that are not ready, once they have had some time to become so. Each has been read into Applied.
func Unready(ctx context.Context, s *kube.Session, targets []Target, patience time.Duration) []Status {
	// Nothing has just been applied, so no controller is given time to react.
	const longAgo = time.Hour
	var open []Status
	var waiting []Target
	for _, t := range targets {
		if status := t.status(s, t.Applied, longAgo); status.State != readiness.Ready {
			open = append(open, status)
			waiting = append(waiting, t)
		}
	}
	if patience == 0 || len(open) == 0 {
		return open
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	waited, failed := errors.AsType[*Error](Ready(ctx, s, waiting))
	switch {
	case !failed:
		return nil
	case len(waited.Open) == 0: // The time was over before its first look.
		return open
	}
	return waited.Open
}
