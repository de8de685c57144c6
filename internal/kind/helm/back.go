package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file takes a release back to the revision that the earlier version had, as helm rollback does.

// rollsBack reports a step of the earlier release in a rollback.
func (a *attempt) rollsBack() bool { return a.step.Upgrade != nil && a.step.GoesBack() }

// backDigest stands for the chart and values of such a step. It stays the same if the stored revision is trimmed between two attempts.
func (a *attempt) backDigest() string { return shortHash("rollback", string(a.step.Step.Digest)) }

// earlierRevision is the one that the step has made for the earlier version. It is nil if that is gone or not known, or if the step has been mended since.
func (a *attempt) earlierRevision() *release.Release {
	if !a.rollsBack() || a.state(a.runner) == uninstalled {
		return nil
	}
	back := a.step.Upgrade.Rollback
	applied := back.Earlier.Step(a.step.Step.ID)
	if applied.Digest != "" && applied.Digest != a.step.Step.Digest {
		return nil
	}
	for _, r := range a.history {
		// The numbers begin again when a release is uninstalled.
		maker := label(r, upgradeLabel)
		since := maker == labelValue(string(back.Abandoned.ID)) || maker == labelValue(string(a.step.Upgrade.ID))
		if r.Version == applied.Helm.Revision && label(r, runnerLabel) == a.runner && !since {
			return r
		}
	}
	return nil
}

// storedContent is that of the revision to go back to, or nil if there is none. So a rollback needs no repository.
func (a *attempt) storedContent() *content {
	r := cmp.Or(a.attemptAt(a.work(a.backDigest())), a.earlierRevision())
	if r == nil || r.Chart == nil {
		return nil
	}
	c := &content{chart: r.Chart, merged: r.Config, digest: a.backDigest(), title: r.Chart.Name() + " " + r.Chart.Metadata.Version}
	a.Mask.LearnName(r.Chart.Metadata.Version)
	c.crds = a.crdsOf(r)
	if a.spec.SkipCRDs {
		c.spared = c.crds
		c.crds = nil
	}
	return c
}

// backTo is a copy of the earlier revision, as the next one.
func (a *attempt) backTo(earlier *release.Release) (*revision, error) {
	r := successorOf(earlier, a.last().Version+1)
	r.ApplyMethod = a.last().ApplyMethod
	r.Info.Deleted = time.Time{}
	r.Labels[backToLabel] = strconv.Itoa(earlier.Version)
	for _, h := range r.Hooks {
		h.LastRun = release.HookExecution{}
	}
	next := newRevision(r, release.HookPreRollback)
	var err error
	next.objects, err = a.objectsOf(r)
	return next, err
}

// mayTakeBack reports an object that the abandoned upgrade has moved from the chart to another of the component's steps.
func (a *attempt) mayTakeBack(o *kube.Live) bool {
	marked := kube.HelmReleaseOf(o)
	return a.rollsBack() && ((marked.Name == "" && a.cluster.Applies(o)) || slices.Contains(a.step.AbandonedReleases(), marked))
}

// takeBack makes the fields that a manifest has given such objects the chart's, unless one of the earlier release has them too.
func (a *attempt) takeBack(ctx context.Context, objects []*object.Object) error {
	if !a.rollsBack() {
		return nil
	}
	live, err := a.find(ctx, objects)
	for _, o := range live {
		if o == nil || !a.cluster.Applies(o) {
			continue
		}
		if _, shared := a.heirOf(*o); !shared {
			err = errors.Join(err, apply.MoveFields(ctx, a.cluster, o.Key(), a.cluster.Manager, kube.HelmManager))
		}
	}
	return err
}
