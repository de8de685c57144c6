package progress

import (
	"github.com/step-upgrade/step/internal/change"
)

// ObjectChanged is an object to which something else was done than to apply it.
type ObjectChanged struct{ change.Change }

func (e ObjectChanged) line() line { return info("object-changed", "%s", e.Change) }

// ObjectKept is an old version that is not pruned.
type ObjectKept struct {
	Object change.Object
	Why    string
}

func (e ObjectKept) line() line { return info("object-kept", "%s is kept, as %s", e.Object, e.Why) }

// ObjectNotReady is an object that a step waits for.
type ObjectNotReady struct {
	Object change.Object
	Why    string
}

func (e ObjectNotReady) line() line {
	return info("object-wait", "waiting for %s: %s", e.Object, e.Why)
}

// MoreNotReady counts the objects that are too many to be named by [ObjectNotReady].
type MoreNotReady struct{ Count int }

func (e MoreNotReady) line() line { return info("object-wait", "waiting for %d more", e.Count) }

// ObjectInTheWay is a live object that has to go, or to finish, before its successor is made.
type ObjectInTheWay struct {
	Object change.Object
	Until  string // such as "to be deleted"
}

func (e ObjectInTheWay) line() line {
	return info("object-wait", "waiting for %s %s", e.Object, e.Until)
}

// ObjectRetried is a request that failed in a way that may pass, and is sent again: until the step's timeout, or briefly for a look ahead.
type ObjectRetried struct {
	Object  change.Object
	Why     string
	Briefly bool
}

func (e ObjectRetried) line() line {
	if e.Briefly {
		return warn("object-retry", "%s: %s; trying again for a short while", e.Object, e.Why)
	}
	return warn("object-retry", "%s: %s; trying again until the step's timeout", e.Object, e.Why)
}

// ContainerLine is one of the last lines of a container that has failed.
type ContainerLine struct{ Pod, Container, Text string }

func (e ContainerLine) line() line {
	return info("container-log", "%s/%s | %s", e.Pod, e.Container, e.Text)
}

// Counted is how far work on many objects is.
type Counted struct {
	What        string // such as "deleted"
	Done, Total int
}

func (e Counted) line() line {
	return info("object-count", "%d of %d objects %s", e.Done, e.Total, e.What)
}

// ObjectDropped is an object that the target no longer has, with what will become of it, or has.
type ObjectDropped struct {
	Object change.Object
	Fate   string
}

func (e ObjectDropped) line() line {
	return info("object-dropped", "%s has left the manifests, and %s", e.Object, e.Fate)
}

// ObjectsDropped stands for [ObjectDropped] events that would be too many.
type ObjectsDropped struct{ Count int }

func (e ObjectsDropped) line() line {
	return info("object-dropped", "%d objects have left the manifests, and are deleted once apply/ has succeeded; plan names them", e.Count)
}

// PartDone is an action that an earlier attempt at its step has finished.
type PartDone struct {
	Path string
	Line int
}

func (e PartDone) line() line {
	return info("part-done", "%s:%d: this action is already done", e.Path, e.Line)
}
