package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
)

// This file words a status for people.

// state is a few words on where the open upgrade stands.
func (s *Status) state() string {
	if len(s.InEffect) > 0 {
		return fmt.Sprintf("%s, with %s in effect", s.position(), List(s.InEffect))
	}
	return s.position()
}

func (s *Status) position() string {
	u := s.situation.Record.Upgrade
	if u == nil {
		return ""
	}
	running := u.First(func(s checkpoint.State) bool { return s == checkpoint.Running })
	next := u.First(func(s checkpoint.State) bool { return !s.Settled() })
	switch {
	case running != nil:
		return "running " + string(running.ID)
	case s.Stopped() != "":
		return "stopped at " + string(s.Stopped())
	case u.Aborting:
		return "has an abort that is not finished"
	case s.Held != nil && s.Held.Approval != nil:
		return "held for the approval of " + string(s.Held.Approval.Step)
	case s.Held != nil && !s.Held.Until.IsZero():
		return "held until " + s.situation.Hold.Opening()
	case s.Held != nil:
		var names []string
		for _, b := range s.Held.Blockers {
			names = append(names, string(b.Component))
		}
		return "held for " + strings.Join(names, ", ")
	case s.Phase == checkpoint.Prepared:
		return "prepared"
	case next != nil:
		return "paused before " + string(next.ID)
	case s.Phase == checkpoint.Preparing:
		return "paused before the end of prepare"
	}
	return "has run every step, but is not recorded as applied"
}

// Headline is the status in one line.
func (s *Status) Headline() string {
	r := s.situation.Record
	switch {
	case r.Upgrade != nil:
		return fmt.Sprintf("%s: %s %s", s.Name, move(r.Upgrade), s.state())
	case r.Applied == nil:
		return fmt.Sprintf("%s: no version is recorded", s.Name)
	case r.Last != nil && !r.Last.To.Is(r.Applied.Target):
		return fmt.Sprintf("%s: %s is applied; the upgrade to %s was aborted", s.Name, r.Applied, r.Last.To)
	}
	return fmt.Sprintf("%s: %s", s.Name, AppliedPhrase(r.Applied))
}

// AppliedPhrase says that a version is applied, and if a rollback has led there.
func AppliedPhrase(applied *checkpoint.Applied) string {
	if applied.RolledBack != nil {
		return fmt.Sprintf("%s is applied, rolled back from %s", applied, applied.RolledBack.From)
	}
	return fmt.Sprintf("%s is applied", applied)
}

func move(u *checkpoint.Upgrade) string {
	if u.From.Version.IsZero() {
		return "installation of " + u.To.String()
	}
	if u.RollsBack() {
		return fmt.Sprintf("rollback %s -> %s", u.From, u.To)
	}
	return fmt.Sprintf("%s -> %s", u.From, u.To)
}

func (p Printer) stepRows(list []Step) [][]string {
	rows := [][]string{{"STEP", "STATE", "DETAIL"}}
	for _, s := range list {
		detail := s.Detail
		switch {
		case s.State == checkpoint.Running:
			detail = fmt.Sprintf("for %s, attempt %d, %s", duration(max(time.Second, p.Now.Sub(s.At))), s.Attempts, s.phrase)
		case s.State.Stopped():
			detail = fmt.Sprintf("%s, attempt %d, %s %s", s.Detail, s.Attempts, p.ago(s.At), s.phrase)
		case s.State == checkpoint.Done && detail == "":
			detail = duration(time.Duration(s.Seconds * float64(time.Second)))
		}
		if s.Helm.Revision > 0 {
			detail += "; " + s.Helm.String()
		}
		rows = append(rows, []string{string(s.ID), string(s.State), detail})
	}
	return rows
}

func (s *Status) counts() map[checkpoint.State]int {
	counts := map[checkpoint.State]int{}
	for _, step := range s.Steps {
		counts[step.State]++
	}
	return counts
}

func (s *Status) tally() string { return tally(checkpoint.States(), s.counts()) }

// tally is like "2 done, 1 failed".
func tally[State ~string](order []State, counts map[State]int) string {
	var parts []string
	for _, state := range order {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(parts, ", ")
}

// Print implements [View].
func (s *Status) Print(p Printer) {
	p.Linef("%s", s.Headline())
	if len(s.Steps) > 0 {
		p.Linef("")
		p.table("", 2, p.stepRows(s.Steps))
		p.Linef("")
		p.Linef("%s", s.tally())
	}
	if len(s.Kept) > 0 && s.Target == nil {
		p.Linef("Kept, so no upgrade runs them again: %s.", List(s.Kept))
	}
	if s.Registry != "" {
		p.Linef("Registry: %s", s.Registry)
	}
	if s.Source != nil {
		p.Linef("Tree: %s", s.Source.text)
	}
	if s.Report != nil {
		p.findings(s.Report)
	}
	if s.Log != "" {
		p.Linef("Last lines of %s:", s.Stopped())
		for line := range strings.Lines(s.Log) {
			p.Linef("  | %s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  "))
		}
	}
	switch {
	case s.situation.Locked():
		p.Linef("Locked by %s, %s.", s.situation.Record.Lock.Holder.Whole(), p.ago(s.Lock.Since))
	case s.Lock != nil:
		p.Linef("The lock of %s is stale: %s. The next run takes it over.", s.Lock.Holder, s.Lock.Stale)
	}
	if s.Through != nil {
		p.Linef("On the way to %s.", s.Through)
	}
	u := s.situation.Record.Upgrade
	if len(s.InEffect) > 0 {
		for _, fact := range plan.Effects(u) {
			p.Linef("In effect: %s.", fact.Text)
		}
		if u.Owes(checkpoint.Actor{}) && !s.situation.Locked() {
			p.Linef("The last run did not end as planned, so the undo still has to run.")
		}
	}
	if s.Held != nil && s.Held.Approval != nil {
		p.Linef("To check: %s", s.Held.Approval.Text)
	} else if s.Held != nil && len(s.Held.Blockers) > 0 {
		p.Linef("Held until these move:")
		p.facts(blockerFacts(s.Held.Blockers))
	}
	for _, warning := range s.Warnings {
		p.Linef("Note: %s.", warning)
	}
	for _, offer := range s.offers {
		if len(offer.Commands) == 1 {
			p.Linef("%s: %s", offer.Advice, p.Shell.Line(offer.Commands[0]))
		} else {
			p.offers("", []plan.Offer{offer})
		}
	}
}
