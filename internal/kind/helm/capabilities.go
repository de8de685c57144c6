package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds what a chart is told about the cluster.

// capabilities are the cluster's, with the kinds that the release brings up to this step, which the cluster may not list yet.
func (a *attempt) capabilities(ctx context.Context, c *content) (*common.Capabilities, error) {
	all, err := a.clusterCapabilities(ctx)
	if err != nil {
		return nil, err
	}
	all.APIVersions = slices.Concat(all.APIVersions, a.Assumed.APIVersions)
	for _, crd := range c.crds {
		addKinds(all, crd)
	}
	for _, step := range a.step.Release.Steps {
		if step.ID.Compare(a.step.Step.ID) >= 0 {
			break
		}
		objects, _ := a.Objects.OfStep(step)
		for _, o := range objects {
			counts, err := a.willBeServed(ctx, all, o, a.stateOf(step.ID))
			if err != nil {
				return nil, err
			}
			if counts {
				addKinds(all, o)
			}
		}
	}
	return all, nil
}

func addKinds(all *common.Capabilities, crd *object.Object) {
	for _, kind := range crd.Serves() {
		all.APIVersions = append(all.APIVersions, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
	}
}

func (a *attempt) stateOf(id steps.ID) checkpoint.State {
	if a.step.Upgrade == nil || a.step.Upgrade.Step(id) == nil {
		return checkpoint.Pending
	}
	return a.step.Upgrade.Step(id).State
}

// willBeServed reports whether an earlier step's CRD has to be added. Once that step is settled, only the cluster can tell:
// the step may have been skipped, or the CRD deleted again.
func (a *attempt) willBeServed(ctx context.Context, all *common.Capabilities, crd *object.Object, state checkpoint.State) (bool, error) {
	kinds := crd.Serves()
	if !state.Settled() || len(kinds) == 0 {
		return true, nil
	}
	for _, kind := range kinds {
		if state == checkpoint.Skipped || a.cluster == nil || all.APIVersions.Has(kind.GroupVersion().String()+"/"+kind.Kind) {
			continue
		}
		_, err := a.cluster.Resource(ctx, kind)
		if errors.Is(err, kube.ErrNotServed) {
			return false, nil
		}
		return err == nil, err
	}
	return false, nil
}

// clusterCapabilities asks the cluster. Without one, they are what the command was told, or else Helm's defaults.
func (a *attempt) clusterCapabilities(ctx context.Context) (*common.Capabilities, error) {
	all := common.DefaultCapabilities.Copy()
	if a.Session == nil {
		version, err := common.ParseKubeVersion(cmp.Or(a.Assumed.KubeVersion, all.KubeVersion.Version))
		if err != nil {
			return nil, err
		}
		all.KubeVersion = *version
		return all, nil
	}
	server, err := a.Session.ServerVersion(ctx)
	if err != nil {
		return nil, err
	}
	kinds, err := a.Session.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	all.KubeVersion = common.KubeVersion{Version: server.GitVersion, Major: server.Major, Minor: server.Minor}
	all.APIVersions = kinds.APIVersions()
	return all, nil
}
