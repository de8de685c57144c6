package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Status is where a component stands.
type Status struct {
	Name            steps.Component  `json:"name"`
	Phase           checkpoint.Phase `json:"phase"`
	Applied         *version.Version `json:"applied"`
	AppliedRevision string           `json:"appliedRevision,omitempty"`
	AppliedBuild    string           `json:"appliedBuild,omitempty"`
	Target          *version.Version `json:"target"`
	TargetRevision  string           `json:"targetRevision,omitempty"`
	TargetBuild     string           `json:"targetBuild,omitempty"`
	Source          *Source          `json:"source,omitempty"`
	ClusterName     string           `json:"clusterName,omitempty"`
	Lock            *Lock            `json:"lock"`
	Held            *Held            `json:"held,omitempty"`
	InEffect        []steps.ID       `json:"inEffect,omitempty"`
	Through         *version.Version `json:"through,omitempty"`
	AppliedAt       time.Time        `json:"appliedAt,omitzero"`
	OpenedAt        time.Time        `json:"openedAt,omitzero"`
	StoppedAt       time.Time        `json:"stoppedAt,omitzero"`
	Next            *string          `json:"next"`
	Steps           []Step           `json:"steps"`
	Warnings        []string         `json:"warnings,omitempty"`
	Log             string           `json:"log,omitempty"`

	situation plan.Situation
	offers    []plan.Offer
}

// Source is where the tree came from that listed the steps.
type Source struct {
	Commit string `json:"commit,omitempty"`
	Host   string `json:"host"`
	Folder string `json:"folder"`

	text string
}

// Lock is who holds the lock.
type Lock struct {
	Holder     string    `json:"holder"`
	Account    string    `json:"account,omitempty"`
	AskedBy    string    `json:"askedBy,omitempty"`
	Since      time.Time `json:"since"`
	TTLSeconds float64   `json:"ttlSeconds"`
	Revoked    bool      `json:"revoked,omitempty"`
	// Stale says why the holder is known to be dead.
	Stale string `json:"stale,omitempty"`
}

// Held is why an upgrade waits.
type Held struct {
	Blockers []plan.Blocker    `json:"blockers"`
	Cycle    []steps.Component `json:"cycle,omitempty"`
	Approval *plan.Approval    `json:"approval,omitempty"`
	Until    time.Time         `json:"until,omitzero"`
}

// Step is one step's checkpoint.
type Step struct {
	ID       steps.ID                `json:"id"`
	State    checkpoint.State        `json:"state"`
	Kind     steps.Kind              `json:"kind,omitempty"`
	Why      checkpoint.Why          `json:"why,omitempty"`
	Attempts int                     `json:"attempts"`
	ExitCode int                     `json:"exitCode,omitempty"`
	Seconds  float64                 `json:"seconds,omitempty"`
	Detail   string                  `json:"detail,omitempty"`
	By       string                  `json:"by,omitempty"`
	At       time.Time               `json:"at,omitzero"`
	Outputs  checkpoint.Outputs      `json:"outputs,omitempty"`
	Helm     checkpoint.HelmRevision `json:"helm,omitzero"`

	phrase string
}

// NewStatus describes a situation.
func NewStatus(situation plan.Situation, shell Shell) *Status {
	r := situation.Record
	s := &Status{Name: r.Name, Phase: r.Phase(), ClusterName: r.ClusterName, Steps: []Step{}, situation: situation, offers: situation.Offers()}
	if r.Applied != nil {
		s.Applied, s.AppliedRevision, s.AppliedBuild = &r.Applied.Version, r.Applied.Revision, r.Applied.Build
		s.AppliedAt = r.Applied.At
	}
	shown := r.Last
	if u := r.Upgrade; u != nil {
		shown, s.Target, s.TargetRevision, s.TargetBuild = u, &u.To.Version, u.To.Revision, u.To.Build
		s.OpenedAt, s.StoppedAt = u.Opened, situation.StoppedAt()
	}
	if s.InEffect = r.Upgrade.InEffect(); r.Upgrade != nil && !r.Upgrade.Through.Version.IsZero() {
		s.Through = &r.Upgrade.Through.Version
	} else if goal := plan.UnfinishedRoute(r); !goal.Version.IsZero() {
		s.Through = &goal.Version
	}
	if shown != nil {
		if from := shown.Source; !from.IsZero() {
			s.Source = &Source{Commit: from.Commit, Host: from.Host, Folder: from.Folder, text: from.String()}
		}
		for _, step := range shown.Steps {
			s.Steps = append(s.Steps, newStep(step))
		}
	}
	if l := r.Lock; l != nil {
		s.Lock = &Lock{Holder: l.Holder.String(), Account: l.Holder.Account, AskedBy: l.Holder.AskedBy, Since: l.Since, TTLSeconds: l.TTL().Seconds(), Revoked: l.Revoked != nil, Stale: situation.StaleLock}
	}
	if hold := situation.Hold; hold != nil {
		s.Held = &Held{Blockers: append([]plan.Blocker{}, hold.Blockers...), Cycle: hold.Cycle, Approval: hold.Approval, Until: hold.Until}
	}
	s.Next = shell.Next(s.offers)
	return s
}

func newStep(s checkpoint.Step) Step {
	view := Step{ID: s.ID, State: s.State, Kind: s.Kind, Why: s.SettledBy(), Attempts: s.Attempts, ExitCode: s.Exit, Seconds: float64(s.Millis) / 1000, Detail: s.Detail, Outputs: s.Outputs, Helm: s.Helm}
	if s.Stamp != nil {
		view.By, view.At, view.phrase = s.Stamp.By.String(), s.Stamp.At, s.Stamp.By.Phrase()
	}
	return view
}

// Situation is what the status was made from.
func (s *Status) Situation() plan.Situation { return s.situation }

// Stopped is the step at which the open upgrade stopped, or "".
func (s *Status) Stopped() steps.ID {
	if step := s.situation.Stopped(); step != nil {
		return step.ID
	}
	return ""
}

// WhyHeld begins with the word approval, window or components, or is empty.
func (s *Status) WhyHeld() string {
	if s.situation.Hold == nil {
		return ""
	}
	return s.situation.Hold.Kind() + ": " + s.situation.Hold.Error()
}

// WhyNoLog ends a sentence on why there are no last lines to show. It is empty if there are some.
func (s *Status) WhyNoLog() string {
	switch step := s.situation.Stopped(); {
	case step == nil:
		return ", as no step has failed or been interrupted"
	case step.Log:
		return ""
	case step.LogError != "":
		return ": " + step.LogError
	case step.Doubt == checkpoint.RecordReplaced:
		return ", as the step did not fail"
	}
	return "; set keepLog in step.yaml to keep those of a step that fails or is interrupted"
}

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
	return fmt.Sprintf("%s: %s is applied", s.Name, r.Applied)
}

func move(u *checkpoint.Upgrade) string {
	if u.From.Version.IsZero() {
		return "installation of " + u.To.String()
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

func (s *Status) tally() string {
	counts := s.counts()
	var parts []string
	for _, state := range checkpoint.States() {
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
	if s.Source != nil {
		p.Linef("Tree: %s", s.Source.text)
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
	if u := s.situation.Record.Upgrade; len(s.InEffect) > 0 {
		for _, fact := range plan.Effects(u) {
			p.Linef("In effect: %s.", fact.Text)
		}
		if u.Owes(checkpoint.Actor{}) && !s.situation.Locked() {
			p.Linef("The last run did not end as planned, so the undo is owed.")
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
