package upgrade

import (
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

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

// UnrecordedError is a step that ran, but whose checkpoint could not be saved.
type UnrecordedError struct {
	Step  steps.ID
	State checkpoint.State
	Cause error
}

func (e *UnrecordedError) Error() string { return e.Cause.Error() }
func (e *UnrecordedError) Unwrap() error { return e.Cause }

// PeerError is another component's record that cannot be read.
type PeerError struct {
	Name  steps.Component
	Cause error
}

func (e *PeerError) Error() string { return e.Cause.Error() }
func (e *PeerError) Unwrap() error { return e.Cause }

// NotStartedError is a "once" step that could not be launched, and so is still pending.
type NotStartedError struct {
	Step  steps.ID
	Cause error
}

func (e *NotStartedError) Error() string { return fmt.Sprintf("%s did not start: %v", e.Step, e.Cause) }

// ReplacedError is a record that was deleted, rolled back or overwritten while this runner held its lock.
type ReplacedError struct {
	Why string
	// Launched are the migrate and apply steps that had been started, by this run or by earlier ones.
	Launched []steps.ID
	// Unwritten says why the record could not be written again, if that was tried.
	Unwritten error
}

func (e *ReplacedError) Error() string { return e.Why + " during this run" }

// PruneError is an upgrade whose dropped objects could not be found or deleted, although its settings ask for that.
type PruneError struct{ Cause error }

func (e *PruneError) Error() string { return "pruning: " + e.Cause.Error() }
