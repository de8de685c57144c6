package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/version"
)

// This file tells where one cluster stands.

// State is where a cluster stands on its way to the target.
type State string

// The states.
const (
	Done        State = "done"
	Running     State = "running"
	Failed      State = "failed"
	Unreachable State = "unreachable"
	Held        State = "held"
	RolledBack  State = "rolled-back"
	Pending     State = "pending"
)

// States lists them in the order in which summaries count them.
func States() []State { return []State{Done, Running, Held, Failed, RolledBack, Unreachable, Pending} }

// Sight is one look at a cluster.
type Sight struct {
	// Situation has no record if that could not be read. Error then says why.
	plan.Situation
	Error string
	// Now is the time by the cluster's own clock.
	Now time.Time
}

// Attempt is the command that this runner has given a cluster. A refusal leaves no trace in the record.
type Attempt struct {
	// Ended is empty while it is at work. It is [Running] if another runner had the lock.
	Ended State
	Why   string
	// Retries is set if the cluster had failed before. It then counts as failed until it has succeeded.
	Retries bool
}

// Knowledge is all that a runner knows of a cluster.
type Knowledge struct {
	Sight
	// Attempt is nil if there has been none.
	Attempt *Attempt
	// Answered is set once its record has been read. A silence after that may pass.
	Answered bool
}

// IsUpgrading reports that this runner's command on the cluster has not ended yet.
func (k Knowledge) IsUpgrading() bool { return k.Attempt != nil && k.Attempt.Ended == "" }

// Cluster is where one stands.
type Cluster struct {
	Context, Wave string
	State         State
	// Why adds what its record's status does not say.
	Why string
	Knowledge
}

// ByRecord is the state as far as a look tells.
func (s Sight) ByRecord(to version.Target) State {
	r := s.Record
	switch {
	case r == nil:
		return Unreachable
	case r.Upgrade.RollsBack() || r.RolledBackFrom(to):
		return RolledBack
	case r.Upgrade == nil && r.Applied != nil && (to.Names(r.Applied.Target) || s.IsAhead(to)):
		return Done
	case r.Upgrade == nil:
		return Pending
	case s.Locked():
		return Running
	case s.Stopped() != nil || s.StaleLock != "" || r.Upgrade.Aborting:
		return Failed
	case s.Hold != nil:
		return Held
	case s.lastEvent().Kind == checkpoint.EventFailed: // A hook has no checkpoint.
		return Failed
	}
	return Pending
}

// IsAhead reports a cluster that has gone beyond the target.
func (s Sight) IsAhead(to version.Target) bool {
	return s.Record != nil && s.Record.Applied != nil && s.Record.Applied.Version.Compare(to.Version) > 0
}

func (s Sight) lastEvent() (last checkpoint.Event) {
	if n := len(s.Record.History); n > 0 {
		last = s.Record.History[n-1]
	}
	return last
}

// soakLeft goes by the cluster's own clock. A record that lacks that time has had its version at least since its last write.
func (s Sight) soakLeft(soak time.Duration) time.Duration {
	if soak == 0 {
		return 0
	}
	applied := s.Record.Applied
	return max(0, cmp.Or(applied.Since, s.Written, applied.At).Add(soak).Sub(s.Now))
}

func (k Knowledge) state(to version.Target) (state State, why string) {
	recorded := k.ByRecord(to)
	switch a := k.Attempt; {
	case k.IsUpgrading():
		return Running, ""
	case recorded == Unreachable && (a == nil || a.Ended != Failed):
		return recorded, k.Error
	case a == nil || recorded == RolledBack || recorded == Running:
		return recorded, ""
	case recorded == Failed && a.Ended == Held:
		return recorded, "" // Somebody else has gone on with it.
	case a.Ended == Done && recorded == Pending:
		return Failed, "its upgrade has ended well, but its record has changed since"
	case a.Ended == Done:
		return recorded, ""
	case a.Ended == Held && k.Record.Upgrade == nil && recorded == Pending:
		return Failed, "its upgrade was aborted while it waited"
	default:
		return a.Ended, a.Why
	}
}

// IsOutdated reports an attempt that no longer says how the cluster stands, going by a later look than the one that followed it.
func (k Knowledge) IsOutdated(to version.Target, later Sight) bool {
	if k.Attempt == nil || later.Record == nil {
		return false
	}
	state := later.ByRecord(to)
	switch k.Attempt.Ended {
	case "":
		return false
	case Running:
		return !later.Locked()
	case Held:
		return state == Done || (state == Pending && later.Record.Upgrade != nil)
	}
	return state == Done && k.ByRecord(to) != Done
}

// counts reports a cluster that counts against its wave's mayFail.
func (c Cluster) counts() bool {
	retrying := c.IsUpgrading() && c.Attempt.Retries
	return retrying || c.State == Failed || c.State == RolledBack || c.State == Unreachable
}

// Worst is the state that decides the exit code: failed, else unreachable, else pending for all that wait, else done.
func Worst(clusters []Cluster) State {
	has := func(states ...State) bool {
		return slices.ContainsFunc(clusters, func(c Cluster) bool { return slices.Contains(states, c.State) })
	}
	switch {
	case has(Failed, RolledBack):
		return Failed
	case has(Unreachable):
		return Unreachable
	case has(Running, Held, Pending):
		return Pending
	}
	return Done
}
