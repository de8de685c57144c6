// Package renderer has Helm's library render a chart in a child process. A template can loop and allocate without
// bound, and Go can neither stop a goroutine nor survive a failed allocation. A process can be ended.
package renderer

import (
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
)

// ProcessName is the child's argv[0], by which the program knows to call [Serve].
const ProcessName = "step-renderer"

// Request is all that rendering one revision depends on, but for the chart's lookups.
type Request struct {
	Name, Namespace string
	Files           []*common.File
	// Values are JSON.
	Values      []byte
	KubeVersion common.KubeVersion
	APIVersions []string
	// Follows is the revision that is upgraded. It is nil for an installation.
	Follows *Previous
	// ClientSide overrides the method of applying, which is otherwise that of Follows, or server-side.
	ClientSide bool
	// SkipSchemas is set if the values have been checked against the schemas already.
	SkipSchemas bool
	// Lookups is set if there is a cluster to ask.
	Lookups bool
	Limits  Limits
}

// Previous is all that a revision takes from the one before it.
type Previous struct {
	// Version is 0 to get an upgrade that has the number of an installation.
	Version       int
	ApplyMethod   string
	FirstDeployed time.Time
}

// message is what the child sends. One field is set. All but a warning and a lookup end the request.
type message struct {
	Warning string
	// Lookup is a path of the API, with its query. The child waits for an answer.
	Lookup string
	// Release is the revision as JSON, as Helm stores it.
	Release  []byte
	Failure  string
	Exceeded *LimitError
}

// answer is the API server's reply to a lookup.
type answer struct {
	Status      int
	ContentType string
	Body        []byte
}
