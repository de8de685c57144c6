package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/step-upgrade/step/internal/kube"
)

// This file reads a release's history, and tells our own revisions from others'.

// The labels on a revision that a step has made. Helm copies them to later revisions, so they count only where revisionLabel fits.
const (
	revisionLabel = kube.AnnotationPrefix + "revision"
	upgradeLabel  = kube.AnnotationPrefix + "upgrade"
	stepLabel     = kube.AnnotationPrefix + "step"
	// runnerLabel stands for the record whose lock its maker held, and workLabel for the step's run, its chart and its values.
	runnerLabel = kube.AnnotationPrefix + "runner"
	workLabel   = kube.AnnotationPrefix + "work"
	// renderedLabel is the revision for which its manifest and hooks were rendered.
	renderedLabel = kube.AnnotationPrefix + "rendered"
	// stageLabel is the event of the hooks that it has come to. A hook's LastRun is about that event, if the hook has it.
	stageLabel = kube.AnnotationPrefix + "stage"
)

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
		if r.Info.Status == status.StatusSuperseded {
			return h[i:]
		}
	}
	return h
}

// neverInstalled reports a release whose installation has not been finished, so that its install hooks may still be owed.
// One that the Helm program has left as failed is upgraded, as that program would do.
func (h history) neverInstalled() bool {
	return !slices.ContainsFunc(h.inEffect(), func(r *release.Release) bool {
		stage := stageOf(r)
		return r.Info.Status != status.StatusPendingInstall && (r.Info.Status != status.StatusFailed || (stage != release.HookPreInstall && stage != release.HookPostInstall))
	})
}

// mark is one of our labels, if it was written for this very revision.
func mark(r *release.Release, label string) string {
	if r == nil || r.Labels[revisionLabel] != strconv.Itoa(r.Version) {
		return ""
	}
	return r.Labels[label]
}

func renderedFor(r *release.Release) int {
	number, _ := strconv.Atoi(mark(r, renderedLabel))
	return cmp.Or(number, r.Version)
}

// earlierAttempt is the last revision, if an attempt at this very work has made it, and nothing has happened to the release since.
func (a *attempt) earlierAttempt(c *content) *release.Release {
	if last := a.last(); mark(last, workLabel) == a.work(c.digest) && last.Info.Status != status.StatusUninstalled && last.Info.Status != status.StatusUninstalling {
		return last
	}
	return nil
}

func stageOf(r *release.Release) release.HookEvent { return release.HookEvent(mark(r, stageLabel)) }

func unfinished(r *release.Release) bool {
	return r != nil && (r.Info.Status.IsPending() || r.Info.Status == status.StatusUninstalling)
}

// runner is the same for two runs only if they need the same lock.
func (a *attempt) runner() string { return shortHash(a.Record) }

func (a *attempt) work(digest string) string { return shortHash(a.Request.Run, digest) }

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// claim labels a revision as this step's. It keeps the labels that people have given to the last one.
func (a *attempt) claim(r *release.Release, work string, stage release.HookEvent) {
	labels, rendered := map[string]string{}, renderedFor(r)
	if last := a.last(); last != nil {
		maps.Copy(labels, last.Labels)
	}
	if r != a.last() {
		maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(driver.GetSystemLabels(), key) })
	}
	fit := func(text string) string {
		return strings.Trim(fmt.Sprintf("%.63s", notInLabel.ReplaceAllString(text, "_")), "._-")
	}
	maps.Copy(labels, map[string]string{
		revisionLabel: strconv.Itoa(r.Version), upgradeLabel: fit(string(a.Upgrade)), stepLabel: fit(string(a.Step.ID)),
		runnerLabel: a.runner(), workLabel: work, stageLabel: string(stage), renderedLabel: strconv.Itoa(rendered),
	})
	r.Labels = labels
}

func (a *attempt) readHistory(ctx context.Context) (err error) {
	if !slices.Contains([]string{"", "secret", "secrets"}, a.Driver) {
		return fmt.Errorf("HELM_DRIVER is %.20q, and step knows only the releases that are kept in Secrets", a.Driver)
	}
	a.history, err = a.stored(ctx)
	return err
}

func (a *attempt) stored(ctx context.Context) (history, error) {
	store, err := a.store(ctx)
	if err != nil {
		return nil, err
	}
	found, err := store.History(a.HelmRelease.Release)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("its history cannot be read: %w", err)
	}
	var all history
	for _, r := range found {
		if r, known := r.(*release.Release); known && r.Info != nil {
			all = append(all, r)
		}
	}
	slices.SortFunc(all, func(a, b *release.Release) int { return cmp.Compare(a.Version, b.Version) })
	return all, nil
}

// checkNotBusy refuses a release that someone else may be working on. Nobody is at work on our own, as we hold its maker's lock.
func (a *attempt) checkNotBusy() error {
	last := a.last()
	if !unfinished(last) || a.Adopt {
		return nil
	}
	// helm uninstall works on the last revision, whoever made it.
	removing := stageOf(last) == release.HookPreDelete || stageOf(last) == release.HookPostDelete
	if mark(last, runnerLabel) == a.runner() && removing == (last.Info.Status == status.StatusUninstalling) {
		return nil
	}
	since := last.Info.LastDeployed
	if last.Info.Status == status.StatusUninstalling {
		since = last.Info.Deleted
	}
	return fmt.Errorf(`revision %d has been %s for %s, and is not this component's. Someone may be running helm, so it is left alone. `+
		`Run again once they are done or, if that helm is dead, take it over with --adopt`, last.Version, last.Info.Status, max(0, a.Applier.Now().Sub(since)).Round(time.Second))
}
