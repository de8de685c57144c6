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

// CheckEarlier refuses unless a release has the steps and values that the earlier version was applied with. The release may be nil.
// named has the present digests of the files that its scripts have named.
func (w *WayBack) CheckEarlier(earlier *steps.Release, named map[checkpoint.Watched]steps.Digest, settings *steps.Settings) error {
	if earlier == nil {
		return w.otherTree(fmt.Sprintf("the tree has no folder for %s", w.To.Version.Release()), nil)
	}
	if err := CheckValuesFor(w.record, earlier); err != nil {
		return err
	}
	if len(ApplySteps(earlier)) == 0 {
		return w.refuse(fmt.Sprintf("%s has no steps in apply/, so nothing would bring its software back", w.To),
			Advise("Only once you have brought it back by hand", BaselineRequest{To: w.To, Replace: true, Reason: "brought back by hand"}))
	}
	changes := changesSince(&checkpoint.Record{Applied: w.Earlier}, earlier, inApply)
	changes = append(changes, changesInNamed(w.Earlier, named, inApply)...)
	changes = slices.DeleteFunc(changes, func(c change) bool { return w.isSettled(earlier, c.id) })
	if len(changes) == 0 {
		return nil
	}
	if refusal := lacksValues(w.record, settings, w.again()); refusal != nil && slices.ContainsFunc(changes, func(c change) bool { return c.what == aValue }) {
		return refusal
	}
	return w.otherTree(fmt.Sprintf("these are not the steps and values that %s was applied with", w.To), changes)
}

// ApplySteps lists those of a release's apply/.
func ApplySteps(release *steps.Release) []steps.Step {
	return slices.DeleteFunc(slices.Clone(release.Steps), func(s steps.Step) bool { return !inApply(s.ID, s.Kind) })
}

func inApply(id steps.ID, _ steps.Kind) bool { return id.Stage() == steps.Apply }

// isSettled reports a step of the earlier release that the open rollback has in this form already, or of which a person has decided.
func (w *WayBack) isSettled(earlier *steps.Release, id steps.ID) bool {
	if w.open() == nil || w.open().Step(id) == nil {
		return false
	}
	s := w.open().Step(id)
	step, _ := earlier.Step(id)
	mended := s.Digest != "" && s.Digest == step.Digest && s.Digest != w.Earlier.Step(id).Digest
	return s.Asked || s.ByHand || s.State == checkpoint.Done || mended
}

func (w *WayBack) otherTree(headline string, changes []change) *Refusal {
	refusal := &Refusal{Cause: OtherTree, Headline: headline, Evidence: factsOfChanges(changes)}
	var source checkpoint.Source
	if w.Earlier != nil {
		source = w.Earlier.Source
	}
	if !source.IsZero() {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "applied", Text: "from " + source.String()})
	}
	again := w.again()
	again.Previous = source.Pinned()
	if source.Package != "" && w.Previous != again.Previous {
		refusal.Offers = append(refusal.Offers, Advise("Take them from that package", again))
	}
	again.Previous = checkpoint.GitPrefix + source.Commit
	if source.Commit != "" && !source.Uncommitted && w.Previous != again.Previous {
		refusal.Offers = append(refusal.Offers, Advise("Take them from that commit", again))
	}
	again.Previous = SomeTree
	advice := fmt.Sprintf("Give the tree as it was at %s, in place of %s", w.To, SomeTree)
	if slices.ContainsFunc(changes, func(c change) bool { return c.what != "" }) {
		advice += ". Files outside the tree have to be those of that time too. If it had other --values, give those as --previous-values"
	}
	refusal.Offers = append(refusal.Offers, Advise(advice, again))
	var redo []steps.ID
	for _, c := range changes {
		if w.open() != nil && w.open().Step(c.id) != nil && c.kind == edited {
			redo = append(redo, c.id)
		}
	}
	if len(redo) > 0 && len(redo) == len(changes) {
		refusal.Offers = append(refusal.Offers,
			Advise("Only if you have mended them on purpose", ResolveRequest{IDs: redo, Choice: Redo, Reason: "run it as it is now"}, w.again()))
	}
	return refusal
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
