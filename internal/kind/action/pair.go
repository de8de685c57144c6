package action

import (
	"context"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/scale"
)

// This file has the Scales of a pair mean the same workloads, whatever happens to those in between.

// noteScaled follows a Scale of a pair's first step, however that has ended.
func (s scaler) noteScaled(all []chosen, targets []*scaled) {
	if effect := s.upgrade.Effect(s.step); effect == nil || effect.Step != s.step {
		return
	}
	for _, o := range targets {
		if o.live == nil || scale.MemoryOf(o.live).Upgrade != s.upgrade.Scaler().ID {
			continue
		}
		workload := o.Key().Workload()
		workload.Namespace = s.Mask.Message(workload.Namespace)
		workload.Name = s.Mask.Message(workload.Name)
		for _, c := range all {
			if slices.ContainsFunc(c.objects, func(one kube.Live) bool { return one.UID == o.UID }) {
				s.upgrade.NoteScaled(checkpoint.Scaled{Step: s.step, Workload: workload, Choice: c.written, Replicas: scale.MemoryOf(o.live).Replicas})
			}
		}
	}
}

// addRelabelled gives the selector of an undo the workloads that the same selector has scaled, and that have other labels now.
func (s scaler) addRelabelled(ctx context.Context, c *chosen) error {
	effect := s.upgrade.Effect(s.step)
	if effect == nil || effect.Undo != s.step || !c.selects || !c.served() {
		return nil
	}
	var keys []kube.Key
	for _, earlier := range s.upgrade.ScaledBy(effect.Step, c.written) {
		if !slices.ContainsFunc(c.objects, func(o kube.Live) bool { return o.Key().Workload() == earlier.Workload }) {
			keys = append(keys, c.resource.Key(earlier.Namespace, earlier.Name))
		}
	}
	found, err := kube.Existing(s.LookUp(ctx, keys...))
	c.objects = append(c.objects, found...)
	return err
}

// wasStopped reports a choice whose workloads this step has stopped before. If they are gone now, they are as stopped as they can be.
func (s scaler) wasStopped(c chosen) bool {
	return !s.Previous && s.Replicas == 0 && len(s.upgrade.ScaledBy(s.step, c.written)) > 0
}

// isMidway reports, to an undo that runs early, a choice whose workloads went after its pair had stopped them, as halfway through a recreate.
// To fail would keep the resume from making them again.
func (s scaler) isMidway(c chosen) bool {
	return s.undoes != "" && len(s.upgrade.ScaledBy(s.undoes, c.written)) > 0
}
