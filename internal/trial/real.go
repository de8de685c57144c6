package trial

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/version"
)

// This file tests on a cluster with real pods. That cannot be put back, so there is one pass.

// refuseRecords keeps the test away from a cluster that step looks after.
func refuseRecords(ctx context.Context, core typedcorev1.CoreV1Interface) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	records, err := core.ConfigMaps("").List(ctx, metav1.ListOptions{LabelSelector: store.RecordLabel, Limit: 5})
	if err != nil {
		return fmt.Errorf("cannot tell whether the cluster has a record: %w", err)
	} else if len(records.Items) == 0 {
		return nil
	}
	refusal := &plan.Refusal{
		Cause: plan.HasRecord, Headline: "this cluster has a record, so it may be in use",
		Offers: []plan.Offer{plan.Advise("Make a new cluster for each test, as with: kind create cluster")},
	}
	for _, record := range records.Items {
		refusal.Evidence = append(refusal.Evidence, plan.Fact{Label: "found", Text: "ConfigMap " + record.Namespace + "/" + record.Name})
	}
	return refusal
}

// pass is the one run of an upgrade, over many processes.
type pass struct {
	*upgradeTest
	ran    []*stepRun
	trials map[steps.ID]int
	// fault is how the last process was killed, and faulty that step.
	fault  *Fault
	faulty steps.ID
}

func (t *tester) onePass(ctx context.Context, from version.Version) error {
	if err := t.install(ctx, from); err != nil {
		return err
	}
	if err := t.provide(ctx, "test.setup", t.Settings.Test.Setup, from); err != nil {
		return err
	}
	if t.Rollback {
		return t.rollBackOnce(ctx, from)
	}
	_, err := t.upgradeFrom(from).passOnce(ctx)
	return err
}

// passOnce kills each step after its first write, and again once it has finished. The third attempt has to give the outputs of the second.
func (u *upgradeTest) passOnce(ctx context.Context) (safe bool, err error) {
	p := &pass{upgradeTest: u, trials: map[steps.ID]int{}}
	if err := p.walk(ctx); err != nil {
		return false, err
	}
	results, err := p.verdicts(p.ran)
	for _, result := range results {
		result.Trials = p.trials[result.ID]
		switch {
		case p.fault != nil && result.ID == p.faulty:
			result.Verdict = Unsafe
			result.Fault = p.fault
			p.fault.Remedy = remedy(p.fault)
		case p.fault != nil && p.release.CompareTurns(result.ID, p.faulty) > 0:
			result.Verdict = Skipped
			result.Why = "the pass ended before it"
		case result.Verdict == "":
			p.noteAgreed(p.ran[slices.IndexFunc(p.ran, func(s *stepRun) bool { return s.Step == result.ID })], &result)
		}
		u.result.Steps = append(u.result.Steps, result)
	}
	if err == nil && p.fault != nil {
		err = u.keep(string(p.faulty), nil)
	}
	return p.fault == nil, err
}

// walk leaves a fault only if a step is unsafe.
func (p *pass) walk(ctx context.Context) error {
	repeatedOnce := map[steps.ID]bool{}
	at := kill{write: 1, chosen: func(n notice) bool {
		return n.Step.Stage() != steps.Prepare && !n.Once && !n.EarlyUndo && !repeatedOnce[n.Step] && (p.Only == "" || n.Step == p.Only)
	}}
	var before *compare.Baseline // the outputs of a step that is being repeated
	for {
		r, err := p.command(ctx, p.mode, at, p.request)
		if err != nil {
			return err
		}
		p.note(r)
		if repeated := r.step(p.faulty); p.fault != nil && r.failure != nil && (repeated == nil || !repeated.Ended || repeated.Failed) {
			p.fault.Failure = r.failure
			return nil
		} else if before != nil && repeated != nil {
			p.fault.Differences = before.Differences(p.outputsOf(repeated))
			if p.fault.Differences != nil {
				return nil
			}
		}
		p.fault = nil
		before = nil
		if r.failure != nil {
			return p.runError(ctx, p.title(), r.failure)
		} else if !r.killed {
			return nil
		}

		s := r.steps[len(r.steps)-1]
		p.faulty = s.Step
		p.fault = &Fault{Trial: p.trials[s.Step] + 1, Killed: trial{}.describe(0)}
		p.trials[s.Step]++
		if r.finished {
			before = compare.NewBaseline(p.outputsOf(s), time.Now())
			repeatedOnce[s.Step] = true
			at.write = 1
		} else {
			p.fault.Killed = "killed after its first write"
			p.fault.Write = &s.writes[0]
			at.write = 0
		}
		p.Progress.Emit(progress.Trial{Step: s.Step, Number: p.trials[s.Step], Total: 2, What: p.fault.Killed})
	}
}

// note keeps, for each step, the attempt that wrote the most.
func (p *pass) note(r *run) {
	for _, s := range r.steps {
		if i := slices.IndexFunc(p.ran, func(known *stepRun) bool { return known.Step == s.Step }); i < 0 {
			p.ran = append(p.ran, s)
		} else if len(s.writes) > len(p.ran[i].writes) {
			p.ran[i] = s
		}
	}
}

func (p *pass) outputsOf(s *stepRun) *compare.State {
	state := compare.NewState(p.Settings.Test.Ignore, p.mask)
	state.AddOutputs(s.Step, s.Outputs)
	return state
}
