package plan

import (
	"path"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// DecideSync plans a sync. The input's release is the applied one.
func DecideSync(in Input, request SyncRequest) (*Plan, error) {
	// A chart is repaired from its stored revision, so its step may have changed.
	matters := func(id steps.ID, kind steps.Kind) bool {
		return isSynced(id, kind) || (id.Stage() == steps.Apply && kind == steps.Actions)
	}
	if err := checkAppliedTree(in, request.To, request, matters); err != nil {
		return nil, err
	}
	p := &Plan{Request: Request{To: in.Record.Applied.Target}, Mode: Sync, Release: in.Release}
	for _, s := range syncedSteps(in.Record.AsUpgrade(), in.Release) {
		p.Items = append(p.Items, Item{Step: s, Fate: Run})
	}
	list := operationList{Plan: p, total: len(p.Items)}
	for _, item := range p.Items {
		list.add(SyncStep(list.numbered(item.Step)))
	}
	if len(p.Items) > 0 {
		list.add(CleanUp{p.Steps(Run)})
	}
	return p, nil
}

// LastingSteps lists the done steps of apply/ whose objects are meant to stay as they are.
func LastingSteps(u *checkpoint.Upgrade, release *steps.Release) []steps.Step {
	return slices.DeleteFunc(slices.Clone(release.Steps), func(s steps.Step) bool {
		done := u.Step(s.ID) != nil && u.Step(s.ID).State == checkpoint.Done
		return !done || s.ID.Stage() != steps.Apply || !s.Kind.AppliesObjects() || s.UndoneBy != "" || s.Options.Verify
	})
}

// syncedSteps are the [LastingSteps] that sync applies and verify compares. What a "once" step has made may well be used up.
func syncedSteps(u *checkpoint.Upgrade, release *steps.Release) []steps.Step {
	return slices.DeleteFunc(LastingSteps(u, release), func(s steps.Step) bool { return s.Options.Once })
}

func isSynced(id steps.ID, kind steps.Kind) bool {
	// A record need not have the kind of a step that has left the tree. A folder's name has no extension.
	if kind == "" && (steps.IsManifestName(id.Name()) || path.Ext(id.Name()) == "") {
		kind = steps.Manifest
	}
	return id.Stage() == steps.Apply && kind.Traits().Declarative
}
