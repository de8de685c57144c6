package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/script"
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
func (a *app) problem(ctx context.Context, err error) *report.Problem {
	p := a.classify(ctx, err)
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
		if p.Ways = plan.Next(a.summary.Record); unrecorded.State == checkpoint.Done {
			p.Ways = append(p.Ways, plan.Vouch(unrecorded.Step))
		}
	}
	// Whatever else went wrong on the way out, the signal is why the run ended.
	if signal, ok := errors.AsType[*script.SignalError](context.Cause(ctx)); ok {
		p.ExitCode = exitSignal + int(signal.Signal)
	}
	if r := a.summary.Record; r != nil {
		a.asked.Carry(p.Ways, r)
	}
	for _, way := range p.Ways {
		for _, command := range way.Commands {
			p.Commands = append(p.Commands, a.shell().Line(command))
		}
	}
	return &p
}

func (a *app) classify(ctx context.Context, err error) report.Problem {
	p := report.Problem{Label: "Error", Message: err.Error(), Touched: a.touched()}
	if r := a.summary.Record; r != nil && a.summary.Wrote {
		if p.Ways = plan.Next(r); a.again != nil {
			p.Ways = []plan.Way{{Advice: "Fix the cause, then", Commands: []plan.Command{a.again}}}
		}
	}

	if failure, ok := errors.AsType[*upgrade.StepError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitFailed, "Failed", "step-failed"
		what := cmp.Or(string(failure.Step), "the "+string(failure.Hook)+" hook")
		p.Message, p.Places = fmt.Sprintf("%s, %v", what, failure.Cause), []*steps.Problem{{Path: failure.Path, Text: failure.Error()}}
	} else if _, ok := errors.AsType[failedError](err); ok {
		p.ExitCode, p.Label, p.Cause, p.Touched = exitFailed, "Failed", "failed", ""
	} else if refusal, ok := errors.AsType[*plan.Refusal](err); ok {
		p.ExitCode, p.Label, p.Cause, p.Evidence, p.Ways = exitRefused, "Refused", refusal.Cause, refusal.Evidence, refusal.Ways
		if refusal.Cause == plan.NoRecord {
			p.Evidence = append(p.Evidence, a.nearby(ctx)...)
		}
	} else if hold, ok := errors.AsType[*plan.Hold](err); ok {
		p = report.HoldProblem(hold)
		p.ExitCode, p.Touched = exitHeld, "This run went no further than prepare."
	} else if busy, ok := errors.AsType[*checkpoint.BusyError](err); ok {
		p.ExitCode, p.Label, p.Cause, p.Ways = exitLocked, "Locked", "locked", plan.AfterHolder(busy.Record)
		if !a.asked.To.Version.IsZero() {
			p.Ways[0] = plan.Way{Advice: "To wait for it", Commands: []plan.Command{append(a.asked.Command(a.asked.To), "--wait", "1h")}}
		}
		p.Evidence = append(plan.Standing(busy.Record), plan.Fact{Label: "locked", Text: busy.Lock.Holder.Phrase(), At: busy.Lock.Since})
	} else if _, ok := errors.AsType[*checkpoint.LostError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitLocked, "Stopped", "lock-lost"
	} else if signal, ok := errors.AsType[*script.SignalError](err); ok {
		p.ExitCode, p.Label, p.Cause = exitSignal+int(signal.Signal), "Interrupted", "signal"
	} else if store, ok := errors.AsType[*checkpoint.StoreError](err); ok {
		p.ExitCode, p.Cause = exitRecord, "record"
		p.Ways = append(a.storeAdvice(err, store), p.Ways...)
	} else if p.Places = places(err); p.Places != nil {
		p.ExitCode, p.Cause = exitUsage, "bad-tree"
		p.Message = fmt.Sprintf("found %s\n%v", report.Count(len(p.Places), "problem"), err)
	} else if _, usage := errors.AsType[*plan.UsageError](err); !usage && a.summary.Wrote {
		p.ExitCode, p.Cause = exitFailed, "error"
	} else {
		p.ExitCode, p.Cause, p.Touched = exitUsage, "usage", ""
	}
	return p
}

func (a *app) touched() string {
	ran, r := len(a.summary.Ran), a.summary.Record
	switch {
	case ran == 0 && a.summary.Wrote:
		return "No step was run."
	case ran == 0:
		return "Nothing was run."
	case r.Applied == nil:
		return fmt.Sprintf("Ran %s; no version is applied yet.", report.Count(ran, "step"))
	}
	return fmt.Sprintf("Ran %s; %s is still the applied version.", report.Count(ran, "step"), r.Applied)
}

// places lists the faults in users' files that err holds.
func places(err error) []*steps.Problem {
	errs := []error{err}
	if many, ok := errors.AsType[*multierror.Error](err); ok {
		errs = many.Errors
	}
	var found []*steps.Problem
	for _, one := range errs {
		if place, ok := errors.AsType[*steps.Problem](one); ok {
			found = append(found, place)
		}
	}
	return found
}

func (a *app) storeAdvice(err error, store *checkpoint.StoreError) []plan.Way {
	_, corrupt := errors.AsType[*checkpoint.CorruptError](err)
	peer, ofPeer := errors.AsType[*upgrade.PeerError](err)
	switch {
	case ofPeer:
		return []plan.Way{{Advice: fmt.Sprintf("%s might require this component, so its record has to be readable. Repair or retire it; to see all", peer.Name), Commands: []plan.Command{{"status", "--all"}}}}
	case corrupt:
		return []plan.Way{{
			Advice:   "Restore it from a backup, or keep a copy and record the version that really runs",
			Commands: []plan.Command{{"baseline", "VERSION", "--replace", "--reason", "the record was corrupt"}},
		}}
	case checkpoint.Denied(err) && store.Op == checkpoint.OpList:
		return []plan.Way{{Advice: fmt.Sprintf(`Other components may require this one, so it needs the right to "list" configmaps in namespace %s`, a.site.namespace)}}
	case checkpoint.Denied(err):
		return []plan.Way{{Advice: fmt.Sprintf("The record needs the rights to get, list, create and update configmaps in namespace %s. Grant them, or keep the record elsewhere with --namespace", a.site.namespace)}}
	}
	return nil
}
