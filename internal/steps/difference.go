package steps

// Difference is something that a done step has made, and that is otherwise now.
type Difference struct {
	Step ID `json:"step"`
	// Object is empty if the step itself has failed, as a verification may.
	Object  string `json:"object"`
	Problem string `json:"problem"`
	Cause   Cause  `json:"cause"`
	// Change tells it from a later change to the same object.
	Change Digest `json:"-"`
}

// Cause is the kind of a [Difference].
type Cause string

// The causes.
const (
	Missing    Cause = "missing"
	Changed    Cause = "changed"
	NotReady   Cause = "not-ready"
	Failing    Cause = "failed"
	Unreadable Cause = "unreadable"
)

func (d Difference) String() string {
	if d.Object == "" {
		return d.Problem
	}
	return d.Object + " " + d.Problem
}
