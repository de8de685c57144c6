package checkpoint

import (
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps track of the Jobs that an upgrade has started. They go on without a runner, and whatever becomes of the tree.

// JobKind is how a [JobSource] leads to its Jobs.
type JobKind string

// The kinds.
const (
	NamedJob     JobKind = "job"
	NamedPod     JobKind = "pod"
	VersionedJob JobKind = "versioned" // its name has the number of a version after it
	ChartJobs    JobKind = "chart"     // those of the Helm release of that name
)

// JobSource says where to look for the Jobs of a step.
type JobSource struct {
	Step      steps.ID `json:"step"`
	Kind      JobKind  `json:"kind"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
}

// NoteJobs comes before a step starts. The sources of its earlier attempts stay.
func (u *Upgrade) NoteJobs(sources []JobSource) {
	for _, source := range sources {
		if !slices.Contains(u.Jobs, source) {
			u.Jobs = append(u.Jobs, source)
		}
	}
}

// ForgetJobs follows a step that has seen its Jobs end.
func (u *Upgrade) ForgetJobs(ended []JobSource) {
	u.Jobs = slices.DeleteFunc(u.Jobs, func(source JobSource) bool { return slices.Contains(ended, source) })
}
