// Package progress has the events by which a command says what it is doing, and renders them as log lines.
package progress

import (
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/step-upgrade/step/internal/steps"
)

// Event is one thing that happened.
type Event interface{ line() line }

// Sink takes events, from any goroutine. A nil Sink drops them.
type Sink func(Event)

// Emit hands an event to the sink.
func (s Sink) Emit(e Event) {
	if s != nil {
		s(e)
	}
}

// Task is one attempt at a step or a hook.
type Task struct {
	Step steps.ID   // for a hook, the step that failed, if any
	Hook steps.Hook // empty for a step
	// Undoes is set for a step that runs before its turn, to undo that one.
	Undoes steps.ID
	// Number and Total place a step among those of its run.
	Number, Total int
}

// String is a title such as "[2/5] migrate/20-schema.sh".
func (t Task) String() string {
	if t.Hook != "" {
		return "hook " + string(t.Hook)
	} else if t.Undoes != "" {
		return "[undo] " + string(t.Step)
	}
	return fmt.Sprintf("[%d/%d] %s", t.Number, t.Total, t.Step)
}

// Started is a task that is launched.
type Started struct{ Task Task }

func (e Started) line() line { return info("started", "%s started", e.Task).of(e.Task.Step) }

// StillRunning is a task that takes long.
type StillRunning struct {
	Task Task
	For  time.Duration
}

func (e StillRunning) line() line {
	return info("running", "%s still running, for %s", e.Task, e.For.Round(time.Second)).of(e.Task.Step)
}

// Done is a task that succeeded.
type Done struct {
	Task Task
	Took time.Duration
}

func (e Done) line() line {
	return info("done", "%s done in %s", e.Task, e.Took.Round(time.Millisecond)).of(e.Task.Step)
}

// Failed is a task that failed.
type Failed struct {
	Task   Task
	Took   time.Duration
	Detail string
}

func (e Failed) line() line {
	return newLine(zerolog.ErrorLevel, "failed", "%s failed after %s: %s", e.Task, e.Took.Round(time.Millisecond), e.Detail).of(e.Task.Step)
}

// Interrupted is a task that was stopped.
type Interrupted struct {
	Task  Task
	Took  time.Duration
	Cause error
}

func (e Interrupted) line() line {
	return warn("interrupted", "%s interrupted after %s: %v", e.Task, e.Took.Round(time.Millisecond), e.Cause).of(e.Task.Step)
}

// Retry is a failed step that gets another attempt.
type Retry struct {
	Task Task
	In   time.Duration
	Left int
}

func (e Retry) line() line {
	return warn("retry", "%s will be tried again in %s; tries left: %d", e.Task, e.In, e.Left).of(e.Task.Step)
}

// Restarted is a step that an earlier run left interrupted.
type Restarted struct{ Step steps.ID }

func (e Restarted) line() line {
	return warn("restarted", "%s was interrupted, and runs again from its start", e.Step).of(e.Step)
}

// Skipped is a step that the run leaves out.
type Skipped struct {
	Step steps.ID
	Why  string
}

func (e Skipped) line() line { return info("skipped", "%s skipped: %s", e.Step, e.Why).of(e.Step) }

// Warning is something that a person should know, and that stops nothing.
type Warning struct{ Text string }

func (e Warning) line() line { return warn("warning", "%s", e.Text) }

// EarlierError is a failure that another one, on the way out, has displaced as the command's result.
type EarlierError struct{ Cause error }

func (e EarlierError) line() line { return newLine(zerolog.ErrorLevel, "error", "%v", e.Cause) }

// Held is a run that waits for something other than the lock.
type Held struct {
	Why  string
	Left time.Duration
}

func (e Held) line() line {
	return info("held", "%s; waiting for up to %s", e.Why, e.Left.Round(time.Second))
}

// Passed is a hop of a route that is applied.
type Passed struct{ Applied, Goal fmt.Stringer }

func (e Passed) line() line {
	return info("passed", "%s is applied; going on toward %s", e.Applied, e.Goal)
}

// PipelineRun is news of a PipelineRun that is being followed. The first has no Status.
type PipelineRun struct{ Run, Status string }

func (e PipelineRun) line() line {
	if e.Status == "" {
		return info("pipeline-run", "following PipelineRun %s", e.Run)
	}
	return info("pipeline-run", "%s", e.Status)
}

// AwaitingTurn is a task that the param at-once holds back, and the pods that have the turns.
type AwaitingTurn struct{ Holders []string }

func (e AwaitingTurn) line() line {
	return info("awaiting-turn", "waiting for a free slot, as at-once is %d; pods at work: %s", len(e.Holders), strings.Join(e.Holders, ", "))
}
