package steps

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/internal/version"
)

// This file reads the option "if". Where the values alone make it false, the step is [Off]: the release then does not have
// its objects, and need not have its values. Where it depends on the upgrade, the planner asks [Release.Allows].

// offValues is what the digest of a step that is off has in place of values.
const offValues Digest = "off"

// readUnlessOff finds what a step uses, given the steps before it.
func (l *loader) readUnlessOff(r *Release, s *Step, earlier []Step, sources []Source, lines map[string]int) {
	isOff := func(id ID) bool {
		return id != "" && slices.ContainsFunc(earlier, func(e Step) bool { return e.ID == id && (e.Kind == Off || e.wouldBeOff) })
	}
	off := l.readCondition(r, s, lines["if"]) == expression.No || isOff(s.Options.IfRan)
	// The objects of an undo in apply/ are the release's, whether or not there is anything to undo.
	undoesOff := isOff(s.Options.Undoes) && (s.ID.Stage() != Apply || !s.Kind.AppliesObjects())
	switch {
	case off && !l.settings.caller.EveryStep:
		l.readOrTurnOff(r, s, sources, lines) // Its placeholders still tell which values have a use.
		s.turnOff()
	case off || undoesOff: // The step that it undoes may have run before it was turned off.
		s.wouldBeOff = off
		l.readOrTurnOff(r, s, sources, lines)
	default:
		l.findUses(r, s, sources, lines)
	}
	if s.condition != nil {
		s.values = r.withReads(s.values, s.Options.If.Reads)
	}
}

// readOrTurnOff is for a step that is not expected to run. It is no fault if the values that it needs are not set.
func (l *loader) readOrTurnOff(r *Release, s *Step, sources []Source, lines map[string]int) {
	quiet := *l
	quiet.problems = Problems{}
	aside := *r
	quiet.findUses(&aside, s, sources, lines)
	if quiet.problems.Err() != nil {
		s.turnOff()
	} else {
		r.expanded = aside.expanded
	}
}

func (s *Step) turnOff() {
	s.hadObjects = s.hadObjects || s.Kind.AppliesObjects()
	s.Kind = Off
	s.values = valueSet{digest: offValues}
	s.condition = nil
	s.Options.Inputs = nil
	s.chartFiles = nil
	s.testsChart = false
	s.faulty = false
}

// readCondition evaluates the option as far as the values go. A step whose condition has a fault is taken to be off, so that this is its only one.
func (l *loader) readCondition(r *Release, s *Step, line int) expression.Answer {
	s.conditionLine = line
	switch {
	case line == 0:
		return expression.Yes
	case s.Options.If == nil || r.valuesUnread:
		return expression.No
	}
	bound, err := s.Options.If.Bind(r.values)
	answer := expression.Depends
	if err == nil {
		answer, err = bound.Evaluate(r.ownFacts())
	}
	if err != nil {
		l.problems.Add(r.conditionProblem(*s, err))
		return expression.No
	}
	if answer == expression.Depends {
		s.condition = bound
		// A misspelt value may show only once the versions are known. So these try an installation, and a patch.
		for _, from := range []version.Version{{}, r.Version.First()} {
			_, err := r.evaluate(*s, from, r.Version.First())
			l.problems.Add(err)
		}
	}
	return answer
}

// ownFacts are those that do not depend on the upgrade.
func (r *Release) ownFacts() map[values.Fact]string { return r.Scope(Step{}, Facts{}).Facts }

func (r *Release) evaluate(s Step, from, to version.Version) (expression.Answer, error) {
	facts := r.ownFacts()
	facts[values.From] = from.String()
	facts[values.To] = to.String()
	answer, err := s.condition.Evaluate(facts)
	if err != nil {
		return answer, r.conditionProblem(s, err)
	}
	return answer, nil
}

// Allows reports whether a step's option "if" lets it run in an upgrade. The version from is zero in an installation.
func (r *Release) Allows(s Step, from, to version.Version) (bool, error) {
	if s.condition == nil {
		return s.Kind != Off, nil
	}
	answer, err := r.evaluate(s, from, to)
	if err == nil && answer == expression.Depends {
		err = r.conditionProblem(s, errors.New("upgrade.cluster is unknown; give --cluster-name"))
	}
	return answer == expression.Yes, err
}

// AllowsFrom is [Release.Allows] for an upgrade to any of the release's patches. A fault counts as depending on that.
func (r *Release) AllowsFrom(s Step, from version.Version) expression.Answer {
	switch {
	case s.Kind == Off:
		return expression.No
	case s.condition == nil:
		return expression.Yes
	}
	facts := r.ownFacts()
	facts[values.From] = from.String()
	answer, _ := s.condition.Evaluate(facts)
	return answer
}

func (r *Release) conditionProblem(s Step, err error) *Problem {
	problem := &Problem{Path: s.files[0], Line: s.conditionLine, Text: `option "if": ` + err.Error()}
	if !errors.Is(err, expression.ErrAbsent) {
		return problem
	}
	problem.Text = `option "if": it reads a value that is not set`
	reads := s.Options.If.Reads
	unset := func(read expression.Read) bool {
		needed := read.Path
		if read.OnlyTested {
			needed = needed[:len(needed)-1]
		}
		return len(needed) > 0 && r.values.At(needed...) == nil
	}
	if i := slices.IndexFunc(reads, unset); i >= 0 {
		path := reads[i].Path
		problem.About = "values." + strings.Join(path, ".")
		problem.Text = fmt.Sprintf(`option "if": %s (if it may be missing, write values.?%s.orValue(…))`,
			r.explainUnset(values.Placeholder{Text: problem.About, Path: path}), strings.Join(path, ".?"))
	}
	return problem
}

// withReads adds to a step's values those that its condition reads.
func (r *Release) withReads(set valueSet, reads []expression.Read) valueSet {
	fingerprint := []byte(set.digest)
	for _, read := range reads {
		value := r.values.At(read.Path...)
		fingerprint = fmt.Appendln(fingerprint, value != nil)
		if !read.OnlyTested {
			fingerprint = append(fingerprint, value.JSON()...)
			set.given = set.given || value.Given()
		}
	}
	return newValueSet(fingerprint, set.given)
}

// HasCondition reports a step of which the tree alone does not say that it runs.
func (s Step) HasCondition() bool {
	return s.Kind == Off || s.condition != nil || !s.Options.From.IsZero() || s.Options.IfRan != ""
}

// DependsOnUpgrade reports a step whose option "if" is true in some upgrades, and false in others.
func (s Step) DependsOnUpgrade() bool { return s.condition != nil }
