package checkpoint

import (
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps what the Scales of a pair have chosen. A workload notes its own count, but it may be made anew, or get other labels, before the undo.

// Scaled is a workload that the first step of a pair has scaled.
type Scaled struct {
	Step steps.ID `json:"step"`
	Workload
	// Choice is the digest of the name or selector that has chosen it.
	Choice steps.Digest `json:"choice"`
	// Replicas is the count to come back to.
	Replicas int64 `json:"replicas"`
}

// Workload identifies one.
type Workload struct {
	Kind      string `json:"kind"` // with its group
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NoteScaled replaces what an earlier attempt has noted of the workload.
func (u *Upgrade) NoteScaled(s Scaled) {
	u.Scaled = slices.DeleteFunc(u.Scaled, func(old Scaled) bool {
		return old.Step == s.Step && old.Workload == s.Workload && old.Choice == s.Choice
	})
	u.Scaled = append(u.Scaled, s)
}

// ScaledBy lists the workloads that one choice of a step has scaled.
func (u *Upgrade) ScaledBy(step steps.ID, choice steps.Digest) []Scaled {
	return slices.DeleteFunc(slices.Clone(u.Scaled), func(s Scaled) bool { return s.Step != step || s.Choice != choice })
}
