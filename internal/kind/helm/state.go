package helm

import (
	"slices"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
)

// This file tells a release's state from its history. It sends no request.

// history is a release's revisions, oldest first.
type history []*release.Release

func (h history) last() *release.Release {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

// inEffect is the revisions whose objects may be in the cluster: the last that succeeded, and those after it.
func (h history) inEffect() history {
	for i, r := range slices.Backward(h) {
		switch r.Info.Status {
		case status.StatusUninstalled:
			return h[i+1:]
		case status.StatusDeployed:
			return h[i:]
		}
	}
	// A Helm that was killed at its very end has superseded one revision, and not deployed the next.
	for i, r := range slices.Backward(h) {
		if r.Info.Status != status.StatusSuperseded {
			continue
		}
		if h.last().Info.Status == status.StatusUninstalling {
			return h[len(h)-1:] // It was the deployed one.
		}
		return h[i:]
	}
	return h
}

// applied leaves out the revisions of a step that have stopped in the hooks before their objects.
func (h history) applied() history {
	return slices.DeleteFunc(slices.Clone(h), func(r *release.Release) bool {
		stage := stageOf(r)
		before := label(r, workLabel) != "" && slices.Contains([]release.HookEvent{release.HookPreInstall, release.HookPreUpgrade, release.HookPreRollback}, stage)
		// Without any hook, a revision is not stored again as it moves on to its objects.
		return before && len(r.Hooks) > 0
	})
}

// neverInstalled reports a release whose installation has not been finished, so that its install hooks may still be owed.
// One that the Helm program has left as failed is upgraded, as that program would do.
func (h history) neverInstalled() bool {
	return !slices.ContainsFunc(h.inEffect(), func(r *release.Release) bool {
		stage := stageOf(r)
		ourInstallation := stage == release.HookPreInstall || stage == release.HookPostInstall
		owed := r.Info.Status == status.StatusPendingInstall || (r.Info.Status == status.StatusFailed && ourInstallation)
		return !owed
	})
}

// state is what a release's history means for a component.
type state int

// The states.
const (
	absent      state = iota
	uninstalled       // its history was kept
	deployed
	failed
	// interrupted is an unfinished revision of the component's own. Nobody is at work on it, as its maker needed the lock that this run has.
	interrupted
	// busy is an unfinished revision of someone else's, who may be at work on it.
	busy
)

// state goes by the last revision. runner is the component's label.
func (h history) state(runner string) state {
	last := h.last()
	if last == nil {
		return absent
	}
	uninstalling := last.Info.Status == status.StatusUninstalling
	switch {
	case last.Info.Status == status.StatusUninstalled:
		return uninstalled
	case last.Info.Status == status.StatusFailed:
		return failed
	case !last.Info.Status.IsPending() && !uninstalling:
		return deployed
	}
	// helm uninstall works on the last revision, whoever made it.
	removing := stageOf(last) == release.HookPreDelete || stageOf(last) == release.HookPostDelete
	if label(last, runnerLabel) == runner && removing == uninstalling {
		return interrupted
	}
	return busy
}

// attemptAt is the last revision, if an attempt at this very work has made it, and nothing has happened to the release since.
func (h history) attemptAt(work string) *release.Release {
	last := h.last()
	if label(last, workLabel) != work || last.Info.Status == status.StatusUninstalled || last.Info.Status == status.StatusUninstalling {
		return nil
	}
	return last
}
