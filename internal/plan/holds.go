package plan

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file has the planned stops: approvals, windows and --stop-after.

// Approval is a step that waits for a person to agree.
type Approval struct {
	Step steps.ID `json:"step"`
	Text string   `json:"text"`
}

// HoldFor is the hold of an upgrade at a step that lacks its approval.
func HoldFor(r *checkpoint.Record, s *checkpoint.Step) *Hold {
	return &Hold{Name: r.Name, To: r.Upgrade.To, Approval: &Approval{Step: s.ID, Text: s.Approve}}
}

// HoldUntil is the hold of an upgrade whose window is closed.
func HoldUntil(r *checkpoint.Record, to version.Target, opens, now time.Time) *Hold {
	return &Hold{Name: r.Name, To: to, Until: opens, Left: opens.Sub(now)}
}

// OwnHold is what holds the open upgrade up, as far as its own record tells, or nil.
func OwnHold(r *checkpoint.Record, now time.Time) *Hold {
	u := r.Upgrade
	if u.Pause != nil && !u.Underway() && now.Before(u.Pause.Until) {
		return HoldUntil(r, u.To, u.Pause.Until, now)
	}
	if s := u.AwaitedApproval(); s != nil {
		return HoldFor(r, s)
	}
	return nil
}

func afterOwnHold(r *checkpoint.Record, h *Hold, resume Request) []Offer {
	if h.Approval != nil {
		return append([]Offer{Advise("If you agree", ApproveRequest{ID: h.Approval.Step, Reason: SomeCheck}, resume)}, undoOffer(r.Upgrade)...)
	}
	waiting := resume
	waiting.Wait = time.Duration(math.Ceil(h.Left.Hours())+1) * time.Hour
	now := resume
	now.Now = true
	now.Reason = SomeHurry
	return []Offer{Advise("To start when it opens", waiting), Advise("To start now, with a reason for the history", now)}
}

// ApproveRequest asks for a person's agreement to be recorded.
type ApproveRequest struct {
	ID     steps.ID // empty for the first step that lacks it
	Reason string
}

// Args implements [Command].
func (r ApproveRequest) Args() []string {
	c := commandLine{"approve"}
	if r.ID != "" {
		c = append(c, string(r.ID))
	}
	return c.with("--reason", r.Reason)
}

// Approve finds the step that a request is about, and says whether it still lacks its approval.
func Approve(r *checkpoint.Record, request ApproveRequest) (id steps.ID, needed bool, err error) {
	u := r.Upgrade
	if u == nil {
		return "", false, notOpen(r)
	}
	if u.Prepared == nil {
		return "", false, &Refusal{
			Cause:    EarlierStage,
			Headline: fmt.Sprintf("the upgrade to %s is not prepared, so its steps may yet change", u.To),
			Evidence: Standing(r),
			Offers:   []Offer{Advise("Prepare it first", Request{Verb: Prepare, To: u.To, Resume: u.Started})},
		}
	}
	var known, asking []steps.ID
	for _, s := range u.Steps {
		known = append(known, s.ID)
		if s.Approve != "" && !s.State.Settled() {
			asking = append(asking, s.ID)
		}
	}
	switch {
	case request.ID != "":
		id, err = findStep(request.ID, known)
		if err != nil {
			return "", false, err
		}
	case len(asking) == 0:
		return "", false, Usagef("no step of the upgrade to %s waits for an approval", u.To)
	default:
		// Never a later one: running this twice must not agree to more than running it once.
		id = asking[0]
	}
	if !slices.Contains(asking, id) {
		return id, false, Usagef("%s does not wait for an approval", id)
	}
	return id, u.LacksApproval(u.Step(id)), nil
}

// noteApprovals says in the plan which steps need one.
func (p *planner) noteApprovals() error {
	for i, item := range p.Items {
		switch s := p.Upgrade.Step(item.Step.ID); {
		case item.Fate != Run || s.Approve == "":
		case p.Upgrade.LacksApproval(s):
			p.Items[i].Why = "needs approval: " + s.Approve
		default:
			p.Items[i].Why = "approved " + s.Approval.By.Phrase()
		}
	}
	return nil
}

// stopAfter leaves for later what follows the step of that flag.
func (p *planner) stopAfter() error {
	if p.Request.StopAfter == "" {
		return nil
	}
	id, err := p.findOwnStep(p.Request.StopAfter)
	if err != nil {
		return err
	}
	p.Request.StopAfter = id
	for i, item := range p.Items {
		if item.Fate == Run && p.beyondStop(item.Step.ID) {
			p.Items[i].Fate = Later
			p.Items[i].Why = "after --stop-after"
		}
	}
	return nil
}

func (p *Plan) beyondStop(id steps.ID) bool {
	return p.Request.StopAfter != "" && p.Release.CompareTurns(id, p.Request.StopAfter) > 0
}

// Stops reports whether the run ends at the step of --stop-after, and not at the end of an earlier stage.
func (p *Plan) Stops() bool {
	verb := p.Request.Verb
	stop := p.Request.StopAfter
	return stop != "" && (verb == Upgrade || verb == Rollback || stop.Stage().Compare(steps.Stage(verb)) <= 0)
}
