package wait

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/progress"
)

// follow waits for up to a minute for objects whose states, look by look, are the letters w, r and f. The last letter lasts.
func follow(t *testing.T, objects ...string) (looks int, log []progress.Event, err error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errors.New("timed out"))
		defer cancel()
		session := &kube.Session{
			Notices:    &kube.Notices{Sink: func(e progress.Event) { log = append(log, e) }},
			Afterwards: context.WithCancel,
		}
		err = For(ctx, session, func(context.Context, *Watch) (all []Status, _ error) {
			for i, states := range objects {
				state := map[byte]readiness.State{'r': readiness.Ready, 'f': readiness.Failed}[states[min(looks, len(states)-1)]]
				status := Status{Object: kube.Ref{Kind: "Thing", Name: strconv.Itoa(i)}, Verdict: readiness.Verdict{State: state}}
				if state != readiness.Ready {
					status.Why = "because"
				}
				all = append(all, status)
			}
			looks++
			return all, nil
		})
	})
	return looks, log, err
}

func TestAllHasToBeReadyAtOnce(t *testing.T) {
	if looks, _, err := follow(t, "rwwr", "wrrr"); looks != 4 || err != nil {
		t.Errorf("got %v after %d looks", err, looks)
	}
}

func TestAFailureEndsTheWaitAndComesFirst(t *testing.T) {
	looks, _, err := follow(t, "w", "r", "wwf")
	if want := "2 objects failed\nThing 2: because\nThing 0: not ready: because"; looks != 3 || fmt.Sprint(err) != want {
		t.Errorf("got %q after %d looks", err, looks)
	}
}

func TestATimeoutHasTheLastStateAndFewReports(t *testing.T) {
	_, log, err := follow(t, "w")
	if want := "timed out\nThing 0: not ready: because"; fmt.Sprint(err) != want {
		t.Errorf("got %q", err)
	}
	report := progress.ObjectNotReady{Object: kube.Ref{Kind: "Thing", Name: "0"}, Why: "because"}
	if !slices.Equal(log, []progress.Event{report, report, report, report}) {
		t.Errorf("the log has %v", log)
	}
}
