package progress

import "time"

// HolderState is what a waiting runner knows of the lock's holder.
type HolderState int

// The states.
const (
	HolderUnknown HolderState = iota
	HolderAlive
	HolderSilent
	HolderAskedToStop
)

// LockWait is a wait for another runner's lock.
type LockWait struct {
	State  HolderState
	Holder string
	TTL    time.Duration
}

func (e LockWait) line() line {
	const name = "lock-wait"
	switch e.State {
	case HolderAlive:
		return info(name, "waiting for %s to free the lock", e.Holder)
	case HolderSilent:
		return info(name, "%s holds the lock but is not renewing it; going on if that lasts for its TTL of %s", e.Holder, e.TTL)
	case HolderAskedToStop:
		return info(name, "asked %s to stop; waiting for that, or for its TTL of %s", e.Holder, e.TTL)
	default:
		return info(name, "%s holds the lock; watching whether it is renewed", e.Holder)
	}
}

// LockTakenOver is a dead runner's lock that this one takes.
type LockTakenOver struct{ Holder, Proof string }

func (e LockTakenOver) line() line {
	return warn("took-over", "taking over the lock from %s: %s", e.Holder, e.Proof)
}

// StoreRetry is a write of the record that failed, and is repeated.
type StoreRetry struct {
	Cause error
	Left  time.Duration
}

func (e StoreRetry) line() line {
	return warn("record-retry", "%v; retrying for up to %s", e.Cause, e.Left.Round(time.Second))
}

// StoreRecovered follows a [StoreRetry] once a write has succeeded.
type StoreRecovered struct{}

func (StoreRecovered) line() line { return info("record-recovered", "the record can be written again") }

// NoEvents is a runner that may not write Kubernetes Events. That is no fault.
type NoEvents struct{ Namespace string }

func (e NoEvents) line() line {
	return info("no-events", "history is not repeated as Events, as the runner may not create them in namespace %s", e.Namespace)
}
