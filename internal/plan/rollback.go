package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file plans a rollback, once its steps are put together. From there on it is planned as an upgrade is.

// AlreadyBack is the plan of a rollback that has nothing to do.
func AlreadyBack(r *checkpoint.Record, request Request) *Plan {
	request.To = r.Applied.Target
	return &Plan{Request: request, Mode: AlreadyApplied}
}

// DecideRollback plans the run. The input's release is the one that [WayBack.Join] has returned.
func DecideRollback(in Input, w *WayBack) (*Plan, error) {
	p := newPlanner(in, w.request)
	p.back = w
	p.Mode = RollBack
	p.Request.To = w.To
	p.Verdicts = w.migrations
	decisions := []func() error{
		w.checkAnswers,
		p.enterRollback,
		p.checkBorrowedValues,
		p.checkValuesOfDowns,
		p.adoptTerms,
		p.merge,
		p.checkSkippedDowns,
		p.noteCheckout,
		p.stopAfter,
		p.listOperations,
		p.checkConfigVersion,
	}
	for _, decide := range decisions {
		if err := decide(); err != nil {
			return nil, err
		}
	}
	w.warnOfActions()
	p.Warnings = slices.Concat(w.warnings, p.Warnings, p.Workspace.Warnings)
	return &p.Plan, nil
}

// enterRollback opens it, or adds to it what the request brings.
func (p *planner) enterRollback() error {
	w := p.back
	back := checkpoint.Rollback{
		Abandoned: w.Abandoned,
		Finished:  w.recorded.Finished,
		Earlier:   w.Earlier,
		Reason:    cmp.Or(w.recorded.Reason, p.Request.Reason),
		Keep:      w.keep,
		Restored:  w.restored,
		Previous:  w.Previous,
		Kept:      w.kept(),
		Extra:     w.recorded.Extra,
	}
	if w.open() == nil {
		if err := p.openRollback(back); err != nil {
			return err
		}
	} else {
		p.resumeRollback(back)
	}
	reason := cmp.Or(p.Request.Reason, back.Reason)
	for _, id := range w.keep[len(w.recorded.Keep):] {
		if w.isKept(id) {
			p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventKept, Step: id, Reason: reason})
		}
	}
	if w.restored && !w.recorded.Restored {
		p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventRestored, Detail: "the data is back", Reason: reason})
	}
	return nil
}

func (p *planner) openRollback(back checkpoint.Rollback) error {
	w := p.back
	p.Upgrade = checkpoint.NewRollback(back, p.Release.Terms)
	for _, e := range w.Abandoned.Effects {
		i := slices.IndexFunc(w.pairs, func(pair borrowedPair) bool { return pair.effect != nil && pair.effect.Step == e.Step })
		if i < 0 {
			return lacksUndo(p.Record, e)
		}
		p.Upgrade.TakeOver(e, w.pairs[i].first)
	}
	p.checksJobs = true
	p.Events = append(p.Events, checkpoint.Event{
		Kind:    checkpoint.EventRollback,
		Detail:  "from " + w.Abandoned.To.String(),
		Reason:  back.Reason,
		Outputs: w.Abandoned.Outputs(""),
	})
	return nil
}

// resumeRollback forgets the borrowed steps that are no longer needed, as a down step is once its migration is kept.
func (p *planner) resumeRollback(back checkpoint.Rollback) {
	u := p.Record.Upgrade.Clone()
	u.NoteRollback(back)
	u.CancelAbort()
	u.Forget(func(s checkpoint.Step) bool {
		_, present := p.Release.Step(s.ID)
		needless := s.Of != "" && !present && s.State != checkpoint.Done && u.Effect(s.ID) == nil
		p.checksJobs = p.checksJobs || (needless && s.HasStarted())
		return needless
	})
	p.Upgrade = u
}

// checkBorrowedValues is [planner.checkValues] for the abandoned release's steps. Those of the earlier one are held to their digests.
func (p *planner) checkBorrowedValues() error {
	// Without any values, nothing shows that a script would read some.
	mayUseValues := func(s steps.Step) bool { return s.Of != "" && (s.UsesValues() || s.Kind == steps.Script) }
	if slices.ContainsFunc(p.Release.Steps, mayUseValues) {
		if err := checkGivenValues(p.Record, p.Tree.Settings, p.then(Rollback)); err != nil {
			return err
		}
	}
	p.Upgrade.NoteGivenValues(p.Tree.Settings.CountGiven())
	return nil
}

