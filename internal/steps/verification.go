package steps

import (
	"cmp"
	"slices"
	"strings"
)

// This file has the steps that verify a release. They run after all others.

// chartTestSuffix follows the id of a Helm step in that of its chart's tests.
const chartTestSuffix = ":test"

// checkVerification refuses what cannot go with a step that runs last, and again in every resume.
func (l *loader) checkVerification(r *Release, s *Step, earlier []Step, lines map[string]int) {
	o := s.Options
	if !o.Verify {
		if slices.ContainsFunc(earlier, func(e Step) bool { return e.ID == o.IfRan && e.Options.Verify }) {
			l.problems.Addf(s.files[0], lines["if-ran"], `option "if-ran": %s is a verification, which runs after this step`, o.IfRan)
		}
		return
	}
	refuse := func(text string) { l.problems.Addf(s.files[0], lines["verify"], `option "verify": %s`, text) }
	switch {
	case s.ID.Stage() != Apply:
		refuse("it is for apply/, as a verification runs after all other steps")
	case s.Kind == Helm:
		refuse(`to run a chart's tests, give its step "test: true"`)
	case o.Once || o.Approve != "":
		refuse("a verification runs again on every resume, and unattended, so it cannot have once or approve")
	case s.Kind == Actions && !r.OnlyWaits(*s):
		refuse("step verify runs this step without the lock, so its only action may be Wait")
	}
}

// OnlyWaits reports a step of actions that are all a [Wait].
func (r *Release) OnlyWaits(s Step) bool {
	parts, _ := r.Parts(s, Facts{}) // Its driver reports its faults.
	return s.Kind == Actions && !slices.ContainsFunc(parts, func(part Part) bool {
		_, waits := part.Action.(*Wait)
		return !waits
	})
}

// addChartTests adds a verification for each Helm step that has "test: true", so that the tests have a checkpoint of their own.
func (r *Release) addChartTests() {
	for _, s := range r.Steps {
		if !s.testsChart {
			continue
		}
		digest := digestOfAll(map[string]Digest{chartTestSuffix: s.content})
		r.Steps = append(r.Steps, Step{
			ID:       s.ID + chartTestSuffix,
			Kind:     HelmTest,
			Path:     s.Path,
			Digest:   digest,
			Options:  Options{Verify: true, IfRan: s.ID, Timeout: s.Options.Timeout, Retries: s.Options.Retries, NoPreflight: true},
			Common:   s.Common,
			content:  digest,
			unsalted: digest,
			files:    s.files,
		})
	}
	slices.SortFunc(r.Steps, func(a, b Step) int { return a.ID.Compare(b.ID) })
}

// Tested is the Helm step whose chart's tests a [HelmTest] runs.
func (r *Release) Tested(test Step) Step {
	s, _ := r.Step(ID(strings.TrimSuffix(string(test.ID), chartTestSuffix)))
	return s
}

// CompareTurns orders two of the release's steps as they run.
func (r *Release) CompareTurns(a, b ID) int {
	rank := func(id ID) int {
		if s, _ := r.Step(id); s.Options.Verify {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Compare(b))
}
