package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/scripttext"
)

// This file tells which differences between a done step and the cluster count. Those that the release has made itself do not.

// Inspector is a driver whose steps leave objects that are meant to stay as they are.
type Inspector interface {
	// Inspect compares a done step with the cluster. It changes nothing.
	Inspect(ctx context.Context, a Attempt) (Inspection, error)
	// Owned finds an object of a step that has yet to run, which a component of this name has made already. It is nil if there is none.
	Owned(ctx context.Context, a Attempt) (*Owned, error)
	// Jobs says where to look for the Jobs that an attempt may start. It sends nothing.
	Jobs(a Attempt) []checkpoint.JobSource
}

// Owned is such an object.
type Owned struct {
	Object kube.Ref
	// MadeUnder is set if the object itself shows which record its maker had.
	MadeUnder func(record types.NamespacedName) bool
}

// Inspection is how a done step's objects stand.
type Inspection struct {
	Differences []steps.Difference
	// Present are the objects that exist, and Broken those that are missing or changed.
	Present []wait.Target
	Broken  []*object.Object
	// Denied is why some objects could not be read, if that is for want of a right.
	Denied error
}

// Note adds a difference, unless a person has accepted it. mark tells it from a later one with the same words.
func (in *Inspection) Note(a Attempt, about kube.Ref, cause steps.Cause, problem, mark string) {
	d := steps.Difference{Step: a.Step.ID, Object: about.String(), Problem: problem, Cause: cause}
	d.Change = steps.DigestOf(d.String() + mark)
	if !slices.Contains(a.Checkpoint().Accepted, d.Change) {
		in.Differences = append(in.Differences, d)
	}
}

// Inspect compares some of a step's objects with the cluster. Jobs and Pods come and go, so they are left out.
func (e *Env) Inspect(ctx context.Context, a Attempt, pass *apply.Pass, objects []*object.Object) (Inspection, error) {
	var in Inspection
	later := e.appliedLater(a)
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool { return job.RunsOnce(o.ID().Kind) || later[o.ID()] })
	kinds := sync.OnceValues(func() (*kube.Kinds, error) { return e.Session.Kinds(ctx) })
	for _, s := range pass.Comparisons(ctx, objects) {
		if apierrors.IsForbidden(s.Err) {
			in.Denied = cmp.Or(in.Denied, s.Err)
			continue
		}
		if s.Err != nil {
			return in, fmt.Errorf("%s: %w", s.Ref, s.Err)
		}
		if !s.Gone() {
			in.Present = append(in.Present, wait.Target{Key: s.Key, Want: s.Object.Unstructured, Applied: s.Before})
		}
		if !s.Gone() && len(s.Changes) == 0 {
			continue
		}
		served, err := kinds()
		if err != nil {
			return in, err
		}
		in.judge(a, s, scripttext.Object{Name: s.Ref.Name, Kinds: served.NamesOf(s.Object.ID().Kind)})
	}
	return in, context.Cause(ctx)
}

// appliedLater has the objects that another manifest has applied since. It is that manifest's to answer for them.
func (e *Env) appliedLater(a Attempt) map[kube.ID]bool {
	ids := map[kube.ID]bool{}
	for o := range e.Objects.Of(slices.DeleteFunc(a.RanSince(), func(s steps.Step) bool { return s.Kind != steps.Manifest || s.ID == a.Step.ID })) {
		ids[o.ID()] = true
	}
	return ids
}

// RanSince lists the step, the later ones that have run, and the earlier ones that are in effect, as those may have run again.
func (a Attempt) RanSince() []steps.Step {
	return slices.DeleteFunc(slices.Clone(a.Release.Steps), func(s steps.Step) bool {
		since := s.ID.Compare(a.Step.ID) >= 0 || slices.Contains(a.Checkpoints().InEffect(), s.ID)
		return !since || s.Options.Verify || a.checkpointOf(s.ID).Attempts == 0
	})
}

func (in *Inspection) judge(a Attempt, s apply.Comparison, named scripttext.Object) {
	if s.Gone() {
		if !a.DeletedByRelease(named) {
			in.Broken = append(in.Broken, s.Object)
			in.Note(a, s.Ref, steps.Missing, "is gone", "")
		}
		return
	}
	changes := slices.DeleteFunc(s.Changes, func(c apply.FieldChange) bool { return a.ChangedByRelease(named, c) })
	if len(changes) > 0 {
		in.Broken = append(in.Broken, s.Object)
		var mark strings.Builder
		for _, c := range changes {
			fmt.Fprintln(&mark, c.Field, c.Removed, c.Manager, c.At.Unix())
		}
		in.Note(a, s.Ref, steps.Changed, describeChanges(changes), mark.String())
	}
}

// describeChanges never shows a value.
func describeChanges(changes []apply.FieldChange) string {
	const shown = 3
	var names []string
	var latest apply.FieldChange
	for _, c := range changes {
		names = append(names, c.Field)
		if c.At.After(latest.At) || latest.Manager == "" {
			latest = c
		}
	}
	list := prose.List(names, shown)
	switch {
	case list == "":
		return "was replaced by another, over which its manifest cannot be applied"
	case latest.Manager == "" && latest.Removed:
		return "has lost " + list
	case latest.Manager == "":
		return "was changed in " + list
	case latest.At.IsZero():
		return fmt.Sprintf("was changed by %q, in %s", latest.Manager, list)
	}
	return fmt.Sprintf("was changed by %q at %s, in %s", latest.Manager, latest.At.UTC().Format(time.RFC3339), list)
}
