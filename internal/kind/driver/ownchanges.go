package driver

import (
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/scripttext"
)

// This file tells whether a script or a Job of the release has itself changed or deleted an object.

// DeletedByRelease reports whether a script that has run since the step has a command that deletes an object.
func (a Attempt) DeletedByRelease(o scripttext.Object) bool {
	return slices.ContainsFunc(a.RanSince(), func(s steps.Step) bool {
		if s.Kind != steps.Script {
			return false
		}
		text := a.ReadScript(s)
		reach := text.Deletes(o)
		return reach == scripttext.ByName || (reach == scripttext.Possibly && text.Has(o.Name))
	})
}

// ChangedByRelease reports whether a script or a Job that has run since the step has made a change. That goes by its time, and by the script's commands.
func (a Attempt) ChangedByRelease(o scripttext.Object, c apply.FieldChange) bool {
	return slices.ContainsFunc(a.RanSince(), func(s steps.Step) bool {
		span := a.checkpointOf(s.ID).Span
		if s.Kind != steps.Script {
			return MadeByJob(span, c)
		}
		text := a.ReadScript(s)
		unspanned := span == checkpoint.Span{}
		switch reach := text.Changes(o); {
		case reach == scripttext.ByName && c.At.IsZero():
			return text.MaySet(c.Keys)
		case reach == scripttext.ByName:
			// The time is that of the manager's last write to any field, so a later label moves it.
			return unspanned || c.At.Unix() <= span.To || (c.Value != "" && text.MaySet(c.Keys) && text.Has(c.Value))
		case reach == scripttext.Possibly:
			return span.MayHold(c.At) || ((unspanned || c.At.IsZero()) && text.Has(o.Name))
		case byTool(c):
			return false
		}
		return span.Holds(c.At) || (text.Has(c.Manager) && (unspanned || c.At.IsZero() || span.MayHold(c.At)))
	})
}

// MadeByJob reports whether a Job that ran in a span has made a change.
func MadeByJob(span checkpoint.Span, c apply.FieldChange) bool {
	return span.Holds(c.At) && (span.Tools || !byTool(c))
}

// byTool reports a change by a program that a person may well have used while a step ran.
func byTool(c apply.FieldChange) bool {
	return strings.HasPrefix(c.Manager, "kubectl") || c.Manager == kube.HelmManager || c.Manager == ""
}
