package steps

import (
	"slices"
)

// This file checks the pairs in which one step undoes another.

// linkPair resolves the option "undoes" of a step, and tells the earlier step of it.
func (l *loader) linkPair(s *Step, earlier []Step, line int) {
	refuse := func(format string, args ...any) {
		l.problems.Addf(s.files[0], line, `option "undoes": `+format, args...)
	}
	s.Options.Undoes = l.resolveEarlier("undoes", s.Options.Undoes, s, earlier, line)
	i := slices.IndexFunc(earlier, func(e Step) bool { return e.ID == s.Options.Undoes })
	if i < 0 {
		s.Options.Undoes = ""
		return
	}
	first := &earlier[i]
	o := s.Options
	crossed := slices.IndexFunc(earlier[i:], func(e Step) bool { return e.Options.Undoes != "" && e.Options.Undoes.Compare(first.ID) < 0 })
	switch {
	case first.ID.Stage() == Prepare:
		refuse("%s is a prepare step, which should leave the cluster alone; move it to migrate/", first.ID)
	case first.Options.Verify || o.Verify:
		refuse("a verification runs after all other steps, so it cannot be part of a pair")
	case first.Options.Once:
		refuse(`%s is marked "once", but has to run again whenever it has been undone`, first.ID)
	case first.UndoneBy != "":
		refuse("%s is already undone by %s", first.ID, first.UndoneBy)
	case first.Options.Undoes != "":
		refuse("%s itself undoes a step", first.ID)
	case crossed >= 0:
		refuse("this pair crosses that of %s and %s; the step that runs last has to be undone first", earlier[i+crossed].Options.Undoes, earlier[i+crossed].ID)
	case o.Once || o.Approve != "" || !o.From.IsZero() || o.If != nil || o.IfRan != "" || o.EveryUpgrade:
		refuse("this step runs whenever %s has run, and unattended, so it cannot have once, approve, from, if, if-ran or every-upgrade", first.ID)
	default:
		first.UndoneBy = s.ID
		return
	}
	s.Options.Undoes = ""
}
