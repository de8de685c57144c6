package runner_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/fleet/runner"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// gateAfter waits a minute for some clusters, which are pending if they answer with [pending].
func gateAfter(clusters int) *runner.Runner {
	first := fleet.Wave{Wave: steps.Wave{Name: "first"}}
	for i := range clusters {
		first.Contexts = append(first.Contexts, fmt.Sprint("c", i))
	}
	waves := fleet.Waves{first, {Wave: steps.Wave{Name: "second"}}}
	return &runner.Runner{Input: fleet.Input{Waves: waves, Role: fleet.Gate}, Wait: time.Minute, Show: func(fleet.Decision) {}}
}

func pending() fleet.Sight {
	return fleet.Sight{Situation: plan.Situation{Record: checkpoint.New("app")}}
}

func TestMoreClustersTakeNoMoreDecisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		decisions := map[int]int{}
		for _, clusters := range []int{10, 100} {
			r := gateAfter(clusters)
			r.Look = func(context.Context, string) fleet.Sight { return pending() }
			r.Show = func(fleet.Decision) { decisions[clusters]++ }
			if _, err := r.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if decisions[100] > decisions[10]*11/10 {
			t.Errorf("the decisions, by the number of clusters, are %v", decisions)
		}
	})
}

func TestASilentClusterDoesNotHoldBackTheAnswersOfOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := gateAfter(2)
		var looks atomic.Int32
		r.Look = func(ctx context.Context, name string) fleet.Sight {
			if looks.Add(1) <= 2 {
				return pending()
			}
			if name == "c0" {
				<-ctx.Done()
			}
			return fleet.Sight{Error: "no route"}
		}
		began := time.Now()
		var noticed time.Duration
		r.Show = func(d fleet.Decision) {
			if noticed == 0 && d.Clusters[1].State == fleet.Unreachable {
				noticed = time.Since(began)
			}
		}
		if _, err := r.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		if noticed == 0 || noticed > 6*time.Second {
			t.Errorf("the answer of c1 was noticed after %s", noticed)
		}
	})
}
