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
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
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

// problem maps an error to its exit code and its screen.
func problem(ctx context.Context, r result, err error, shell report.Shell) *report.Problem {
	p := classify(ctx, r, err)
	if lines := strings.Split(p.Message, "\n"); len(lines) > 1 {
		p.Message = lines[0]
		for _, line := range lines[1:] {
			if line = strings.TrimSpace(line); line != "" {
				p.Details = append(p.Details, line)
			}
		}
	}
	if unrecorded, ok := errors.AsType[*upgrade.UnrecordedError](err); ok {
		p.Touched = fmt.Sprintf("%s ran (%s), but that is not on record: it will show as interrupted, and run again.", unrecorded.Step, unrecorded.State)
		p.Offers = plan.AfterLostCheckpoint(r.Record, r.asked, unrecorded.Step, unrecorded.State)
	}
	for _, id := range r.Undone {
		p.Evidence = append(p.Evidence, plan.Fact{Label: "undone", Text: string(id)})
	}
	if r.Record != nil {
		p.Evidence = append(p.Evidence, slices.DeleteFunc(plan.Effects(r.Record.Upgrade), func(f plan.Fact) bool { return slices.Contains(p.Evidence, f) })...)
	}
	// Whatever else went wrong on the way out, the signal is why the run ended.
	if signal, ok := errors.AsType[*process.SignalError](context.Cause(ctx)); ok {
		p.ExitCode = exitSignal + int(signal.Signal)
	}
	for _, offer := range p.Offers {
		for _, command := range offer.Commands {
			p.Commands = append(p.Commands, shell.Line(command))
		}
	}
	return &p
}

func classify(ctx context.Context, r result, err error) report.Problem {
	p := report.Problem{Label: "Error", Message: err.Error(), Touched: touched(r)}
	if r.Wrote {
		p.Offers = r.Offers
	}

	if failure, ok := errors.AsType[*upgrade.StepError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitFailed, "Failed", "step-failed"
		what := cmp.Or(string(failure.Step), "the "+string(failure.Hook)+" hook")
		p.Message, p.Places = fmt.Sprintf("%s, %v", what, failure.Cause), []*steps.Problem{{Path: failure.Path, Text: failure.Error()}}
	} else if _, ok := errors.AsType[*upgrade.NotStartedError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitFailed, "Failed", "step-failed"
	} else if _, ok := errors.AsType[*upgrade.PruneError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitFailed, "Failed", "prune-failed"
	} else if found, ok := testProblem(err); ok {
		p = found
	} else if replaced, ok := errors.AsType[*upgrade.ReplacedError](err); ok {
		p = replacedProblem(replaced, p)
	} else if _, ok := errors.AsType[failedError](err); ok {
		p.ExitCode, p.Label, p.Cause, p.Touched = exitFailed, "Failed", "failed", ""
	} else if refusal, ok := errors.AsType[*plan.Refusal](err); ok {
		p.ExitCode, p.Label, p.Cause, p.Evidence, p.Offers = exitRefused, "Refused", refusal.Cause, refusal.Evidence, refusal.Offers
		if refusal.Cause == plan.NoRecord {
			p.Evidence = append(p.Evidence, nearby(ctx, r.site)...)
		}
	} else if hold, ok := errors.AsType[*plan.Hold](err); ok {
		p = report.HoldProblem(hold)
		if p.ExitCode, p.Touched, p.Offers = exitHeld, "This run went no further than prepare.", plan.AfterHold(r.Record, hold, r.asked); hold.Approval != nil || len(r.Passed) > 0 {
			p.Touched = touched(r)
		}
	} else if busy, ok := errors.AsType[*lock.BusyError](err); ok {
		p.ExitCode, p.Label, p.Cause, p.Offers = exitLocked, "Locked", "locked", plan.AfterHolder(busy.Record, r.asked)
		p.Evidence = append(plan.Standing(busy.Record), plan.Fact{Label: "locked", Text: busy.Lock.Holder.WholePhrase(), At: busy.Lock.Since})
	} else if lost, ok := errors.AsType[*lock.LostError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitLocked, "Stopped", "lock-lost"
		p.Offers = append(storeAdvice(r.site, lost.Cause), p.Offers...)
	} else if signal, ok := errors.AsType[*process.SignalError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitSignal+int(signal.Signal), "Interrupted", "signal"
	} else if _, ok := errors.AsType[*store.Error](err); ok {
		p.ExitCode, p.Cause, p.Kind = exitRecord, "record", string(store.FaultOf(err))
		p.Offers = append(storeAdvice(r.site, err), p.Offers...)
	} else if _, ok := errors.AsType[*cluster.Error](err); ok {
		p.ExitCode, p.Cause, p.Kind = exitRecord, "record", "cluster"
	} else if _, ok := errors.AsType[unreadError](err); ok {
		p.ExitCode, p.Cause, p.Kind = exitRecord, "record", string(store.Unavailable)
	} else if p.Places = steps.ProblemsIn(err); p.Places != nil {
		p.ExitCode, p.Cause = exitUsage, "bad-tree"
		p.Message = fmt.Sprintf("found %s\n%v", report.Count(len(p.Places), "problem"), err)
	} else if _, usage := errors.AsType[*plan.UsageError](err); !usage && r.Wrote {
		p.ExitCode, p.Cause = exitFailed, "error"
	} else {
		p.ExitCode, p.Cause, p.Touched = exitUsage, "usage", ""
	}
	return p
}

func touched(r result) string {
	ran := len(r.Ran)
	switch _, isTest := r.view.(*report.Test); {
	case isTest:
		return ""
	case ran == 0 && r.Wrote:
		return "No step was run."
	case ran == 0:
		return "Nothing was run."
	case r.Record == nil:
		return fmt.Sprintf("Ran %s.", report.Count(ran, "step"))
	case len(r.Passed) > 0:
		return fmt.Sprintf("Ran %s; the route has come to %s.", report.Count(ran, "step"), r.Record.Applied)
	case r.Record.Applied == nil:
		return fmt.Sprintf("Ran %s; no version is applied yet.", report.Count(ran, "step"))
	}
	return fmt.Sprintf("Ran %s; %s is still the applied version.", report.Count(ran, "step"), r.Record.Applied)
}
