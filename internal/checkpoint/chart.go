package checkpoint

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/steps"
)

// This file tracks the content of remote charts, which can change under the same version, and the Helm releases of an upgrade.

// FeatureCharts is needed while a step that takes an approval has yet to run, and that approval is about a remote chart.
// A runner that ignored that would apply a chart that nobody has approved.
const FeatureCharts Feature = "charts"

// NoteChart records the digest of the chart that was fetched for a step. It reports whether the step had another.
func (s *Step) NoteChart(digest steps.Digest) (changed bool) {
	if digest == "" {
		return false
	}
	changed = s.Chart != "" && s.Chart != digest
	s.Chart = digest
	return changed
}

// chartsFrom lists the known charts of a step and of those after it.
func (u *Upgrade) chartsFrom(from steps.ID) []steps.Digest {
	var charts []steps.Digest
	for _, s := range u.Steps {
		if s.ID.Compare(from) >= 0 && s.Chart != "" {
			charts = append(charts, s.Chart)
		}
	}
	return charts
}

// hasCharts reports whether the charts that were approved are still those of the steps. One that was first fetched later does not count against that.
func (u *Upgrade) hasCharts(from steps.ID, approved []steps.Digest) bool {
	now := u.chartsFrom(from)
	for _, chart := range approved {
		i := slices.Index(now, chart)
		if i < 0 {
			return false
		}
		now = now[i+1:]
	}
	return true
}

func (u *Upgrade) approvesCharts() bool {
	return u != nil && slices.ContainsFunc(u.Steps, func(s Step) bool {
		return s.Approve != "" && !s.State.Settled() && len(u.chartsFrom(s.ID)) > 0
	})
}

// HelmReleases lists, each once, those of which the upgrade may have made a revision. The upgrade may be nil.
func (u *Upgrade) HelmReleases() (names []types.NamespacedName) {
	if u == nil {
		return nil
	}
	add := func(namespace, release string) {
		name := types.NamespacedName{Namespace: namespace, Name: release}
		if release != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, s := range u.Steps {
		add(s.Helm.Namespace, s.Helm.Release)
	}
	for _, source := range u.Jobs { // A step that was killed has noted no revision.
		if source.Kind == ChartJobs {
			add(source.Namespace, source.Name)
		}
	}
	return names
}
