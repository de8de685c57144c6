package progress

import "fmt"

// ObjectChanged is an object that was replaced, versioned or pruned, rather than just applied.
type ObjectChanged struct {
	Object fmt.Stringer
	Change string
}

func (e ObjectChanged) line() line { return info("object-changed", "%s: %s", e.Object, e.Change) }

// ObjectKept is an old version that is not pruned.
type ObjectKept struct{ Object, User fmt.Stringer }

func (e ObjectKept) line() line {
	return info("object-kept", "%s is kept, as %s uses it", e.Object, e.User)
}

// ObjectNotReady is an object that a step waits for.
type ObjectNotReady struct {
	Object fmt.Stringer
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
	Object fmt.Stringer
	Until  string // such as "to be deleted"
}

func (e ObjectInTheWay) line() line {
	return info("object-wait", "waiting for %s %s", e.Object, e.Until)
}

// ObjectRetried is a request that failed in a way that may pass, and is sent again until the step's timeout.
type ObjectRetried struct {
	Object fmt.Stringer
	Why    string
}

func (e ObjectRetried) line() line {
	return warn("object-retry", "%s: %s; trying again until the step's timeout", e.Object, e.Why)
}

// ContainerLine is one of the last lines of a container that has failed.
type ContainerLine struct{ Pod, Container, Text string }

func (e ContainerLine) line() line {
	return info("container-log", "%s/%s | %s", e.Pod, e.Container, e.Text)
}

// Masked is an event whose words may hold something that no log may show.
type Masked struct {
	Event Event
	Mask  func(string) string
}

func (e Masked) line() line {
	l := e.Event.line()
	l.message = e.Mask(l.message)
	return l
}
