package kind

import (
	"context"

	"github.com/step-upgrade/step/internal/kind/action"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kind/helm"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kind/script"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// entry is one kind of step.
type entry struct {
	kind steps.Kind
	driver.Driver
}

// drivers makes one for each kind. Preflight goes in this order: charts come first, as only rendering them shows
// which kinds they bring for the other steps.
func drivers(env *driver.Env, charts *helm.Driver, manifests *manifest.Driver, scripts *script.Driver) []entry {
	return []entry{
		{steps.Helm, charts},
		{steps.HelmTest, charts.Tester()},
		{steps.Actions, action.New(env)},
		{steps.Manifest, manifests},
		{steps.Script, scripts},
		{steps.Off, off{}},
	}
}

// renderer is a driver whose steps describe objects. It lists them as far as that can be done without a cluster.
type renderer interface {
	Render(ctx context.Context, a driver.Attempt) ([]*object.Object, error)
}
