package helm

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"
	helmdriver "helm.sh/helm/v4/pkg/storage/driver"

	"github.com/step-upgrade/step/internal/kube"
)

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
	// backToLabel is the revision of which a rollback has made it a copy.
	backToLabel = kube.AnnotationPrefix + "back-to"
	// stageLabel is the event of the hooks that it has come to. A hook's LastRun is about that event, if the hook has it.
	stageLabel = kube.AnnotationPrefix + "stage"
)

// label is one of our labels, if it was written for this very revision.
func label(r *release.Release, name string) string {
	if r == nil || r.Labels[revisionLabel] != strconv.Itoa(r.Version) {
		return ""
	}
	return r.Labels[name]
}

func renderedFor(r *release.Release) int {
	number, _ := strconv.Atoi(label(r, renderedLabel)) // A revision of the helm program has none.
	return cmp.Or(number, r.Version)
}

func stageOf(r *release.Release) release.HookEvent { return release.HookEvent(label(r, stageLabel)) }

// work identifies this step's run, given the digest of its chart and values.
func (a *attempt) work(digest string) string { return shortHash(a.step.Stamp(), digest) }

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func labelValue(text string) string {
	return strings.Trim(fmt.Sprintf("%.63s", notInLabel.ReplaceAllString(text, "_")), "._-")
}

// markAsOurs labels a revision as this step's. It keeps the labels that people have given to the last one.
func (a *attempt) markAsOurs(r *release.Release, work string, stage release.HookEvent) {
	all := map[string]string{}
	if last := a.last(); last != nil {
		maps.Copy(all, last.Labels)
	}
	if r != a.last() {
		maps.DeleteFunc(all, func(key, _ string) bool { return slices.Contains(helmdriver.GetSystemLabels(), key) })
	}
	maps.Copy(all, map[string]string{
		revisionLabel: strconv.Itoa(r.Version),
		upgradeLabel:  labelValue(string(a.step.Upgrade.ID)),
		stepLabel:     labelValue(string(a.step.Step.ID)),
		runnerLabel:   a.runner,
		workLabel:     work,
		stageLabel:    string(stage),
		renderedLabel: strconv.Itoa(renderedFor(r)),
	})
	delete(all, backToLabel)
	if back := label(r, backToLabel); back != "" {
		all[backToLabel] = back
	}
	r.Labels = all
}
