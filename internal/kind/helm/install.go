package helm

import (
	"context"
	"slices"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file goes on from an installation that has not been finished, when the chart or its values have changed since.

// installs reports whether a fresh rendering is an installation. Once any object has been made, it is an upgrade, as with
// helm upgrade --install: that object may have been set up with a password that the chart makes only when it is installed.
func (a *attempt) installs(ctx context.Context) (bool, error) {
	if !a.neverInstalled() {
		return false, nil
	}
	live, err := a.find(ctx, a.objectsIn(a.inEffect().applied()))
	made := func(o *kube.Live) bool {
		// The release's own namespace is made before its hooks.
		return o != nil && kube.HelmReleaseOf(o) == a.release() && o.Ref().Kind != "Namespace"
	}
	return !slices.ContainsFunc(live, made), err
}

// owesPostInstall reports an installation, of a step or of a helm that was killed, after which no revision has succeeded.
func (h history) owesPostInstall() bool {
	inEffect := h.inEffect()
	unfinished := func(r *release.Release) bool {
		return r.Info.Status == status.StatusFailed || r.Info.Status.IsPending()
	}
	return len(inEffect) > 0 && inEffect[:1].neverInstalled() && !slices.ContainsFunc(inEffect, func(r *release.Release) bool { return !unfinished(r) })
}

// addOwedHooks has an upgrade run the post-install hooks that the installation has not come to. Helm would never run them.
func (h history) addOwedHooks(next *release.Release) {
	if !h.owesPostInstall() {
		return
	}
	for _, hook := range next.Hooks {
		owed := slices.Contains(hook.Events, release.HookPostInstall) && !h.hasLasting(hook)
		if owed && !slices.Contains(hook.Events, release.HookPostUpgrade) {
			hook.Events = append(hook.Events, release.HookPostUpgrade)
		}
	}
}

// hasLasting reports a hook that has succeeded after a revision's objects, and was left in place. One that was deleted may be needed by the next.
func (h history) hasLasting(wanted *release.Hook) bool {
	return slices.ContainsFunc(h.inEffect().applied(), func(r *release.Release) bool {
		return slices.ContainsFunc(r.Hooks, func(ran *release.Hook) bool {
			same := ran.Kind == wanted.Kind && ran.Name == wanted.Name
			return same && ran.LastRun.Phase == release.HookPhaseSucceeded && !slices.Contains(ran.DeletePolicies, release.HookSucceeded)
		})
	})
}

// ownNamespace is the release's namespace, if that is among a revision's objects.
func (a *attempt) ownNamespace(objects []*object.Object) *object.Object {
	i := slices.IndexFunc(objects, func(o *object.Object) bool { return o.Kind() == object.Namespace && o.GetName() == a.spec.Namespace })
	if i < 0 {
		return nil
	}
	return objects[i]
}
