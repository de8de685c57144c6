package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/cli/commands"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial"
	"github.com/step-upgrade/step/internal/upgrade"
)

// Exit codes.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 3
	exitLocked  = 4
	exitRecord  = 5
	exitHeld    = 6
	exitSignal  = 128
)

// class is how an error shows: to a shell, to a person, and in JSON.
type class struct {
	exitCode int
	label    string
	cause    plan.Cause
}

// failedBy is the class of work that was tried, and did not succeed.
func failedBy(cause plan.Cause) class { return class{exitFailed, "Failed", cause} }

// exitCodeFor is the code that a shell gives to a process which that signal has ended.
func exitCodeFor(signal *process.SignalError) int { return exitSignal + int(signal.Signal) }

func (c class) of(p report.Problem) report.Problem {
	p.ExitCode = c.exitCode
	p.Label = c.label
	p.Cause = c.cause
	return p
}

// problemOf maps an error to its exit code and its screen.
func problemOf(ctx context.Context, r commands.Result, err error, shell report.Shell) *report.Problem {
	p := classify(ctx, r, err)
	headline, rest, _ := strings.Cut(p.Message, "\n")
	p.Message = headline
	p.Details = append(p.Details, ci.NonEmptyLines(rest)...)
	if unrecorded, ok := errors.AsType[*upgrade.UnrecordedError](err); ok {
		p.Touched = fmt.Sprintf("%s ran (%s), but that could not be recorded: it will show as interrupted, and run again.", unrecorded.Step, unrecorded.State)
		p.Offers = plan.AfterLostCheckpoint(r.Record, r.Asked, unrecorded.Step, unrecorded.State)
	}
	for _, id := range r.Undone {
		p.Evidence = append(p.Evidence, plan.Fact{Label: "undone", Text: string(id)})
	}
	if r.Record != nil {
		for _, effect := range plan.Effects(r.Record.Upgrade) {
			if !slices.Contains(p.Evidence, effect) {
				p.Evidence = append(p.Evidence, effect)
			}
		}
	}
	// Whatever else went wrong on the way out, the signal is why the run ended.
	if signal, ok := errors.AsType[*process.SignalError](context.Cause(ctx)); ok {
		p.ExitCode = exitCodeFor(signal)
	}
	for _, offer := range p.Offers {
		for _, command := range offer.Commands {
			p.Commands = append(p.Commands, shell.Line(command))
		}
	}
	return &p
}

// classify takes the first class that fits. The order matters, as one error may wrap another.
func classify(ctx context.Context, r commands.Result, err error) report.Problem {
	p := report.Problem{Message: err.Error(), Touched: touched(r)}
	if r.Wrote {
		p.Offers = r.Offers
	}

	if failure, ok := errors.AsType[*upgrade.StepError](err); ok {
		what := cmp.Or(string(failure.Step), "the "+string(failure.Hook)+" hook")
		p.Message = fmt.Sprintf("%s, %v", what, failure.Cause)
		p.Places = []*steps.Problem{{Path: failure.Path, Text: failure.Error()}}
		return failedBy("step-failed").of(p)
	}
	if errors.As(err, new(*upgrade.NotStartedError)) {
		return failedBy("step-failed").of(p)
	}
	if errors.As(err, new(*upgrade.JobsError)) {
		return failedBy(plan.JobAtWork).of(p)
	}
	if errors.As(err, new(commands.UntrueError)) {
		for _, d := range r.Findings {
			p.Evidence = append(p.Evidence, plan.Fact{Label: string(d.Step), Text: strings.Join(strings.Fields(d.String()), " ")})
		}
		p.Touched = ""
		p.Offers = r.Offers
		return failedBy("untrue").of(p)
	}
	if unfinished, ok := errors.AsType[commands.FleetError](err); ok {
		return fleetProblem(unfinished)
	}
	if errors.As(err, new(*upgrade.PruneError)) {
		return failedBy("prune-failed").of(p)
	}
	if found, ok := classifyTestError(err); ok {
		return found
	}
	if replaced, ok := errors.AsType[*upgrade.ReplacedError](err); ok {
		return class{exitLocked, "Stopped", "record-replaced"}.of(withReplacedAdvice(p, replaced))
	}
	if errors.As(err, new(commands.FailedError)) {
		p.Touched = ""
		return failedBy("failed").of(p)
	}
	if refusal, ok := errors.AsType[*plan.Refusal](err); ok {
		p.Evidence = refusal.Evidence
		p.Offers = refusal.Offers
		if refusal.Cause == plan.NoRecord {
			p.Evidence = append(p.Evidence, r.Instance.Nearby(ctx)...)
		}
		return class{exitRefused, "Refused", refusal.Cause}.of(p)
	}
	if errors.As(err, new(*oci.DamagedError)) {
		return class{exitUsage, "Error", "damaged"}.of(p)
	}
	if errors.As(err, new(*oci.Error)) && ctx.Err() == nil {
		return failedBy("transfer").of(p)
	}
	if hold, ok := errors.AsType[*plan.Hold](err); ok {
		return heldProblem(r, hold)
	}
	if busy, ok := errors.AsType[*lock.BusyError](err); ok {
		p.Offers = plan.AfterHolder(busy.Record, r.Asked)
		p.Evidence = append(plan.Standing(busy.Record), plan.Fact{Label: "locked", Text: busy.Lock.Holder.WholePhrase(), At: busy.Lock.Since})
		return class{exitLocked, "Locked", plan.Locked}.of(p)
	}
	if lost, ok := errors.AsType[*lock.LostError](err); ok {
		p.Offers = append(storeAdvice(r.Instance, lost.Cause), p.Offers...)
		return class{exitLocked, "Stopped", "lock-lost"}.of(p)
	}
	if signal, ok := errors.AsType[*process.SignalError](err); ok {
		return class{exitCodeFor(signal), "Interrupted", "signal"}.of(p)
	}
	if errors.As(err, new(*store.Error)) {
		p.Offers = append(storeAdvice(r.Instance, err), p.Offers...)
		return recordProblem(p, string(store.FaultOf(err)))
	}
	if errors.As(err, new(*cluster.Error)) {
		return recordProblem(p, "cluster")
	}
	if errors.As(err, new(commands.UnreadError)) {
		return recordProblem(p, string(store.Unavailable))
	}
	if places := steps.ProblemsIn(err); places != nil {
		p.Places = places
		p.Message = fmt.Sprintf("found %s\n%v", report.Count(len(places), "problem"), err)
		return class{exitUsage, "Error", "bad-tree"}.of(p)
	}
	if r.Wrote && !errors.As(err, new(*plan.UsageError)) {
		return class{exitFailed, "Error", "error"}.of(p)
	}
	p.Touched = ""
	return class{exitUsage, "Error", "usage"}.of(p)
}

