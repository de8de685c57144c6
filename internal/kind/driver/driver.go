// Package driver checks, runs and previews steps. It has one driver for each kind of step, and
// knows nothing of plans or of when checkpoints are saved.
package driver

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Driver does the work of one kind of step.
type Driver interface {
	// Check finds, before anything runs, whatever would keep these steps from running. It needs no cluster.
	Check(release *steps.Release, list []steps.Step) error
	// Preflight finds what is wrong with checked steps that have yet to run. Without a cluster, it finds what it can.
	Preflight(ctx context.Context, list []Attempt) ([]Finding, error)
	// Bind comes before Run. It ties all later work to a lease, so that none goes on past its expiry.
	Bind(lease *lock.Lease) error
	// Run makes one attempt. It stops that, and returns, when ctx ends.
	Run(ctx context.Context, a Attempt) Result
	// Preview shows what Run would change, or is empty if it cannot tell. It is called for a plan's steps in order.
	Preview(ctx context.Context, a Attempt) (string, error)
}

// linter is a driver that can tell what is allowed in a checked release, but is probably not meant.
type linter interface {
	Lint(release *steps.Release) []string
	// LintSettings follows the checks of every release.
	LintSettings() []string
}

// cleaner is a driver that has work to do once a stage has succeeded. It says what it changed.
type cleaner interface {
	CleanUp(ctx context.Context, a Attempt, list []steps.Step) ([]string, error)
}

// renderer is a driver whose steps describe objects.
type renderer interface {
	Render(ctx context.Context, release *steps.Release, step steps.Step, facts steps.Facts, showSecrets bool) ([]*unstructured.Unstructured, error)
}

// Attempt is one run of a step or a hook.
type Attempt struct {
	Upgrade  *checkpoint.Upgrade // nil in a sync
	Applied  *checkpoint.Applied // nil before the first installation
	Release  *steps.Release
	Step     steps.Step // for a hook, the step that failed, if any
	Task     progress.Task
	Previous checkpoint.State
	// ForceConflicts and Adopt are the flags of those names.
	ForceConflicts, Adopt bool
	// FollowsPrepare tells preflight that a prepare step runs before this one, and FollowsChange that a migrate or apply step does.
	FollowsPrepare, FollowsChange bool
	// WillPrepare tells the check hook that its run goes through prepare.
	WillPrepare bool
	// Grace, unless it is 0, stands in for that of the options.
	Grace time.Duration
	// SaveParts stores which parts of a running step are done, before it returns.
	SaveParts func(done []steps.Digest) error
}

func (a Attempt) facts() steps.Facts {
	switch {
	case a.Upgrade != nil:
		return a.Upgrade.Facts()
	case a.Applied != nil:
		return a.Applied.Facts()
	}
	return steps.Facts{}
}

// checkKnown reports the placeholders that keep a step from starting.
func (a Attempt) checkKnown() error { return a.Step.CheckKnown(a.Release.Scope(a.Step, a.facts())) }

// Finding is something that preflight found. It is Fatal if no earlier step can settle it.
type Finding struct {
	*steps.Problem
	Fatal bool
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
	// NotLaunched is set when nothing of the step has run.
	NotLaunched bool
	Logged      bool   // its last lines were kept
	LogError    string // or why not, although the settings ask for that
	// Helm is the revision that a Helm step has made, if any.
	Helm checkpoint.HelmRevision
	// Changes and Renewals are filled in by a sync, which reads each object first.
	Changes  []string
	Renewals []Renewal
}

// Renewal is when an object with a maximum age is next replaced, by the API server's clock.
type Renewal struct {
	Object string
	Due    time.Time
}

// OutputError is the failure of a step that did its work, but whose outputs cannot be kept.
type OutputError struct{ Cause error }

func (e *OutputError) Error() string { return e.Cause.Error() }
