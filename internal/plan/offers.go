package plan

import (
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// Offer is one way forward: a sentence, and commands to run in order.
type Offer struct {
	Advice   string
	Commands []Command
}

// Advise makes an [Offer].
func Advise(advice string, commands ...Command) Offer {
	return Offer{Advice: advice, Commands: commands}
}

func resolving(id steps.ID, choice Choice, reason string) ResolveRequest {
	return ResolveRequest{IDs: []steps.ID{id}, Choice: choice, Reason: reason}
}

// Next is the ways forward from a record, best first, after the run that was asked for, if any.
// It is empty when no upgrade is open, and no route is unfinished.
func Next(r *checkpoint.Record, asked Request) []Offer { return next(r, asked, "Resume with") }

// next is Next, with the advice to give if all that is needed is to resume.
func next(r *checkpoint.Record, asked Request, advice string) []Offer {
	switch {
	case r == nil || (r.Upgrade == nil && UnfinishedRoute(r).Version.IsZero()):
		return nil
	case r.Upgrade == nil:
		return []Offer{Advise("Go on along the route with", recordedRoute(r.Last))}
	}
	u := r.Upgrade
	resume := asked.followUp(r, Upgrade, u.To)
	if waiting := u.AwaitingResolve(); len(waiting) > 0 {
		return append(resolveOffers(waiting, resume), undoOffer(u)...)
	}
	return append([]Offer{Advise(advice, resume)}, undoOffer(u)...)
}

// resolveOffers lists the choices for steps that wait for a person. The reasons name the choice, and claim nothing for that person.
func resolveOffers(waiting []checkpoint.Step, resume Command) []Offer {
	first := waiting[0]
	if first.Doubt != checkpoint.RecordReplaced {
		waiting = waiting[:1]
	}
	var redo, done []Command
	for _, s := range waiting {
		redo = append(redo, resolving(s.ID, Redo, "run it again"))
		done = append(done, resolving(s.ID, MarkDone, "count it as done"))
	}
	redo = append(redo, resume)
	done = append(done, resume)
	switch first.Doubt {
	case checkpoint.BadOutputs:
		return []Offer{
			Advise(fmt.Sprintf("%s has done its work. To go on, add each output that later steps need as --set KEY=VALUE", first.ID), done...),
			Advise("Or fix its outputs and, if it is safe to run again", redo...),
		}
	case checkpoint.RecordReplaced:
		return []Offer{
			Advise("Look at what each of these steps did. For those whose work is complete and has lasted", done...),
			Advise("For those whose work is gone or unfinished, and safe to run again", redo...),
		}
	}
	return []Offer{
		Advise(fmt.Sprintf("Look at what %s did. If it is safe to run again", first.ID), redo...),
		Advise("If its work is complete", done...),
	}
}

// Again is the way forward after a command that failed before its request was recorded.
func Again(asked Command) []Offer { return []Offer{Advise("Fix the cause, then", asked)} }

// AfterHolder is the ways forward while another runner holds the lock.
func AfterHolder(r *checkpoint.Record, asked Request) []Offer {
	stop := Advise("To stop it", Words{"unlock"})
	switch {
	case !asked.To.Version.IsZero() || asked.Verb == Rollback:
		return []Offer{Advise("To wait for it", asked.waiting()), stop}
	case r.Upgrade == nil:
		return []Offer{Advise("Run this again with --wait to wait for it"), stop}
	}
	return []Offer{Advise("To wait for it, and finish what it leaves", asked.followUp(r, Upgrade, r.Upgrade.To).waiting()), stop}
}

// AfterHold is the ways forward while the upgrade is held.
func AfterHold(r *checkpoint.Record, h *Hold, asked Request) []Offer {
	resume := asked.followUp(r, Upgrade, h.To)
	if h.RollsBack && !r.Upgrade.RollsBack() {
		resume = asked
	}
	if h.Blockers == nil {
		return afterOwnHold(r, h, resume)
	}
	if h.Cycle != nil {
		return []Offer{Advise(`"requires" is judged against applied versions, so one of them has to go first. `+
			`Loosen its range in release.yaml, or express the joint move as a contract, then`, resume)}
	}
	return []Offer{Advise("To go on as soon as they have moved", resume.waiting())}
}

// AfterLostCheckpoint is the ways forward after a step whose end could not be saved.
func AfterLostCheckpoint(r *checkpoint.Record, asked Request, id steps.ID, ended checkpoint.State) []Offer {
	offers := Next(r, asked)
	if ended == checkpoint.Done {
		offers = append(offers, Advise("To keep it from running again, first", resolving(id, MarkDone, "it succeeded, but its checkpoint was lost")))
	}
	return offers
}
