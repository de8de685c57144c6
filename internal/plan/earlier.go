package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file checks that a rollback has the earlier release as that was applied.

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
	if w.mayLackOnlyValues(changes) {
		withValues := w.again()
		withValues.PreviousValues = []string{SomeValues}
		refusal.Offers = append(refusal.Offers, Advise(fmt.Sprintf("If %s had other --values, give those in place of %s", w.To, SomeValues), withValues))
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

// mayLackOnlyValues reports whether --previous-values alone may be what is missing. Once that flag is given, the tree is the likelier cause.
func (w *WayBack) mayLackOnlyValues(changes []change) bool {
	onlyValues := len(changes) > 0 && !slices.ContainsFunc(changes, func(c change) bool { return c.what != aValue })
	return onlyValues && w.Earlier.Given.Files > 0 && w.PreviousValues() == nil
}
