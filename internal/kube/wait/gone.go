package wait

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

// Gone waits until those very objects are gone. Its error names what holds each up.
func Gone(ctx context.Context, s *kube.Session, objects []kube.Live) error {
	all := make([]Status, len(objects))
	return For(ctx, s, func(ctx context.Context, watch *Watch) ([]Status, error) {
		var left []int
		var keys []kube.Key
		for i, o := range objects {
			if all[i].State == readiness.Waiting {
				left = append(left, i)
				keys = append(keys, o.Key())
			}
		}
		var found []kube.Found
		if watch.First() {
			found = s.LookUp(ctx, keys...) // Most are gone by now, so it is too early to open watches.
		} else {
			found = watch.lookUp(ctx, keys)
		}
		for n, i := range left {
			all[i] = goneStatus(objects[i], found[n])
			if watch.First() && all[i].State == readiness.Waiting {
				watch.Expect(keys[n])
			}
		}
		return all, nil
	})
}

func (w *Watch) lookUp(ctx context.Context, keys []kube.Key) []kube.Found {
	found := make([]kube.Found, len(keys))
	kube.Parallel(len(keys), func(i int) {
		live, err := w.Get(ctx, keys[i])
		found[i].Err = err
		if live != nil {
			found[i].Live = new(kube.LiveOf(keys[i].Resource, live))
		}
	})
	return found
}

func goneStatus(deleted kube.Live, now kube.Found) Status {
	status := Status{Object: deleted.Ref(), InTheWay: true}
	switch {
	case apierrors.IsNotFound(now.Err):
		// Its CRD may have just been deleted, which discovery is about to show.
		status.Verdict = readiness.Waitingf("to be gone; the last answer did not say that it is: %v", now.Err)
	case now.Err != nil:
		status.Verdict = readiness.Failedf("%v", now.Err)
	case now.Live == nil || now.Live.UID != deleted.UID:
		status.State = readiness.Ready
	case len(now.Live.Finalizers) > 0:
		status.Verdict = readiness.Waitingf("to be gone; it has the finalizer %s", strings.Join(now.Live.Finalizers, " and "))
	case deleted.Resource.Kind == "Namespace":
		status.Verdict = readiness.Waitingf("to be gone; kubectl describe namespace says what is left in it")
	default:
		status.Verdict = readiness.Waitingf("to be gone")
	}
	return status
}
