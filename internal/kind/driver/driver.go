// Package driver says what a kind of step has to do: check, run and preview its steps. A driver knows nothing of plans,
// of when checkpoints are saved, or of masking.
package driver

import (
	"context"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/console"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/steps"
)

// Driver does the work of one kind of step.
type Driver interface {
	// Check finds, before anything runs, whatever would keep these steps from running. It needs no cluster.
	Check(release *steps.Release, list []steps.Step) error
	// Preflight finds what is wrong with checked steps that have yet to run. Without a cluster, it finds what it can.
	Preflight(ctx context.Context, list []Attempt) ([]steps.Finding, error)
	// Run makes one attempt. It stops that, and returns, when ctx ends.
	Run(ctx context.Context, a Attempt) Result
	// Preview says what Run would change, as far as it can tell. It is called for a plan's steps in order, and only with a cluster.
	Preview(ctx context.Context, a Attempt) ([]change.Change, error)
}

// Host is this machine, as steps see it.
type Host struct {
	Environ               []string
	Stdin, Stdout, Stderr *os.File
	// Console has the runner's own output, which goes to the same streams.
	Console *console.Queue
	// Enclose, if set, is called before an attempt's output begins, and what it returns once that has ended.
	Enclose func(title string) (end func())
}

// Assumed is what a person has said about the cluster for which charts are rendered.
type Assumed struct {
	// KubeVersion counts only without a cluster. APIVersions are added to the others.
	KubeVersion string
	APIVersions []string
}

// Keeper collects what a package needs of charts.
type Keeper interface {
	KeepRemote(address string, data []byte)
	KeepFile(path string)
}

// Options are what a command gives to the drivers.
type Options struct {
	Host
	Settings *steps.Settings
	Cluster  *cluster.Cluster // nil with a state file alone
	Assumed  Assumed
	// Record is the ConfigMap that holds the record. It is zero with a state file.
	Record    types.NamespacedName
	StateFile string
	Grace     time.Duration
	// Keep, if set, is given each remote chart and schema, and the hidden files of each local chart. It is for step package.
	Keep Keeper
	// Presence gives the file that scripts inherit, or nil.
	Presence func() *process.Presence
}

// Env is what all drivers of a component share.
type Env struct {
	Options
	*kube.Notices
	// Session is nil without a cluster. It sends nothing once the lock is lost.
	Session *kube.Session
	// Mask has to be shown each Secret that a step reads or writes. It knows the steps' values already.
	Mask *mask.Masker
	// Objects is what the steps that have been read bring to the cluster.
	Objects *object.Index
}

// Parts reads the documents of a step that is written in step's own API group.
func (e *Env) Parts(a Attempt) ([]steps.Part, error) {
	return a.Release.Parts(a.Step, a.Facts())
}

// CheckParts is [Driver.Check] for such steps.
func (e *Env) CheckParts(release *steps.Release, list []steps.Step) error {
	var problems steps.Problems
	for _, step := range list {
		_, err := e.Parts(Attempt{Release: release, Step: step})
		problems.Add(err)
	}
	return problems.Err()
}

// Work is what a command is about to do.
type Work struct {
	Release *steps.Release
	Steps   []steps.Step
	Hooks   bool
	// ForReal is false for a command that only looks, and so can do without a cluster.
	ForReal bool
}