// checkValuesOfDowns keeps a down step from working on another database, say, than its migration did.
// That is what happens if a person gives the earlier version's values to get its apply/ accepted.
func (p *planner) checkValuesOfDowns() error {
	w := p.back
	salter := steps.NewSalter()
	for _, v := range w.with(steps.TakenBack) {
		s := w.Abandoned.Step(v.ID)
		if !v.step.UsesValues() || s.State != checkpoint.Done || s.KnownDigest() == "" || w.checkpointOf(v.ID).State == checkpoint.Done {
			continue
		}
		salter.Follow(w.abandoned.Version, []steps.Digest{s.KnownDigest()})
		if now, _ := salter.Apply(w.abandoned).Step(v.step.ID); now.Digest == s.KnownDigest() {
			continue
		}
		if len(p.Tree.Settings.Given) == 0 || w.PreviousValues() != nil {
			w.warnf("%s has run with other values or inputs than its down step now gets", v.ID)
			continue
		}
		again := w.again()
		again.PreviousValues = []string{SomeValues}
		return &Refusal{
			Cause:    OtherTree,
			Headline: fmt.Sprintf("%s has run with other values than its down step would get", v.ID),
			Offers:   []Offer{Advise(fmt.Sprintf("Give the values of the upgrade as --values, and those of %s in place of %s", w.To, SomeValues), again)},
		}
	}
	return nil
}

// warnOfActions names those of the abandoned apply/ that the earlier one lacks. Applying objects again does not take back what they have added.
func (w *WayBack) warnOfActions() {
	for _, s := range w.Abandoned.Steps {
		step := w.inTree(s)
		_, had := w.earlier.Step(s.ID)
		if s.ID.Stage() == steps.Apply && s.Kind == steps.Actions && s.HasStarted() && !had && !step.InPair() && !s.Verify {
			w.warnf("what %s has done stays, unless %s sets the same fields", s.ID, w.To)
		}
	}
}

func (p *planner) checkSkippedDowns() error {
	for _, id := range p.Request.Skip {
		if err := checkMayBeSkipped(p.Upgrade.Step(id)); err != nil {
			return err
		}
	}
	return nil
}

// checkMayBeSkipped keeps a migration from counting as taken back while its work is in place.
func checkMayBeSkipped(s *checkpoint.Step) error {
	if s == nil || s.Of == "" || s.Answer != steps.TakenBack {
		return nil
	}
	return Usagef("%s cannot be skipped. If the earlier version works with the migration's result, use rollback --keep %s. If you have taken it back by hand, use resolve --done", s.ID, s.Of)
}

// condition is [planner.condition] in a rollback.
func (w *WayBack) condition(step steps.Step) (applies bool, why string) {
	switch {
	case step.Of == "" && w.skips[step.ID] != "":
		return false, w.skips[step.ID]
	case step.UndoneBy != "":
		return true, "in effect until " + string(step.UndoneBy)
	case step.Of != "":
		return true, "takes back " + string(step.Of)
	}
	return true, ""
}

// rollbackOffer is the way back from the open upgrade, or else from the applied version, if that may lead to a target.
func rollbackOffer(r *checkpoint.Record, to version.Target, advice string) []Offer {
	back := r.WayBack()
	if back.Abandoned == nil || r.Upgrade.RollsBack() || !back.Abandoned.Started || !to.Names(back.Abandoned.From) {
		return nil
	}
	request := goingBack(back.Abandoned.From)
	request.To = back.Abandoned.From
	if back.Earlier == nil || back.Earlier.StepsUnknown {
		request.Previous = SomeTree
		advice += fmt.Sprintf(", with the tree as it was then in place of %s", SomeTree)
	}
	return []Offer{Advise(advice, request)}
}

// CheckReason refuses to open a rollback that does not say why. It is not asked of a person who only plans.
func (p *Plan) CheckReason() error {
	if p.Upgrade.RollsBack() && p.Upgrade.Rollback.Reason == "" {
		return Usagef(`a rollback is kept in the history, so say why with --reason "…"`)
	}
	return nil
}

// Command is the run that carries the plan out.
func (p *Plan) Command() Request {
	request := p.Request
	if p.CheckReason() != nil {
		request.Reason = goingBack(request.To).Reason
	}
	return request
}

// WasRolledBack is the cause of a refusal.
const WasRolledBack Cause = "rolled-back"

// CheckNotRolledBack keeps a fleet from upgrading a cluster to what a person has taken back there.
func CheckNotRolledBack(r *checkpoint.Record, request Request, hops []Request) error {
	for _, hop := range hops {
		if request.InFleet && r.RolledBackFrom(hop.To) {
			return &Refusal{
				Cause:    WasRolledBack,
				Headline: fmt.Sprintf("it was rolled back from %s", hop.To),
				Offers:   []Offer{Advise("To upgrade it all the same", request)},
			}
		}
	}
	return nil
}
