package kind

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
)

// This file shows the mask the values and the Secrets of all of a release's steps, whichever of them a command is about to run.

// learnt is what the mask has been shown.
type learnt struct {
	releases map[*steps.Release]bool
	// paths are those of the releases' steps.
	paths []string
	// stored has the paths of the steps whose Secrets it has seen beyond their files, or will see in their preflight.
	stored map[string]bool
	// unread is why the Secrets of some step are not known.
	unread error
}

// secretStore is a driver whose steps have Secrets that their files do not show.
type secretStore interface {
	LearnSecrets(ctx context.Context, a driver.Attempt) error
}

// learnRelease takes all that the tree alone tells. A step's faults are for its own check to report.
func (s *Set) learnRelease(release *steps.Release) {
	if release == nil || s.learnt.releases[release] {
		return
	}
	s.learnt.releases[release] = true
	s.env.Mask.LearnValues(release.UsedValues())
	for _, step := range release.Readable() {
		s.learnt.paths = append(s.learnt.paths, step.Path)
		_, _ = s.manifests.Read(release, step, steps.Facts{})
		if step.Kind == steps.Actions {
			s.learnPatches(release, step)
		}
	}
}

func (s *Set) learnPatches(release *steps.Release, step steps.Step) {
	parts, _ := release.Parts(step, steps.Facts{})
	for _, part := range parts {
		if patch, patches := part.Action.(*steps.Patch); patches && patch.ChoosesSecrets() {
			s.env.Mask.LearnPatch(patch.Body)
		}
	}
}

// learnBeforePreflight leaves out the steps whose Secrets preflight is about to read. In a run from the start, that is all of them.
func (s *Set) learnBeforePreflight(ctx context.Context, list []driver.Attempt) {
	if len(list) == 0 || list[0].Upgrade == nil {
		return
	}
	for _, a := range list {
		if !a.Step.Options.NoPreflight && a.Step.Uses(a.Scope()).Unknown() == nil {
			s.learnt.stored[a.Step.Path] = true
		}
	}
	s.learnAll(ctx, list[0])
}

// learnAll also asks the cluster for the Secrets of the steps that preflight has not seen, such as a chart that is done.
func (s *Set) learnAll(ctx context.Context, a driver.Attempt) {
	s.learnRelease(a.Release)
	if s.env.Session == nil || a.Release == nil {
		return
	}
	for _, step := range a.Release.Readable() {
		store, stores := s.driverOf(step.Kind).(secretStore)
		if !stores || s.learnt.stored[step.Path] {
			continue
		}
		s.learnt.stored[step.Path] = true
		a.Step = step
		limited, cancel := a.LimitForecast(ctx)
		err := store.LearnSecrets(limited, a)
		cancel()
		if err != nil {
			s.learnt.unread = cmp.Or(s.learnt.unread, fmt.Errorf("the Secrets of %s could not be read: %w", step.ID, err))
		}
	}
}

// learnLaterCharts is for a release that is only rendered. A step's objects may hold what a later chart puts in a Secret.
func (s *Set) learnLaterCharts(ctx context.Context, a driver.Attempt) {
	s.learnt.stored[a.Step.Path] = true
	for _, step := range a.Release.Readable() {
		if step.Kind == steps.Helm && !s.learnt.stored[step.Path] {
			s.learnt.stored[step.Path] = true
			a.Step = step
			_, _ = s.charts.Render(ctx, a) // Its faults are reported when that step is rendered.
		}
	}
}

// stepAt is the path of the step that a file belongs to, or "".
func (s *Set) stepAt(file string) string {
	for _, path := range s.learnt.paths {
		if strings.HasPrefix(file+"/", path+"/") {
			return path
		}
	}
	return ""
}
