package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// Options say how a step's objects are applied.
type Options struct {
	Step         steps.ID
	FieldManager string
	// Force takes the fields that other managers own. ForceRemedy says how to ask for that, if not in the usual way.
	Force       bool
	ForceRemedy string
	// Adopt takes objects over from their installers, and from the managers in AdoptFrom. Those in TakeFrom need no asking.
	Adopt               bool
	AdoptFrom, TakeFrom []string
	// ClientSide has objects patched as Helm 3 does. Earlier are the forms that they may have now, oldest first.
	ClientSide bool
	Earlier    []*object.Object
	// Compare reads each object first, to tell what changed.
	Compare bool
	// Release is what all of the release's steps bring.
	Release object.Set
	// Pending are the actions that are yet to run before the step. A forecast leaves to them what they may fix.
	Pending []steps.Action
	// Later are the actions that have run after the step, for a pass that is not to take their work back.
	Later []LaterAction
	// Holds are the Scales that are in effect, the oldest first.
	Holds []Hold
	// TakesBack takes the fields that people have changed since the step was done.
	TakesBack bool
	// First is set for preflight if nothing runs before the step, so that what it finds in the cluster is final.
	First bool
	// DropsFields names the CRDs that may harm their stored objects. Rewrites reports a stored object that the release applies again.
	DropsFields []string
	Rewrites    func(live *unstructured.Unstructured) bool
	// Previous, if set, finds an object in the manifests of the applied release.
	Previous func(kube.ID) *object.Object
	// HelmReleases lists those that the release's own steps make.
	HelmReleases func() []types.NamespacedName
	// GoesBack is set for the objects of a release that a rollback brings back, and FollowsDowns if down steps run before those.
	GoesBack, FollowsDowns bool
}

// Mode is what a pass is for.
type Mode int

// The modes.
const (
	Applying   Mode = iota
	Checking        // for preflight, without the requests that only serve a warning or a diff
	Previewing      // for a diff
	Comparing       // for [Pass.Comparisons]
	salvaging       // after a failure: the rest is only tried out, to report its faults too
)

// Dry reports a pass that changes nothing.
func (m Mode) Dry() bool { return m != Applying }

// Forecasts reports a pass that was never meant to change anything.
func (m Mode) Forecasts() bool { return m == Checking || m == Previewing }
