package helm

import (
	"context"

	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// This file applies a chart's objects in Helm's own ways: in its order, as its field manager, and by the release's method.

func (a *attempt) applyOptions(mode apply.Mode) apply.Options {
	options := a.ApplyOptions(a.step, mode, kube.HelmManager)
	options.Rewrites = func(live *unstructured.Unstructured) bool { return kube.HelmReleaseOf(live) == a.release() }
	if options.Adopt {
		options.AdoptFrom = append(options.AdoptFrom, a.cluster.Manager)
	}
	return options
}

// crdPass takes CRDs over from their installers, as Helm leaves it to people to update them with kubectl.
func (a *attempt) crdPass(mode apply.Mode) *apply.Pass {
	options := a.applyOptions(mode)
	options.Adopt = true
	return apply.New(a.cluster, mode, options)
}

// objectPass is for a revision's objects or hooks. earlier are the forms that they may have now.
func (a *attempt) objectPass(mode apply.Mode, r *release.Release, earlier []*object.Object) *apply.Pass {
	options := a.applyOptions(mode)
	options.ClientSide = r.ApplyMethod != string(release.ApplyMethodServerSideApply)
	options.Earlier = earlier
	return apply.New(a.cluster, mode, options)
}

// applyAll applies objects, and returns what there is to wait for.
func applyAll(ctx context.Context, pass *apply.Pass, objects []*object.Object) ([]wait.Target, error) {
	outcomes := pass.Apply(ctx, objects)
	targets := make([]wait.Target, len(outcomes))
	for i, out := range outcomes {
		targets[i] = out.Target()
	}
	return targets, pass.Err(ctx, outcomes)
}
