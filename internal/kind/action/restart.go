package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/scale"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/steps"
)

// restarter changes an annotation of each workload's pod template, as kubectl rollout restart does.
// The value is the same in every attempt, so a resume restarts nothing twice.
type restarter struct {
	request
	*steps.Restart
	part steps.Digest
}

func (restarter) verbs() []string { return []string{"patch"} }

var errNotRestartable = errors.New("only a Deployment, a StatefulSet or a DaemonSet can be restarted")

func restartable(r kube.Resource) bool {
	return r.Group == "apps" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, r.Kind)
}

// stamp is new whenever a step or an action up to this one has been run again, since the pods then have to see what that has changed.
// Prepare, verifications and the first steps of pairs run again in an ordinary resume, so they do not count.
func (r restarter) stamp() string {
	rounds := 0
	for _, s := range r.upgrade.Steps {
		counts := s.ID.Compare(r.step) < 0 && s.ID.Stage() != steps.Prepare && !s.Verify && s.UndoneBy == ""
		if counts && s.State == checkpoint.Done {
			rounds += 1 + s.Round
		}
	}
	own := cmp.Or(r.upgrade.Step(r.step), &checkpoint.Step{ID: r.step})
	return string(steps.DigestOf(fmt.Sprintln(r.upgrade.ID, r.upgrade.To, own.OriginalID(), own.Round, rounds, own.Parts, r.part)))
}

// restarted is one workload of a Restart.
type restarted struct {
	kube.Live
	live *unstructured.Unstructured
}

func (o *restarted) hasStamp(stamp string) bool {
	return kube.Text(o.live.Object, "spec", "template", "metadata", "annotations", kube.RestartStamp) == stamp
}

// obstacle says why a new template would not replace all of a workload's pods, or is nil.
func (o *restarted) obstacle() error {
	paused, _, _ := unstructured.NestedBool(o.live.Object, "spec", "paused")
	partition, _ := scale.Count(o.live, []string{"spec", "updateStrategy", "rollingUpdate", "partition"})
	switch {
	case paused:
		return errors.New("it is paused, so its pods would stay; resume it, or leave it out")
	case kube.Text(o.live.Object, "spec", "updateStrategy", "type") == "OnDelete":
		return errors.New("its update strategy is OnDelete, so its pods would stay; leave it out, and Delete its pods")
	case partition > 0:
		return errors.New("it has a partition, so some of its pods would stay; lower that to 0, or leave it out")
	}
	return nil
}

// targets reads the workloads. A selector may match none, as for a kind that these namespaces do not have, as long as another entry does.
func (r restarter) targets(ctx context.Context, patient bool) (targets []*restarted, err error) {
	all, err := r.choose(ctx, patient && !r.Optional)
	if err != nil {
		return nil, err
	}
	objects := distinct(all)
	for _, c := range all {
		missing := c.missing()
		switch {
		case c.served() && !restartable(c.resource):
			return nil, fmt.Errorf("%s: %w", c, errNotRestartable)
		case missing != nil && !r.Optional && (!c.served() || !c.Selects() || len(objects) == 0):
			return nil, orOptional(missing)
		}
	}
	keys := make([]kube.Key, len(objects))
	for i, o := range objects {
		keys[i] = o.Key()
	}
	for i, found := range r.GetAll(ctx, keys) {
		if found.Err != nil {
			return nil, fmt.Errorf("%s: %w", keys[i].Ref(), found.Err)
		}
		if found.Live != nil && found.Live.GetDeletionTimestamp() == nil {
			targets = append(targets, &restarted{Live: objects[i], live: found.Live})
		}
	}
	return targets, nil
}

func (r restarter) run(ctx context.Context) error {
	targets, err := r.targets(ctx, true)
	if err != nil {
		return err
	}
	var obstacles []string
	for _, o := range targets {
		if err := o.obstacle(); err != nil {
			obstacles = append(obstacles, fmt.Sprintf("%s cannot be restarted: %v", o.Ref(), err))
		}
	}
	if err := kube.Failure(ctx, obstacles); err != nil {
		return err
	}
	stamp := r.stamp()
	err = kube.Each(ctx, r.Notices, change.Restarted, targets, func(ctx context.Context, o *restarted) error {
		done, err := r.restart(ctx, o, stamp)
		if err == nil && len(targets) <= kube.MaxListed {
			r.Changed(done)
		}
		return err
	})
	if err != nil || r.noWait {
		return err
	}
	awaited := make([]wait.Target, len(targets))
	for i, o := range targets {
		awaited[i] = wait.Target{Key: o.Key(), Applied: o.live, Changed: true}
	}
	return wait.Ready(ctx, r.Session, awaited)
}

func (r restarter) restart(ctx context.Context, o *restarted, stamp string) (change.Change, error) {
	done := o.change(stamp)
	if o.hasStamp(stamp) {
		return done, nil
	}
	patch := map[string]any{}
	if err := unstructured.SetNestedField(patch, stamp, "spec", "template", "metadata", "annotations", kube.RestartStamp); err != nil {
		return done, err
	}
	var err error
	o.live, err = r.MergePatch(ctx, o.Key(), r.ActionManager(), patch)
	return done, err
}

func (o *restarted) change(stamp string) change.Change {
	if o.hasStamp(stamp) {
		return change.Change{Object: o.Ref(), Verb: change.Unchanged, Reason: "already restarted in this upgrade"}
	}
	return change.Change{Object: o.Ref(), Verb: change.Restarted}
}

func (r restarter) preview(ctx context.Context) ([]change.Change, error) {
	targets, err := r.targets(ctx, false)
	stamp := r.stamp()
	var changes []change.Change
	for _, o := range targets {
		if obstacle := o.obstacle(); obstacle != nil {
			changes = append(changes, change.Failing(o.Ref(), obstacle))
		} else {
			changes = append(changes, o.change(stamp))
		}
	}
	return changes, err
}
