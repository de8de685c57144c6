package plan

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file decides what a rollback does about each migration that has started. It never guesses.

// Verdict is that decision.
type Verdict struct {
	ID steps.ID
	// Answer is empty if there is none.
	Answer steps.Answer
	Why    string

	// step is zero if the tree lacks it.
	step steps.Step
}

// Restored is the answer for a migration whose data a person has brought back.
const Restored steps.Answer = "restored"

// inTree finds a step of the abandoned upgrade, which may have been renamed since.
func (w *WayBack) inTree(s checkpoint.Step) steps.Step {
	if w.abandoned == nil {
		return steps.Step{}
	}
	if step, present := w.abandoned.Step(s.ID); present {
		return step
	}
	for _, step := range w.abandoned.Steps {
		if step.ID.Stage() == s.ID.Stage() && step.Content() == s.Content() && w.Abandoned.Step(step.ID) == nil {
			return step
		}
	}
	return steps.Step{}
}

// belongsToEarlier reports a migration that the version before a patch has had too, and that has only been run again.
// One that does new work each time, or that says "never", is the patch's own all the same. The step is zero if the tree lacks it.
func belongsToEarlier(earlier *checkpoint.Applied, u *checkpoint.Upgrade, s *checkpoint.Step, step steps.Step) bool {
	if s.Answer == steps.Never || step.Answer() == steps.Never || (step.Options.EveryUpgrade && step.Answer() == steps.TakenBack) {
		return false
	}
	had := earlier.Step(s.OriginalID())
	return earlier.Version.Release() == u.To.Version.Release() && had.ID != "" && (!had.Skipped || had.Why == checkpoint.Ran)
}

func (w *WayBack) judgeMigrations() {
	keptBefore := w.Earlier.KeptOf(w.Abandoned.To.Version.Release())
	for _, s := range slices.Backward(w.Abandoned.Steps) {
		v := Verdict{ID: s.ID, step: w.inTree(s)}
		switch {
		case !isMigration(s.ID):
			continue
		case s.HasStarted() && !belongsToEarlier(w.Earlier, w.Abandoned, &s, v.step):
			v.Answer, v.Why = w.answer(s, v.step)
		case !keptBefore.Has(s.OriginalID()):
			continue
		case w.restored && !slices.Contains(w.keep, s.ID):
			v.Answer = Restored
			v.Why = "an earlier rollback had kept it"
			w.warnf("an earlier rollback has kept %s, and with --restored it runs again in the next upgrade; if the restored data has its work, add --keep %[1]s", s.ID)
		default:
			v.Answer = steps.Kept
			v.Why = "an earlier rollback has kept it"
		}
		w.migrations = append(w.migrations, v)
	}
}

func (w *WayBack) warnf(format string, args ...any) {
	w.warnings = append(w.warnings, fmt.Sprintf(format, args...))
}

// answer goes by what has been done, then by a person's word, and then by the tree.
func (w *WayBack) answer(s checkpoint.Step, step steps.Step) (answer steps.Answer, why string) {
	written, doubt := writtenAnswer(s, step)
	keeps := slices.Contains(w.keep, s.ID)
	down := w.checkpointOf(s.ID)
	switch {
	case written == steps.Paired || written == steps.Needless:
		if keeps {
			w.warnf("%s needs no answer, so --keep does not apply to it", s.ID)
		}
		return written, ""
	case down.State == checkpoint.Done && down.Answer == steps.TakenBack:
		if keeps {
			w.warnf("the down step of %s is done, so --keep has nothing to keep", s.ID)
		}
		return steps.TakenBack, "its down step is done"
	case written == steps.Never && (keeps || !w.restored):
		return steps.Never, "it is the point of no return"
	case keeps && down.HasStarted():
		w.warnf("%s is kept although its down step has started; the next upgrade does not run it again, so see that its work is whole", s.ID)
		return steps.Kept, "asked for with --keep"
	case keeps:
		return steps.Kept, "asked for with --keep"
	case w.restored:
		return Restored, "the data is back, as --restored says"
	case written == steps.Kept && down.HasStarted():
		return "", "its down step has started, so its work may not be whole"
	case written == steps.Kept:
		return steps.Kept, fmt.Sprintf("%s works with its result", w.To)
	case written == steps.TakenBack:
		return steps.TakenBack, "by " + filepath.Base(step.Down.Path)
	}
	return "", doubt
}

// writtenAnswer is what the tree says, as far as that is about what has run. Without one, it says why.
func writtenAnswer(s checkpoint.Step, step steps.Step) (answer steps.Answer, doubt string) {
	needsFiles := s.Answer == steps.TakenBack || s.Answer == steps.Paired
	changed := s.State == checkpoint.Done && s.Content() != "" && s.Content() != step.Content()
	switch {
	case s.Answer == steps.Never || step.Answer() == steps.Never:
		return steps.Never, ""
	case step.ID == "" && (needsFiles || s.Answer == ""):
		return "", "this tree lacks it"
	case step.ID == "":
		return s.Answer, ""
	case changed && (step.Answer() != s.Answer || s.Answer == steps.TakenBack):
		return "", "it has been edited since it ran"
	case step.Answer() == steps.TakenBack && step.Down == nil:
		return "", "its down step cannot be read"
	}
	return step.Answer(), `it has no "# step: rollback"`
}

