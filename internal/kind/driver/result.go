package driver

import (
	"time"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/steps"
)

// Result is how an attempt ended.
type Result struct {
	Exit    int
	Failure error // nil on success
	// Interruption is set when something other than the context stopped the attempt, such as Ctrl-C.
	Interruption error
	// InTime is set when a script exited before it was asked to, however long its leftovers then took.
	InTime  bool
	Outputs checkpoint.Outputs
	// NotLaunched is set when nothing of the step has run.
	NotLaunched bool
	// Tail, unless it is nil, is the last lines of a step that has stopped, to be kept.
	Tail     []byte
	Logged   bool   // its last lines were kept
	LogError string // or why not, although the settings ask for that
	// Helm is the revision that a Helm step has made, if any.
	Helm checkpoint.HelmRevision
	// Chart is the digest of the remote chart that a Helm step has fetched, if any.
	Chart steps.Digest
	// RanJobs tells of the Jobs that the step has run after its objects, which may have changed them.
	RanJobs job.Use
	// Changes and Renewals are filled in by a sync, which reads each object first.
	Changes  []change.Change
	Renewals []Renewal
}

// Renewal is when an object with a maximum age is next replaced, by the API server's clock.
type Renewal struct {
	Object string
	Due    time.Time
}

// OutputError is the failure of a step that did its work, but whose outputs cannot be kept.
type OutputError struct{ Cause error }

func (e *OutputError) Error() string { return e.Cause.Error() }
