package helm

import (
	"context"
	"slices"
	"strings"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/change"
)

// This file leaves the earlier revisions as the helm program would.

// interruptedMark begins the description of a revision that did not end by itself.
const interruptedMark = "Interrupted; "

// supersede follows the deployed revision, so that a release never is without one.
func (a *attempt) supersede(ctx context.Context) error {
	for _, r := range a.history[:len(a.history)-1].replaced() {
		r.Info.Status = status.StatusSuperseded
		if err := a.save(ctx, r); err != nil {
			return err
		}
	}
	a.say(change.NewRevision, "revision %d is deployed", a.last().Version)
	return nil
}

// replaced lists the revisions that the success of the next one supersedes, the last first.
// If none has succeeded, Helm upgrades from the last failed one, and so supersedes that.
func (h history) replaced() history {
	var found history
	inEffect := h.inEffect()
	noneSucceeded := len(inEffect) > 0 && inEffect[0].Info.Status == status.StatusFailed
	if last := h.last(); noneSucceeded && last.Info.Status == status.StatusFailed && !strings.HasPrefix(last.Info.Description, interruptedMark) {
		found = append(found, last)
	}
	for _, r := range slices.Backward(h) {
		if r.Info.Status == status.StatusDeployed || r.Info.Status == status.StatusUninstalled {
			found = append(found, r)
		}
	}
	return found
}

// trim follows each new revision, whatever becomes of that.
func (a *attempt) trim(ctx context.Context) {
	keep := a.helmSettings().MaxHistory
	old := a.beyond(keep)
	if len(old) == 0 {
		return
	}
	if err := a.forget(ctx, old); err != nil {
		a.Warnf("%s keeps more than %d revisions: %v", a.name(), keep, err)
	}
	a.history = slices.DeleteFunc(slices.Clone(a.history), func(r *release.Release) bool { return slices.Contains(old, r) })
}

// beyond lists the oldest revisions, which have to go so that only some are kept. The last one stays, and so does the
// last that has succeeded, as the one to go back to. An installation removes none.
func (h history) beyond(keep int) history {
	if keep <= 0 || len(h) <= keep || h[len(h)-2].Info.Status == status.StatusUninstalled {
		return nil
	}
	first := h.inEffect()[0]
	free := slices.DeleteFunc(slices.Clone(h[:len(h)-1]), func(r *release.Release) bool {
		return r == first && r.Info.Status != status.StatusFailed
	})
	return free[:min(len(free), len(h)-keep)]
}
