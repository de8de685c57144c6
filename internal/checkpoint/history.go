package checkpoint

import (
	"slices"
	"strings"
	"unicode"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// MaxReason is the longest reason that history keeps, in bytes.
const MaxReason = 1024

const (
	maxEvents = 200
	maxDetail = 200
)

// Actor is who runs a command. Exactly one of the first four fields is set.
type Actor struct {
	User        string `json:"user,omitempty"`        // user@host
	PipelineRun string `json:"pipelineRun,omitempty"` // namespace/name
	TaskRun     string `json:"taskRun,omitempty"`     // namespace/name, outside a Pipeline
	Workflow    string `json:"workflow,omitempty"`    // the URL of a GitHub Actions run
	// Account is the user that the API server takes the runner for, and AskedBy the person behind a CI run, if that is known.
	Account string `json:"account,omitempty"`
	AskedBy string `json:"askedBy,omitempty"`
	Extra   Extra  `json:",embed"`
}

// Whole is [Actor.String] with the account, and with who asked.
func (a Actor) Whole() string {
	text := a.String()
	if a.Account != "" {
		text += " as " + a.Account
	}
	if a.AskedBy != "" {
		text += ", asked for by " + a.AskedBy
	}
	return text
}

func (a Actor) String() string {
	switch {
	case a.PipelineRun != "":
		return "PipelineRun " + a.PipelineRun
	case a.TaskRun != "":
		return "TaskRun " + a.TaskRun
	case a.Workflow != "":
		return "workflow " + a.Workflow
	}
	return a.User
}

// Phrase is "by" a person, or "in" a CI run.
func (a Actor) Phrase() string {
	return a.preposition() + a.String()
}

// WholePhrase is [Actor.Phrase] with the account, and with who asked.
func (a Actor) WholePhrase() string { return a.preposition() + a.Whole() }

func (a Actor) preposition() string {
	if a.User != "" {
		return "by "
	}
	return "in "
}

// EventKind is what happened.
type EventKind string

// The kinds of event.
const (
	EventBaseline    EventKind = "baseline"
	EventOpened      EventKind = "opened"
	EventMoved       EventKind = "moved"
	EventPrepared    EventKind = "prepared"
	EventFailed      EventKind = "failed"
	EventInterrupted EventKind = "interrupted"
	EventSkipped     EventKind = "skipped"
	EventResolved    EventKind = "resolved"
	EventUndone      EventKind = "undone"
	EventApproved    EventKind = "approved"
	EventVoided      EventKind = "voided"
	EventOverridden  EventKind = "overridden"
	EventApplied     EventKind = "applied"
	EventRollback    EventKind = "rollback"
	EventKept        EventKind = "kept"
	EventRestored    EventKind = "restored"
	EventRolledBack  EventKind = "rolled-back"
	EventAborted     EventKind = "aborted"
	EventSynced      EventKind = "synced"
	EventUnlocked    EventKind = "unlocked"
	EventReplaced    EventKind = "replaced"
	EventRenamed     EventKind = "renamed"
	EventTookOver    EventKind = "took-over"
)

// Event is one line of history.
type Event struct {
	Stamp
	Origin
	Kind   EventKind      `json:"event"`
	Target version.Target `json:"target,omitzero"`
	Step   steps.ID       `json:"step,omitempty"`
	Exit   int            `json:"exit,omitempty"`
	Detail string         `json:"detail,omitempty"`
	Reason string         `json:"reason,omitempty"`
	// From is the version that a rollback has left.
	From version.Target `json:"from,omitzero"`
	// Outputs are those of the upgrade that a rollback abandons. They are no part of its details.
	Outputs Outputs `json:"outputs,omitempty"`
	Extra   Extra   `json:",embed"`
}

// Details is all that an event says beyond its kind, its version and its stamp.
func (e Event) Details() string {
	var parts []string
	for _, part := range [][2]string{
		{"", string(e.Step)},
		{"", e.Detail},
		{"revision ", e.Target.Revision},
		{"build ", e.Target.Build},
		{"reason: ", e.Reason},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	return strings.Join(parts, ", ")
}

// Log adds an event, about the open upgrade unless it names another target.
func (r *Record) Log(stamp Stamp, e Event) {
	e.Stamp = stamp
	e.Detail = Brief(e.Detail)
	if e.Target.Version.IsZero() && r.Upgrade != nil {
		e.Target = r.Upgrade.To
	}
	switch {
	case e.Origin != Origin{}:
	case r.Upgrade != nil:
		e.Origin = r.Upgrade.Source.Origin()
	case r.Applied != nil && r.Applied.Is(e.Target):
		e.Origin = r.Applied.Source.Origin()
	}
	r.History = append(r.History, e)
	r.trim(len(r.History) - maxEvents)
}

func (r *Record) trim(events int) {
	if events > 0 {
		r.History = r.History[events:]
		r.Trimmed += events
	}
}

// Brief makes text one short line, fit to stand beside a step.
func Brief(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if len(text) > maxDetail {
		text = text[:maxDetail-3] + "..."
	}
	return strings.ToValidUTF8(text, "")
}

// Names reports whether a PipelineRun holds the lock, or is in the history.
func (r *Record) Names(pipelineRun string) bool {
	return (r.Lock != nil && r.Lock.Holder.PipelineRun == pipelineRun) || slices.ContainsFunc(r.History, func(e Event) bool {
		return e.By.PipelineRun == pipelineRun
	})
}

// LastPipelineRun is the namespace/name of the PipelineRun that last worked on the open upgrade, or "".
func (r *Record) LastPipelineRun() string {
	if r.Upgrade == nil {
		return ""
	}
	if r.Lock != nil && r.Lock.Holder.PipelineRun != "" {
		return r.Lock.Holder.PipelineRun
	}
	for _, e := range slices.Backward(r.History) {
		if e.By.PipelineRun != "" || e.Kind == EventOpened || e.Kind == EventRollback {
			return e.By.PipelineRun
		}
	}
	return ""
}
