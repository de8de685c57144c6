package helm

import (
	"context"
	"github.com/step-upgrade/step/internal/support"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
)

// Revisions gives the states of a Helm release's revisions, and the objects that those in effect have. It shows the mask their Secrets.
func (d *Driver) Revisions(ctx context.Context, name types.NamespacedName) (states []support.HelmRevision, ids []kube.ID, err error) {
	a, err := d.byName(ctx, driver.Attempt{}, name)
	if err != nil {
		return nil, nil, err
	}
	for _, r := range a.history {
		state := support.HelmRevision{Namespace: name.Namespace, Release: name.Name, Revision: r.Version, Status: string(r.Info.Status), At: r.Info.LastDeployed.UTC()}
		if r.Chart != nil && r.Chart.Metadata != nil {
			state.Chart = r.Chart.Metadata.Name + "-" + r.Chart.Metadata.Version
		}
		states = append(states, state)
	}
	for _, o := range a.objectsIn(a.inEffect()) {
		ids = append(ids, o.ID())
	}
	return states, ids, nil
}