// checkpointOf is what the open rollback has of a step that it has borrowed, or the zero value.
func (w *WayBack) checkpointOf(id steps.ID) *checkpoint.Step {
	if u := w.open(); u != nil {
		if i := slices.IndexFunc(u.Steps, func(s checkpoint.Step) bool { return s.Of == id }); i >= 0 {
			return &u.Steps[i]
		}
	}
	return &checkpoint.Step{}
}

func (w *WayBack) with(answer steps.Answer) []Verdict {
	return slices.DeleteFunc(slices.Clone(w.migrations), func(v Verdict) bool { return v.Answer != answer })
}

func (w *WayBack) isKept(id steps.ID) bool {
	return slices.ContainsFunc(w.with(steps.Kept), func(v Verdict) bool { return v.ID == id })
}

// checkAnswers refuses a rollback that would leave the earlier version on data that it may not work with.
func (w *WayBack) checkAnswers() error {
	never := w.with(steps.Never)
	unanswered := w.with("")
	if len(never)+len(unanswered) == 0 {
		return w.checkLookedAt()
	}
	refusal := &Refusal{Cause: Unanswered, Headline: fmt.Sprintf("nothing says whether %s works with what these migrations have done", w.To)}
	keep := w.again()
	for _, v := range never {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "never", Text: string(v.ID)})
	}
	for _, v := range unanswered {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "no answer", Text: fmt.Sprintf("%s: %s", v.ID, v.Why)})
		keep.Keep = append(slices.Clip(keep.Keep), v.ID)
	}
	restored := w.again()
	restored.Restored = true
	restored.Keep = nil
	ifRestored := Advise(fmt.Sprintf("Only once you have restored the data as %s had it", w.To), restored)
	if len(never) > 0 {
		refusal.Cause = NoReturn
		refusal.Headline = fmt.Sprintf("%s has passed its point of no return", w.Abandoned.Title())
		refusal.Offers = append([]Offer{ifRestored}, next(w.record, Request{}, "Or go on with")...)
	} else {
		refusal.Offers = []Offer{
			Advise(fmt.Sprintf("If you know that %s works with their results", w.To), keep),
			ifRestored,
			Advise(fmt.Sprintf(`Or run this from a tree that has %s as it ran, with "# step: rollback FILE" in each of them`, w.Abandoned.To.Version.Release())),
		}
	}
	outputs := w.Abandoned.Outputs("")
	for _, key := range slices.Sorted(maps.Keys(outputs)) {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "output", Text: key + "=" + outputs[key]})
	}
	return refusal
}

// checkLookedAt refuses to keep a migration that has stopped and may not run again unasked. The next upgrade would run it.
func (w *WayBack) checkLookedAt() error {
	waiting := slices.DeleteFunc(w.Abandoned.AwaitingResolve(), func(s checkpoint.Step) bool { return !w.isKept(s.ID) })
	switch {
	case len(waiting) == 0:
		return nil
	case w.open() != nil:
		w.warnf("%s did not finish, and is marked as unsafe to repeat; the next upgrade runs it again, unless you give that --skip", waiting[0].ID)
		return nil
	}
	return &Refusal{
		Cause:    NeedsResolve,
		Headline: fmt.Sprintf("%s did not finish, so the record cannot tell whether the next upgrade has to run it", waiting[0].ID),
		Evidence: Standing(w.record),
		Offers:   resolveOffers(waiting, w.again()),
	}
}

// kept lists the migrations that the next upgrade passes over. One that has not finished runs again.
func (w *WayBack) kept() []checkpoint.AppliedStep {
	kept := slices.Clone(w.Earlier.KeptOf(w.Abandoned.To.Version.Release()).Steps)
	for _, v := range slices.Backward(w.migrations) {
		s := w.Abandoned.Step(v.ID)
		if s.HasStarted() || v.Answer != steps.Kept {
			kept = slices.DeleteFunc(kept, func(old checkpoint.AppliedStep) bool { return old.ID == s.OriginalID() })
		}
		if v.Answer == steps.Kept && s.State == checkpoint.Done && s.Answer != steps.Paired && !v.step.Options.EveryUpgrade {
			kept = append(kept, w.Abandoned.AsKept(*s))
		}
	}
	return kept
}

// Return says whether an upgrade can be rolled back without a person's word.
type Return struct {
	To version.Target
	// Ends is the first migration that stands in the way, if any. Passed is set if it has started.
	Ends   steps.ID
	Answer steps.Answer
	Passed bool
}

func (r *Return) String() string {
	why := `it has no "# step: rollback"`
	word := "--keep or --restored"
	if r.Answer == steps.Never {
		why = "it is the point of no return"
		word = "--restored"
	}
	switch {
	case r.Ends == "":
		return "possible, to " + r.To.String()
	case r.Passed:
		return fmt.Sprintf("only with %s, as %s has started, and %s", word, r.Ends, why)
	}
	return fmt.Sprintf("possible until %s starts, as %s", r.Ends, why)
}

// forecastReturn notes where the way back from an upgrade ends. An installation has none.
func (p *planner) forecastReturn() error {
	if p.Record.Applied == nil {
		return nil
	}
	p.Return = &Return{To: p.Upgrade.From}
	for _, s := range p.Upgrade.Steps {
		willRun := !s.State.Settled() || s.HasStarted()
		if isMigration(s.ID) && willRun && (s.Answer == "" || s.Answer == steps.Never) && !belongsToEarlier(p.Record.Applied, p.Upgrade, &s, steps.Step{}) {
			p.Return = &Return{To: p.Upgrade.From, Ends: s.ID, Answer: s.Answer, Passed: s.HasStarted()}
			break
		}
	}
	return nil
}