func recordProblem(p report.Problem, kind string) report.Problem {
	p.Kind = kind
	return class{exitRecord, "Error", "record"}.of(p)
}

func fleetProblem(err commands.FleetError) report.Problem {
	p := report.Problem{Message: err.Error()}
	switch err.State {
	case fleet.Failed:
		return failedBy("failed").of(p)
	case fleet.Unreachable:
		return recordProblem(p, string(store.Unavailable))
	default:
		p.Offers = []plan.Offer{plan.Advise("The same fleet upgrade goes on from here. With --wait, it waits")}
		return class{exitHeld, "Waiting", plan.Held}.of(p)
	}
}

func heldProblem(r commands.Result, hold *plan.Hold) report.Problem {
	p := report.HoldProblem(hold)
	p.ExitCode = exitHeld
	p.Offers = plan.AfterHold(r.Record, hold, r.Asked)
	p.Touched = "This run went no further than prepare."
	if hold.Approval != nil || hold.RollsBack || len(r.Passed) > 0 {
		p.Touched = touched(r)
	}
	return p
}

// classifyTestError is for the errors that only step test has.
func classifyTestError(err error) (p report.Problem, found bool) {
	p.Message = err.Error()
	if unsafe, ok := errors.AsType[*trial.UnsafeError](err); ok {
		for _, s := range unsafe.Steps {
			when := s.Fault.Killed
			if s.Fault.Write != nil {
				when += " (" + s.Fault.Write.String() + ")"
			}
			text := fmt.Sprintf("Not safe to interrupt. It was %s, and %s. Remedy: %s.", when, s.Fault.Summary(), s.Fault.Remedy)
			if s.Verdict == trial.Wrong {
				text = fmt.Sprintf("Does not take its migration back: %s. Remedy: %s.", s.Fault.Summary(), s.Fault.Remedy)
			}
			p.Places = append(p.Places, &steps.Problem{Path: s.Path, Text: text})
		}
		return failedBy("unsafe").of(p), true
	}
	if failed, ok := errors.AsType[*trial.RunError](err); ok {
		p.Details = failed.Output
		p.Offers = []plan.Offer{plan.Advise(failed.Advice)}
		p.Places = []*steps.Problem{{Path: failed.Path, Text: failed.Error()}}
		return failedBy("clean-run-failed").of(p), true
	}
	if errors.As(err, new(*trial.RigError)) {
		return recordProblem(p, "cluster"), true
	}
	return p, false
}

// touched says how far a command that failed has got.
func touched(r commands.Result) string {
	switch r.View.(type) {
	case *report.Test, *report.Fleet:
		return ""
	}
	ran := report.Count(len(r.Ran), "step")
	switch {
	case len(r.Ran) == 0 && r.Wrote:
		return "No step was run."
	case len(r.Ran) == 0:
		return "Nothing was run."
	case r.Record == nil:
		return fmt.Sprintf("Ran %s.", ran)
	case r.Record.Upgrade.RollsBack():
		return fmt.Sprintf("Ran %s; %s is not finished.", ran, r.Record.Upgrade.Title())
	case len(r.Passed) > 0:
		return fmt.Sprintf("Ran %s; the route has come to %s.", ran, r.Record.Applied)
	case r.Record.Applied == nil:
		return fmt.Sprintf("Ran %s; no version is applied yet.", ran)
	}
	return fmt.Sprintf("Ran %s; %s is still the applied version.", ran, r.Record.Applied)
}
