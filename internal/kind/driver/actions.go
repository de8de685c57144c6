package driver

import (
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/scale"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds the release's actions that applying a step's objects has to allow for.

// partsOf is the actions of a step, or none if it is of another kind. Its own check reports its faults.
func (a Attempt) partsOf(id steps.ID) []steps.Part {
	step, _ := a.Release.Step(id)
	if step.Kind != steps.Actions {
		return nil
	}
	parts, _ := a.Release.Parts(step, a.Facts())
	return parts
}

// pendingActions are those that are yet to run before the step.
func (a Attempt) pendingActions() (actions []steps.Action) {
	for _, step := range a.Release.Steps {
		if step.Kind != steps.Actions || step.ID.Compare(a.Step.ID) >= 0 || a.checkpointOf(step.ID).State.Settled() {
			continue
		}
		for _, part := range a.partsOf(step.ID) {
			actions = append(actions, part.Action)
		}
	}
	return actions
}

// laterActions are those that have changed objects after the step.
func (a Attempt) laterActions() (actions []apply.LaterAction) {
	for _, step := range a.Release.Steps {
		if step.Kind != steps.Actions {
			continue
		}
		recorded := a.checkpointOf(step.ID)
		done := recorded.State == checkpoint.Done
		if step.ID.Compare(a.Step.ID) <= 0 || (!done && recorded.Attempts == 0) {
			continue
		}
		for _, part := range a.partsOf(step.ID) {
			switch part.Action.(type) {
			case *steps.Patch, *steps.Delete, *steps.Scale:
				actions = append(actions, apply.LaterAction{Action: part.Action, Unsure: !done, Unknown: part.Unknown != nil, Deleted: recorded.Deleted})
			}
		}
	}
	return actions
}

// holds are the Scales that are in effect, but for those that this very step undoes.
func (a Attempt) holds() (holds []apply.Hold) {
	for _, effect := range a.Upgrade.Effects {
		if effect.Undo == a.Step.ID {
			continue
		}
		hold := apply.Hold{Blank: scale.Memory{Upgrade: a.Upgrade.Scaler().ID, From: a.Upgrade.Scaler().From.String()}}
		for _, back := range scalesIn(a.partsOf(effect.Undo)) {
			hold.Back = append(hold.Back, back.Chosen...)
		}
		for _, action := range scalesIn(a.partsOf(effect.Step)) {
			hold.Scale = action
			hold.Scaled = nil
			for _, choice := range action.Chosen {
				hold.Scaled = append(hold.Scaled, a.Upgrade.ScaledBy(effect.Step, choice.Digest())...)
			}
			holds = append(holds, hold)
		}
	}
	return holds
}

func scalesIn(parts []steps.Part) (scales []*steps.Scale) {
	for _, part := range parts {
		if action, is := part.Action.(*steps.Scale); is {
			scales = append(scales, action)
		}
	}
	return scales
}
