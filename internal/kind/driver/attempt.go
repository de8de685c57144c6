package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/scripttext"
	"github.com/step-upgrade/step/internal/steps/values"
)

// Attempt is one run of a step or a hook.
type Attempt struct {
	Upgrade *checkpoint.Upgrade // nil in a sync
	Applied *checkpoint.Applied // nil before the first installation
	// Past takes the place of Upgrade where that is nil. It has the checkpoints of the applied release.
	Past *checkpoint.Upgrade
	// Unlocked is set in step verify, which has no lock and records nothing.
	Unlocked bool
	Release  *steps.Release
	Step     steps.Step // for a hook, the step that failed, if any
	Task     progress.Task
	Previous checkpoint.State
	// ForceConflicts and Adopt are the flags of those names.
	ForceConflicts, Adopt bool
	// FollowsPrepare tells preflight that a prepare step runs before this one, and FollowsChange that a migrate or apply step does.
	FollowsPrepare, FollowsChange bool
	// FollowsUpgrade tells it that an earlier upgrade of a route does, and FollowsScript that a script of any stage does.
	FollowsUpgrade, FollowsScript bool
	// WillPrepare tells the check hook that its run goes through prepare.
	WillPrepare bool
	// Grace, unless it is 0, takes the place of that of the options.
	Grace time.Duration
	// SaveParts stores which parts of a running step are done, before it returns.
	SaveParts func(done []steps.Digest) error
	// SaveDeleted stores which objects a selector is about to delete, before it returns.
	SaveDeleted func(objects []steps.Digest) error
	// ReadApplied, if set, reads the folder of the applied release, however faulty, or returns nil.
	ReadApplied func() *steps.Release
	// ReadScript gives the text of one of the release's scripts.
	ReadScript func(steps.Step) scripttext.Text
	// ShowSecrets has the diffs of a preview left unmasked.
	ShowSecrets bool
	// Given takes the place of the facts of a record, where a step is only rendered.
	Given steps.Facts
}

// Facts are what placeholders stand for, beside values.
func (a Attempt) Facts() steps.Facts {
	switch {
	case a.Upgrade != nil:
		return a.Upgrade.Facts()
	case a.Applied != nil:
		return a.Applied.Facts()
	}
	return a.Given
}

// Checkpoints is the upgrade that the step belongs to, whether that is open or applied. It is nil where a step is only checked or rendered.
func (a Attempt) Checkpoints() *checkpoint.Upgrade { return cmp.Or(a.Upgrade, a.Past) }

// Checkpoint is the step's own, or the zero value.
func (a Attempt) Checkpoint() checkpoint.Step { return a.checkpointOf(a.Step.ID) }

func (a Attempt) checkpointOf(id steps.ID) checkpoint.Step {
	if u := a.Checkpoints(); u != nil && u.Step(id) != nil {
		return *u.Step(id)
	}
	return checkpoint.Step{}
}

// Scope is all that the step's placeholders may stand for.
func (a Attempt) Scope() values.Scope { return a.Release.Scope(a.Step, a.Facts()) }

// Stamp is the same for every attempt at one step of one upgrade, so that a resume knows its own Jobs. It is empty outside an upgrade.
func (a Attempt) Stamp() string {
	if a.Upgrade == nil {
		return ""
	}
	// The round makes a Job run again when a person, or a moved target, reopens its step.
	step := a.Upgrade.Step(a.Step.ID)
	if step == nil {
		return fmt.Sprintf("%s/%s", a.Upgrade.ID, a.Step.ID) // Only the applied release has it.
	}
	if step.Verify {
		return fmt.Sprintf("%s/%s/attempt-%d", a.Upgrade.ID, step.OriginalID(), step.Attempts) // An earlier outcome says nothing about now.
	}
	return fmt.Sprintf("%s/%s/%d", a.Upgrade.ID, step.OriginalID(), step.Round)
}

// Adopts reports whether the step may take objects over.
func (a Attempt) Adopts() bool { return a.Upgrade != nil && (a.Adopt || a.Step.Options.Adopt) }

// GoesBack reports a step of a release that a rollback is bringing back, or has brought back.
func (a Attempt) GoesBack() bool {
	if a.Upgrade == nil {
		return a.Applied != nil && a.Applied.RolledBack != nil
	}
	return a.Upgrade.RollsBack() && a.Step.Of == ""
}

// ApplyOptions are those that follow from an attempt's step and flags.
func (e *Env) ApplyOptions(a Attempt, mode apply.Mode, manager string) apply.Options {
	options := apply.Options{
		Step:         a.Step.ID,
		FieldManager: manager,
		Force:        a.ForceConflicts || a.Step.Options.Force != "",
		Adopt:        a.Adopts(),
		AdoptFrom:    slices.Clip(a.Step.Options.AdoptFrom),
		Release:      e.Objects.Of(a.Release.Steps),
		First:        !a.FollowsPrepare && !a.FollowsChange && !a.FollowsUpgrade,
		DropsFields:  a.Step.Options.DropsFields,
		HelmReleases: a.helmReleases,
		GoesBack:     a.GoesBack(),
		FollowsDowns: slices.ContainsFunc(a.Release.Steps, func(s steps.Step) bool { return s.Options.Rollback == steps.TakenBack && s.Of != "" }),
	}
	if a.Upgrade == nil {
		options.Force = a.Step.Options.Force == steps.ForceAlways
		options.ForceRemedy = `"# step: force-conflicts always"`
		options.Compare = true
	} else {
		own := a.Checkpoint()
		options.TakesBack = own.Asked && own.Round > 0
		options.Holds = a.holds()
	}
	if a.Upgrade == nil || mode == apply.Comparing {
		options.Later = a.laterActions()
	} else if mode.Forecasts() {
		options.Pending = a.pendingActions()
	}
	return options
}

// Unskipped lists the release's steps, but for those that the upgrade leaves out.
func (a Attempt) Unskipped() []steps.Step {
	return slices.DeleteFunc(slices.Clone(a.Release.Steps), func(s steps.Step) bool {
		return a.checkpointOf(s.ID).State == checkpoint.Skipped
	})
}

func (a Attempt) helmReleases() []types.NamespacedName {
	var names []types.NamespacedName
	for _, step := range a.Release.Steps {
		if h := a.Release.HelmRelease(step, a.Facts()); h != nil {
			names = append(names, h.Name())
		}
	}
	return append(names, a.AbandonedReleases()...)
}

// AbandonedReleases lists the Helm releases of which the upgrade that is rolled back has made a revision.
func (a Attempt) AbandonedReleases() []types.NamespacedName {
	if !a.Upgrade.RollsBack() {
		return nil
	}
	return a.Upgrade.Forward().HelmReleases()
}

// forecastTimeout bounds a look ahead at one step, which has no lock whose loss would end it.
const forecastTimeout = 2 * time.Minute

// LimitForecast makes the context for the preflight or the preview of the step.
func (a Attempt) LimitForecast(ctx context.Context) (context.Context, context.CancelFunc) {
	cause := &cluster.Error{Doing: "read the objects of " + string(a.Step.ID), Cause: context.DeadlineExceeded}
	return context.WithTimeoutCause(ctx, forecastTimeout, cause)
}

// UnknownError is a placeholder whose value only the run will know.
type UnknownError struct{ Placeholder *values.Placeholder }

func (e UnknownError) Error() string { return e.Placeholder.Text + " is not known until its step runs" }
