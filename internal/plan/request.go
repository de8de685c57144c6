package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Command is a request that can be offered to a person.
type Command interface {
	// Args is its command line, without the flags that say which tree and cluster.
	Args() []string
}

// Words is a command that has no request type of its own, such as status.
type Words []string

// Args implements [Command].
func (w Words) Args() []string { return w }

// InNamespace is a command on the record in another namespace.
type InNamespace struct {
	Command
	Namespace string
}

// Args implements [Command].
func (c InNamespace) Args() []string { return append(c.Command.Args(), "-n", c.Namespace) }

// commandLine builds arguments, and leaves out flags that are not set.
type commandLine []string

func (c commandLine) with(flag, value string) commandLine {
	if value == "" {
		return c
	}
	return append(c, flag, value)
}

func (c commandLine) when(set bool, flag string) commandLine {
	if !set {
		return c
	}
	return append(c, flag)
}

// Placeholders stand in offers for facts that only the operator knows. Each is refused if it is left in.
const (
	SomeVersion = "VERSION"
	SomeRestore = "WHAT YOU RESTORED"
	SomeCheck   = "WHAT YOU CHECKED"
	SomeHurry   = "WHY IT CANNOT WAIT"
	SomeValues  = "YOUR_VALUES_FILE"
	SomeTree    = "TREE_OF_THAT_VERSION"
)

// Verb is a command that runs steps.
type Verb string

// The verbs: one stage, all three, or the way back.
const (
	Prepare  Verb = Verb(steps.Prepare)
	Migrate  Verb = Verb(steps.Migrate)
	Apply    Verb = Verb(steps.Apply)
	Upgrade  Verb = "upgrade"
	Rollback Verb = "rollback"
)

func (v Verb) covers(stage steps.Stage) bool {
	return v == Upgrade || v == Verb(stage) || (v == Rollback && stage == steps.Apply)
}

// Request asks for a run. The zero value stands for no run, as when status looks for a command to offer.
type Request struct {
	Verb           Verb
	To             version.Target // a zero Version asks for the default
	Install        bool
	Resume         bool
	ForceConflicts bool
	Adopt          bool
	Skip           []steps.ID
	Reason         string
	// GoBack allows a target that a later revision has superseded. It needs Reason.
	GoBack bool
	// NoValues says that it is meant to have fewer --values than the last run.
	NoValues bool
	// Now overrides the window.
	Now       bool
	StopAfter steps.ID
	// Through takes every release on the way. Each of its hops has the request as Whole.
	Through bool
	Whole   *Request
	// These are the flags of a rollback.
	PreviousValues []string
	Keep           []steps.ID
	Restored       bool
	Previous       string
	// InFleet is set by no flag, but where a fleet's runner has started the command.
	InFleet bool
	// Wait is set only in offers. The engine has its own limit, for all commands.
	Wait time.Duration
}

// Args implements [Command].
func (r Request) Args() []string {
	if r.Whole != nil {
		return r.Whole.Args()
	}
	to := r.To.Name()
	if r.Verb != Rollback {
		to = cmp.Or(to, SomeVersion)
	}
	c := commandLine{string(r.Verb)}.
		with("--to", to).
		with("--revision", r.To.Revision).
		when(r.Install, "--install").
		when(r.Resume, "--resume").
		when(r.ForceConflicts, "--force-conflicts").
		when(r.Adopt, "--adopt").
		when(r.GoBack, "--go-back").
		when(r.NoValues, "--no-values").
		when(r.Through, "--through").
		when(r.Now, "--now").
		when(r.Restored, "--restored").
		with("--previous", r.Previous).
		with("--stop-after", string(r.StopAfter))
	for _, path := range r.PreviousValues {
		c = c.with("--previous-values", path)
	}
	for _, id := range r.Keep {
		c = c.with("--keep", string(id))
	}
	for _, id := range r.Skip {
		c = c.with("--skip", string(id))
	}
	c = c.with("--reason", r.Reason)
	if r.Wait > 0 {
		c = c.with("--wait", strings.TrimSuffix(r.Wait.String(), "0m0s"))
	}
	return c
}

// followUp is the run to offer after this one. Toward the same release it keeps the flags that the
// record does not hold yet, so that pasting it cannot run a step that was opted out of.
func (r Request) followUp(record *checkpoint.Record, verb Verb, to version.Target) Request {
	u := record.Upgrade
	if u.RollsBack() {
		return r.resumingRollback(u)
	} else if r.Verb == Rollback {
		r = Request{}
	}
	if whole, onRoute := r.alongRoute(record, to); onRoute && verb == Upgrade {
		return whole
	}
	r.Through = false
	r.Whole = nil
	if r.To.Version.IsZero() && u != nil {
		r.To = u.To
	}
	if !r.To.Version.IsZero() && r.To.Version.Release() != to.Version.Release() {
		return Request{Verb: verb, To: to}
	}
	r.Verb = verb
	r.To = to
	r.Resume = false
	r.Install = r.Install && record.Phase() == checkpoint.Unknown
	_, stop, _ := splitID(r.StopAfter)
	if u != nil && isSettled(u, stop) {
		r.StopAfter = ""
	}
	if r.Now && u != nil && u.Underway() {
		r.Now = false
	}
	unrecorded := func(id steps.ID) bool { return !isSettled(u, id) }
	if u != nil && u.To.Version.Release() == to.Version.Release() && !slices.ContainsFunc(r.Skip, unrecorded) {
		if !r.Now && (to.Names(u.To) || (len(r.Skip) > 0 && !r.GoBack)) {
			r.Reason = ""
			r.GoBack = false
		}
		r.Skip = nil
	}
	return r
}

