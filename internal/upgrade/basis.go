package upgrade

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/steps"
)

// This file notes what an attempt goes by, beside its step's own content.

// reading is what an attempt has found as it began.
type reading struct {
	checkpoint.Basis
	began time.Time // by the API server's clock
}

// readBasis comes before an attempt is saved as started. What it is about to write stops being an input then, as it may be killed at any time.
func (s *session) readBasis(a driver.Attempt) (r reading) {
	if a.Step.ID.Stage() == steps.Prepare {
		return r
	}
	keys := a.Step.OutputKeys()
	if a.Step.Kind == steps.Script {
		named := s.namesIn(a.Release.Home(a.Step)).Read(s.work, a.Step)
		if a.Step.Of != "" {
			named.Files = nil // They may lie in another tree than those that a resume looks at.
		}
		r.Reads = map[checkpoint.Watched]checkpoint.Edit{}
		for name, digest := range named.Files {
			r.Reads[name] = checkpoint.Edit{After: digest}
		}
		for _, name := range named.Written {
			a.Upgrade.NoteRewritten(name, "")
		}
		keys = named.Text.Outputs()
	}
	r.Uses = a.Upgrade.Outputs(a.Step.ID).Digests(keys)
	return r
}

// spanOf is zero unless the attempt may have changed, from outside the runner, objects that apply/ has made.
func (r reading) spanOf(a driver.Attempt, result driver.Result, took time.Duration) checkpoint.Span {
	followsObjects := slices.ContainsFunc(a.Release.Steps, func(s steps.Step) bool {
		return s.Kind.AppliesObjects() && s.ID.Stage() == steps.Apply && s.ID.Compare(a.Step.ID) <= 0
	})
	if !followsObjects || a.Step.Options.Verify || (a.Step.Kind != steps.Script && result.RanJobs == job.None) {
		return checkpoint.Span{}
	}
	span := checkpoint.NewSpan(r.began, took)
	span.Tools = result.RanJobs == job.WithTools
	return span
}

// noteRewritten follows an attempt, however that has ended. What it has itself done to the files that it names is no change by a person.
func (s *session) noteRewritten(a driver.Attempt, before reading) {
	if len(before.Reads) == 0 {
		return
	}
	for name, now := range s.namesIn(a.Release).Digests(context.WithoutCancel(s.work), slices.Collect(maps.Keys(before.Reads))) {
		if now != before.Reads[name].After {
			a.Upgrade.NoteRewritten(name, now)
		}
	}
}
