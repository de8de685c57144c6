package manifest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/steps"
)

func isJob(o *object.Object) bool { return o.Kind() == object.Job }

func isPodThatEnds(o *object.Object) bool {
	policy := kube.Text(o.Object, "spec", "restartPolicy")
	return o.Kind() == object.Pod && (policy == "Never" || policy == "OnFailure")
}

// runJob runs a Job once for each upgrade. Its stamp lets a resume wait for the Job that
// a killed runner started, and keeps an earlier release's Job from counting.
func (r *rollout) runJob(ctx context.Context, out *apply.Outcome, want *unstructured.Unstructured) error {
	annotate(want, kube.HashStamp, object.Hash(want))
	annotate(want, kube.WrittenStamp, object.Hash(out.Object.Unstructured))
	annotate(want, kube.RunStamp, r.stamp)
	unstructured.RemoveNestedField(want.Object, "spec", job.TTLField) // See GiveTTLs.
	if err := r.pass.ReadBefore(ctx, out); err != nil {
		return err
	}
	if out.Before == nil {
		return r.pass.Update(ctx, out, want)
	}
	edited, err := r.usedOtherContent(ctx, out, want)
	if err != nil {
		return err
	}
	originOf := func(live *unstructured.Unstructured) job.Origin { return origin(live, want, edited) }
	fate := job.FactsOf(out.Before, originOf(out.Before)).Fate()
	if !r.pass.Dry() && (fate == job.Wait || fate == job.Stop) {
		fate, out.Before, err = job.AwaitFate(ctx, r.Session, out.Key, originOf)
		if err != nil {
			return err
		}
	}
	if fate == job.Follow {
		out.Verb = change.Awaited
		out.After = out.Before
		return nil
	}
	return r.pass.Replace(ctx, out, want, remove.Rerun, fate.Propagation())
}

// usedOtherContent reports whether the live Job refers to a version of an object whose newest version has other content.
func (r *rollout) usedOtherContent(ctx context.Context, out *apply.Outcome, want *unstructured.Unstructured) (bool, error) {
	if out.Before.GetAnnotations()[kube.HashStamp] == want.GetAnnotations()[kube.HashStamp] {
		return false, nil
	}
	spec, _ := json.Marshal(out.Before.Object["spec"]) // It came from JSON.
	fresh := newVersionCache(r.Session.Client)         // The step may just have made a version.
	for _, ref := range r.references(out.Object.Unstructured, r.versioned) {
		versions, err := fresh.of(ctx, ref.to)
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(versions, func(v version) bool {
			return strings.Contains(string(spec), strconv.Quote(v.Name)) && v.Annotations[kube.HashStamp] != versions[0].Annotations[kube.HashStamp]
		}) {
			return true, nil
		}
	}
	return false, nil
}

func origin(live, want *unstructured.Unstructured, usedOtherContent bool) job.Origin {
	same := func(stamp string) bool { return live.GetAnnotations()[stamp] == want.GetAnnotations()[stamp] }
	switch {
	case !same(kube.RunStamp):
		return job.Foreign
	case same(kube.HashStamp):
		return job.Same
	case usedOtherContent:
	case job.State(live) == readiness.Ready && (same(kube.WrittenStamp) || live.GetAnnotations()[kube.WrittenStamp] == ""):
		return job.Same // What it refers to has a new version only for its age. That is no reason to repeat its work.
	}
	return job.Edited
}

// Jobs implements [driver.Inspector].
func (d *Driver) Jobs(a driver.Attempt) (sources []checkpoint.JobSource) {
	objects, _ := d.Read(a.Release, a.Step, a.Facts()) // A step with a fault starts none.
	for _, o := range objects {
		if (isJob(o) || isPodThatEnds(o)) && o.NameKnown() {
			sources = append(sources, sourceOf(a.Step, o))
		}
	}
	return sources
}

func sourceOf(step steps.Step, o *object.Object) checkpoint.JobSource {
	source := checkpoint.JobSource{Step: step.ID, Kind: checkpoint.NamedJob, Namespace: o.GetNamespace(), Name: o.GetName()}
	switch {
	case !isJob(o):
		source.Kind = checkpoint.NamedPod
	case o.Policy.Versioned:
		source.Kind = checkpoint.VersionedJob
	}
	return source
}

// LeftJobs finds the Jobs of a source. Only those count that the upgrade has started.
func (d *Driver) LeftJobs(ctx context.Context, u *checkpoint.Upgrade, source checkpoint.JobSource) ([]job.Left, error) {
	if source.Kind == checkpoint.NamedPod {
		owns := func(live *unstructured.Unstructured) bool { return d.Session.Applies(live) }
		return []job.Left{{Key: kube.Pods().Key(source.Namespace, source.Name), Owns: owns}}, nil
	}
	keys := []kube.Key{kube.Jobs().Key(source.Namespace, source.Name)}
	if source.Kind == checkpoint.VersionedJob {
		versions, err := newVersionCache(d.Session.Client).at(ctx, keys[0])
		if err != nil {
			return nil, err
		}
		keys = nil
		for _, v := range versions {
			keys = append(keys, v.Key())
		}
	}
	jobs := make([]job.Left, len(keys))
	for i, key := range keys {
		jobs[i] = job.Left{Key: key, Owns: func(live *unstructured.Unstructured) bool {
			return strings.HasPrefix(live.GetAnnotations()[kube.RunStamp], string(u.ID)+"/")
		}}
	}
	return jobs, nil
}

// GiveTTLs gives the Jobs of some steps their time to live, once those steps are on record as done.
// A Job that expired before that would look to a resume as if it had never run.
func (d *Driver) GiveTTLs(ctx context.Context, a driver.Attempt, list []steps.Step) error {
	for _, step := range list {
		objects, err := d.Read(a.Release, step, a.Facts())
		if err != nil {
			return err
		}
		for _, o := range objects {
			if ttl, expires := job.TTLOf(o.Unstructured); expires {
				if err := d.giveTTL(d.About(ctx, o.Ref(), false), a.Upgrade, sourceOf(step, o), ttl); err != nil {
					return fmt.Errorf("%s did not get its %s: %w", o.Ref(), job.TTLField, err)
				}
			}
		}
	}
	return nil
}

func (d *Driver) giveTTL(ctx context.Context, u *checkpoint.Upgrade, source checkpoint.JobSource, ttl int64) error {
	jobs, err := d.LeftJobs(ctx, u, source)
	if err != nil {
		return err
	}
	for _, left := range jobs {
		live, err := d.Session.Get(ctx, left.Key)
		if err != nil {
			return err
		}
		if live == nil || !left.Owns(live) {
			continue
		}
		if _, has := job.TTLOf(live); !has {
			return job.GiveTTL(ctx, d.Session, left.Key, d.Session.Manager, ttl)
		}
	}
	return nil
}
