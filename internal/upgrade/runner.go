// Package upgrade carries out plans: it takes the lock, runs steps and hooks, and saves checkpoints.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/manifest"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Runner runs commands for one component.
type Runner struct {
	Locker      *checkpoint.Locker
	Tree        *steps.Tree // nil for a command that was given none
	Executor    Executor
	Log         zerolog.Logger
	ClusterName string
	// Wait is how long to wait for the lock and for other components, in all.
	Wait time.Duration
	// Grace is how long a step has to stop after a signal.
	Grace time.Duration
	// Kubernetes asks for the API server's version. It is nil without a cluster.
	Kubernetes func(context.Context) (version.Version, error)
}

// Executor does the work that a plan names.
type Executor interface {
	// Check finds, before anything runs, whatever would keep these steps or the hooks from running.
	Check(release *steps.Release, list []steps.Step) error
	// Bind ties all later work to a lease, so that none goes on past its expiry.
	Bind(lease *checkpoint.Lease) error
	// Run makes one attempt at a step or a hook. It stops that, and returns, when ctx ends.
	Run(ctx context.Context, a Attempt) Result
	// Tidy follows a stage whose steps have all succeeded, and names what it removed.
	Tidy(ctx context.Context, release *steps.Release, list []steps.Step) ([]string, error)
}

// Attempt is one run of a step or a hook.
type Attempt struct {
	Upgrade  *checkpoint.Upgrade
	Release  *steps.Release
	Step     steps.Step // for a hook, the step that failed, if any
	Hook     steps.Hook // empty for a step
	Previous checkpoint.State
	Title    string // such as "[2/5] migrate/20-schema.sh"
}

// Result is how an attempt ended.
type Result struct {
	Exit    int
	Failure error // nil on success
	// Interruption is set when something other than the context stopped the attempt, such as Ctrl-C.
	Interruption error
	// InTime is set when a script exited before it was asked to, however long its leftovers then took.
	InTime  bool
	Outputs checkpoint.Outputs
	Logged  bool // its last lines were kept
	Objects []*manifest.Outcome
}

// Summary is what a command did, whether or not it succeeded.
type Summary struct {
	Record *checkpoint.Record // as last known to be stored; nil if it was never read
	Plan   *plan.Plan
	Ran    []steps.ID
	Wrote  bool
}

// StepError is a step or a hook that failed.
type StepError struct {
	Step  steps.ID
	Hook  steps.Hook
	Path  string
	Cause error
}

func (e *StepError) Error() string {
	if e.Hook != "" {
		return fmt.Sprintf("the %s hook failed: %v", e.Hook, e.Cause)
	}
	return fmt.Sprintf("%s failed: %v", e.Step, e.Cause)
}

// outputError is outputs that cannot be kept.
type outputError struct{ error }

// UnrecordedError is a step that ran, but whose checkpoint could not be saved.
type UnrecordedError struct {
	Step  steps.ID
	State checkpoint.State
	Cause error
}

func (e *UnrecordedError) Error() string { return e.Cause.Error() }
func (e *UnrecordedError) Unwrap() error { return e.Cause }

// Plan decides what a run would do. It writes nothing, and refuses as the run would.
func (r *Runner) Plan(ctx context.Context, request plan.Request) (Summary, error) {
	record, err := r.Locker.Look(ctx)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Record: record}
	if summary.Plan, err = r.decide(summary.Record, request); err == nil && summary.Plan.Departs() {
		_, err = r.judge(ctx, summary.Record, summary.Plan.Upgrade)
	}
	if err == nil && !summary.Plan.Idle() {
		err = r.check(summary.Plan)
	}
	return summary, err
}

func (r *Runner) decide(record *checkpoint.Record, request plan.Request) (*plan.Plan, error) {
	workspace, err := r.Tree.Settings.ReadWorkspace()
	if err != nil {
		return nil, err
	}
	request.ClusterName = r.ClusterName
	return plan.Decide(r.Tree, record, request, workspace)
}

// check covers later stages too, so that prepare does not open an upgrade that cannot be finished.
func (r *Runner) check(p *plan.Plan) error {
	var list []steps.Step
	for _, item := range p.Items {
		if item.Fate == plan.Run || item.Fate == plan.Later {
			list = append(list, item.Step)
		}
	}
	return r.Executor.Check(p.Release, list)
}

// Run runs a request. While other components hold it up, it waits without the lock, and then plans again.
func (r *Runner) Run(ctx context.Context, request plan.Request) (Summary, error) {
	patience := time.Now().Add(r.Wait)
	var summary Summary
	for {
		err := r.runOnce(ctx, request, patience, &summary)
		hold, held := errors.AsType[*plan.Hold](err)
		if !held {
			return summary, err
		}
		if err := r.awaitPeers(ctx, hold, patience, &summary); err != nil {
			return summary, err
		}
		request.To = hold.To
	}
}

func (r *Runner) runOnce(ctx context.Context, request plan.Request, patience time.Time, summary *Summary) error {
	var awaited checkpoint.UpgradeID
	if summary.Record != nil {
		awaited = summary.Record.Upgrade.ID
	}
	var checked *plan.Plan
	s, err := r.lock(ctx, patience, summary, func(record *checkpoint.Record) (bool, error) {
		if err := plan.CheckStillOpen(record, awaited); err != nil {
			return false, err
		}
		p, err := r.decide(record, request)
		if summary.Plan = p; err != nil || p.Idle() {
			return false, err
		}
		// Once is enough while waiting for the lock.
		if checked == nil || record.Lock == nil {
			if err = r.check(p); err == nil {
				checked = p
			}
		}
		return true, err
	})
	if summary.Plan != nil {
		for _, warning := range summary.Plan.Warnings {
			r.Log.Warn().Msg(warning)
		}
	}
	if s == nil {
		return err
	}
	if checked != summary.Plan {
		if err := r.check(summary.Plan); err != nil {
			return s.close(err)
		}
	}
	return s.close(s.run(summary.Plan))
}
