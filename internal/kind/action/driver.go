// Package action is the driver of the built-in actions. Each may be killed after any of its writes, and run again.
package action

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Driver runs the actions of a step in order, with a checkpoint between each two. It implements [driver.Driver].
type Driver struct{ *driver.Env }

// New makes the driver.
func New(env *driver.Env) *Driver { return &Driver{env} }

// action is one of some kind.
type action interface {
	run(ctx context.Context) error
	// preview says what run would change. With an error, it still returns what it has found out.
	preview(ctx context.Context) ([]change.Change, error)
	// verbs are the rights that it needs on a chosen object, beside reading it.
	verbs() []string
}

// request is what actions of every kind have.
type request struct {
	*kube.Session
	choices []steps.Choice
	upgrade *checkpoint.Upgrade
	step    steps.ID
	noWait  bool
	// repeat is set if the step has been started before.
	repeat bool
	// undoes is set if the step runs early, to take that one back.
	undoes steps.ID
}

func (d *Driver) request(a driver.Attempt, part steps.Part) request {
	return request{
		Session: d.Session,
		choices: part.Action.Choices(),
		upgrade: a.Upgrade,
		step:    a.Step.ID,
		undoes:  a.Task.Undoes,
		noWait:  a.Step.Options.NoWait,
		repeat:  a.Upgrade.Step(a.Step.ID).Attempts > 1,
	}
}

func (d *Driver) action(a driver.Attempt, part steps.Part) action {
	r := d.request(a, part)
	switch written := part.Action.(type) {
	case *steps.Delete:
		return deleter{r, written, a.SaveDeleted}
	case *steps.Patch:
		return patcher{r, written}
	case *steps.Scale:
		return scaler{r, written}
	case *steps.Restart:
		return restarter{r, written, part.Digest}
	case *steps.Wait:
		return waiter{r, written}
	case *steps.MigrateStorage:
		return migrator{r, written}
	}
	panic(fmt.Sprintf("there is no code to run a %T", part.Action))
}

// subject is what a retry names if its request is about no one object.
func subject(a driver.Attempt) kube.Ref { return kube.Ref{Kind: "step", Name: string(a.Step.ID)} }

// Check implements [driver.Driver].
func (d *Driver) Check(release *steps.Release, list []steps.Step) error {
	return d.CheckParts(release, list)
}

// countDone counts the parts at the start of a step that an earlier attempt has finished.
func countDone(a driver.Attempt, parts []steps.Part) int {
	recorded := a.Upgrade.Step(a.Step.ID).Parts
	done := 0
	for done < min(len(recorded), len(parts)) && recorded[done] == parts[done].Digest {
		done++
	}
	return done
}

// Run stores which parts are done before it begins the next. They must not run again after that, as it may delete what they need.
func (d *Driver) Run(ctx context.Context, a driver.Attempt) driver.Result {
	parts, err := d.Parts(a)
	if err != nil {
		return driver.Result{Failure: err, NotLaunched: true}
	}
	var done []steps.Digest
	doneBefore := countDone(a, parts)
	for i, part := range parts {
		if i < doneBefore {
			d.Emit(progress.PartDone{Path: a.Step.Path, Line: part.Line})
		} else if err := a.SaveParts(slices.Clip(done)); err != nil {
			return driver.Result{Failure: err}
		} else if err := d.action(a, part).run(d.About(ctx, subject(a), false)); err != nil {
			return driver.Result{Failure: err}
		}
		done = append(done, part.Digest)
	}
	return driver.Result{}
}

// Preview says what the actions would change in the cluster as it is now.
func (d *Driver) Preview(ctx context.Context, a driver.Attempt) ([]change.Change, error) {
	parts, err := d.Parts(a)
	if err != nil {
		return nil, err
	}
	var changes []change.Change
	for _, part := range parts[countDone(a, parts):] {
		if part.Unknown != nil {
			unknown := fmt.Errorf("%w (line %d)", driver.UnknownError{Placeholder: part.Unknown}, part.Line)
			changes = append(changes, change.NotYetKnown(kube.Ref{}, unknown))
			continue
		}
		more, err := d.action(a, part).preview(d.About(ctx, subject(a), true))
		changes = append(changes, more...)
		if errors.Is(err, kube.ErrNotServed) || errors.Is(err, errMissing) {
			changes = append(changes, change.NotYetKnown(kube.Ref{}, err))
		} else if err != nil {
			changes = append(changes, change.Failing(kube.Ref{}, err))
		}
	}
	return changes, nil
}
