package report

import (
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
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
	Registry        image.Registry   `json:"registry,omitempty"`
	Rollback        *Rollback        `json:"rollback,omitempty"`
	RolledBack      *RolledBack      `json:"rolledBack,omitempty"`
	Kept            []steps.ID       `json:"keptMigrations,omitempty"`
	AppliedAt       time.Time        `json:"appliedAt,omitzero"`
	OpenedAt        time.Time        `json:"openedAt,omitzero"`
	StoppedAt       time.Time        `json:"stoppedAt,omitzero"`
	Next            *string          `json:"next"`
	Steps           []Step           `json:"steps"`
	Warnings        []string         `json:"warnings,omitempty"`
	Log             string           `json:"log,omitempty"`
	// Report is set if the record is from one.
	Report *support.Facts `json:"report,omitempty"`

	situation plan.Situation
	offers    []plan.Offer
}

// Source is where the tree came from that listed the steps.
type Source struct {
	Commit string `json:"commit,omitempty"`
	Dirty  bool   `json:"dirty,omitempty"`
	Host   string `json:"host"`
	Folder string `json:"folder"`
	// Package names the package together with its Digest.
	Package string        `json:"package,omitempty"`
	Digest  digest.Digest `json:"digest,omitempty"`

	text string
}

// Rollback is one that is open.
type Rollback struct {
	From version.Version `json:"from"`
	To   version.Version `json:"to"`
}

// rollbackOf is nil unless the upgrade is one.
func rollbackOf(u *checkpoint.Upgrade) *Rollback {
	if !u.RollsBack() {
		return nil
	}
	return &Rollback{From: u.From.Version, To: u.To.Version}
}

// RolledBack is the one that has led to the applied version.
type RolledBack struct {
	From version.Version `json:"from"`
	At   time.Time       `json:"at"`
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
	s.Registry = r.Registry.Name
	if r.Applied != nil {
		s.Applied = &r.Applied.Version
		s.AppliedRevision = r.Applied.Revision
		s.AppliedBuild = r.Applied.Build
		s.AppliedAt = r.Applied.At
		if back := r.Applied.RolledBack; back != nil && r.Upgrade == nil {
			s.RolledBack = &RolledBack{From: back.From.Version, At: back.At}
		}
		for _, kept := range r.Applied.Kept {
			for _, migration := range kept.Steps {
				s.Kept = append(s.Kept, migration.ID.In(kept.By.Release()))
			}
		}
	}
	s.Rollback = rollbackOf(r.Upgrade)
	shown := r.Last
	if u := r.Upgrade; u != nil {
		shown = u
		s.Target = &u.To.Version
		s.TargetRevision = u.To.Revision
		s.TargetBuild = u.To.Build
		s.OpenedAt = u.Opened
		s.StoppedAt = situation.StoppedAt()
	}
	s.InEffect = r.Upgrade.InEffect()
	if r.Upgrade != nil && !r.Upgrade.Through.Version.IsZero() {
		s.Through = &r.Upgrade.Through.Version
	} else if goal := plan.UnfinishedRoute(r); !goal.Version.IsZero() {
		s.Through = &goal.Version
	}
	if shown != nil {
		if from := shown.Source; !from.IsZero() {
			s.Source = &Source{Commit: from.Commit, Dirty: from.Origin().Dirty, Host: from.Host, Folder: from.Folder, Package: from.Pinned(), Digest: from.Package, text: from.String()}
		}
		for _, step := range shown.Steps {
			s.Steps = append(s.Steps, newStep(step))
		}
	}
	if l := r.Lock; l != nil {
		s.Lock = &Lock{
			Holder:     l.Holder.String(),
			Account:    l.Holder.Account,
			AskedBy:    l.Holder.AskedBy,
			Since:      l.Since,
			TTLSeconds: l.TTL().Seconds(),
			Revoked:    l.Revoked != nil,
			Stale:      situation.StaleLock,
		}
	}
	if hold := situation.Hold; hold != nil {
		s.Held = &Held{Blockers: append([]plan.Blocker{}, hold.Blockers...), Cycle: hold.Cycle, Approval: hold.Approval, Until: hold.Until}
	}
	s.Next = shell.Next(s.offers)
	return s
}

func newStep(s checkpoint.Step) Step {
	view := Step{
		ID:       s.ID,
		State:    s.State,
		Kind:     s.Kind,
		Why:      s.SettledBy(),
		Attempts: s.Attempts,
		ExitCode: s.Exit,
		Seconds:  float64(s.Millis) / 1000,
		Detail:   s.Detail,
		Outputs:  s.Outputs,
		Helm:     s.Helm,
	}
	if s.Stamp != nil {
		view.By = s.Stamp.By.String()
		view.At = s.Stamp.At
		view.phrase = s.Stamp.By.Phrase()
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
	step := s.situation.Stopped()
	switch {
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
