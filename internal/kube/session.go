package kube

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
)

// Session is one component's dealings with one cluster.
type Session struct {
	*Client
	*Notices
	Component
	Settings *steps.Settings
	// Mask is shown each Secret that is read or written. Text is masked elsewhere, where it leaves the program.
	Mask *mask.Masker
	// Now is the API server's time as of its latest reply.
	Now func() time.Time
	// Afterwards makes a context for the last requests about work that has stopped. It has ended at once if the lock is lost.
	Afterwards func(context.Context) (context.Context, context.CancelFunc)
}

// Component is how the cluster knows a component.
type Component struct {
	// Manager is the field manager of its manifests.
	Manager string
	// Record is the ConfigMap that holds its record. It is zero with a state file.
	Record types.NamespacedName
}

// ManagerPrefix begins the field manager of every component.
const ManagerPrefix = "step-"

// HelmManager is the field manager of charts, whether the helm program or a Helm step has applied them.
const HelmManager = "helm"

// ActionManager is the field manager of the component's actions. It is not that of its manifests, which would remove what they lack.
func (c Component) ActionManager() string { return c.Manager + ":action" }

// Applies reports whether the component's manifests have been applied to an object.
func (c Component) Applies(live metav1.Object) bool { return HasManager(live, c.Manager) }

// IsRecord reports the ConfigMap that holds the component's record.
func (c Component) IsRecord(o Ref) bool {
	return o == Ref{Kind: "ConfigMap", Namespace: c.Record.Namespace, Name: c.Record.Name}
}

// HasManager reports whether a field manager has written to an object.
func HasManager(live metav1.Object, manager string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager })
}