// resumingRollback keeps the flags that the record does not hold.
func (r Request) resumingRollback(u *checkpoint.Upgrade) Request {
	if r.Verb != Rollback {
		return Request{Verb: Rollback}
	}
	r.To = version.Target{}
	r.Keep = slices.DeleteFunc(slices.Clone(r.Keep), func(id steps.ID) bool { return slices.Contains(u.Rollback.Keep, id) })
	r.Skip = slices.DeleteFunc(slices.Clone(r.Skip), func(id steps.ID) bool { return isSettled(u, id) })
	r.Restored = r.Restored && !u.Rollback.Restored
	if r.Previous == u.Rollback.Previous {
		r.Previous = ""
	}
	if isSettled(u, r.StopAfter) {
		r.StopAfter = ""
	}
	if len(r.Skip) == 0 {
		r.Reason = ""
	}
	return r
}

// alongRoute is the request for a whole route, if the way on toward a target is a part of one.
func (r Request) alongRoute(record *checkpoint.Record, to version.Target) (whole Request, onRoute bool) {
	u := record.Upgrade
	if r.Whole != nil {
		r = *r.Whole
	}
	open := u != nil && to == u.To
	switch {
	case open && !u.Through.Version.IsZero() && r.Verb == "":
		r = recordedRoute(u)
	case !r.Through || (open && !r.To.Version.IsZero() && r.To.Version.Compare(to.Version) < 0):
		return r, false
	case r.To.Version.IsZero() && open:
		r.To = cmp.Or(u.Through, to)
	}
	release, stop, _ := splitID(r.StopAfter)
	if open && release == to.Version.Release() && isSettled(u, stop) {
		r.StopAfter = ""
	}
	if r.Now && open && u.Underway() {
		r.Now = false
		if len(r.Skip) == 0 && !r.GoBack {
			r.Reason = ""
		}
	}
	r.Install = r.Install && record.Phase() == checkpoint.Unknown
	return r, true
}

func isSettled(u *checkpoint.Upgrade, id steps.ID) bool {
	s := u.Step(id)
	return (s != nil && s.State.Settled()) || slices.Contains(u.LeftOut, id)
}

func (r Request) waiting() Request {
	r.Wait = time.Hour
	return r
}

// SyncRequest asks for the applied release's manifests to be applied again.
type SyncRequest struct {
	To version.Target // if given, it has to be the applied version
}

// Args implements [Command].
func (r SyncRequest) Args() []string {
	return commandLine{"sync"}.with("--to", r.To.Name()).with("--revision", r.To.Revision)
}

// BaselineRequest asks for a version to be recorded on a person's word.
type BaselineRequest struct {
	To      version.Target
	Replace bool
	Reason  string
	// ClusterName is the flag of that name. With Replace, it may differ from the recorded one.
	ClusterName string
	// Dir is set only in offers, where another tree is needed than the one at hand.
	Dir string
}

// Args implements [Command].
func (r BaselineRequest) Args() []string {
	return commandLine{"baseline", cmp.Or(r.To.Name(), SomeVersion)}.
		when(r.Replace, "--replace").
		with("--reason", r.Reason).
		with("--revision", r.To.Revision).
		with("--cluster-name", r.ClusterName).
		with("--dir", r.Dir)
}

// AbortRequest asks for the open upgrade to be closed.
type AbortRequest struct {
	Restored bool
	Reason   string
}

// Args implements [Command].
func (r AbortRequest) Args() []string {
	return commandLine{"abort"}.when(r.Restored, "--restored").with("--reason", r.Reason)
}

// Choice is how a person resolves a step.
type Choice string

// The choices.
const (
	MarkDone Choice = "done"
	MarkSkip Choice = "skip"
	Redo     Choice = "redo"
	Accept   Choice = "accept"
)

// ResolveRequest asks for steps to be resolved by hand, all in the same way.
type ResolveRequest struct {
	IDs    []steps.ID
	Choice Choice
	Reason string
	// Outputs are never offered, as only a person knows them.
	Outputs checkpoint.Outputs
}

// Args implements [Command].
func (r ResolveRequest) Args() []string {
	c := commandLine{"resolve"}
	for _, id := range r.IDs {
		c = append(c, string(id))
	}
	return append(c, "--"+string(r.Choice)).with("--reason", r.Reason)
}
