package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/progress"
)

// await waits until each applied object is ready or has failed, and sets the error of every one that is not ready.
func (p *pass) await(ctx context.Context, outcomes []*Outcome) {
	pending := slices.DeleteFunc(slices.Clone(outcomes), func(o *Outcome) bool { return o.err != nil })
	watch := p.Watch(ctx)
	defer watch.Stop()
	for first := true; ; first = false {
		broken := false
		pending = slices.DeleteFunc(pending, func(o *Outcome) bool {
			settled := o.err != nil || p.judge(ctx, o, watch.Waited())
			broken = broken || o.err != nil
			return settled
		})
		if len(pending) == 0 {
			return
		}
		for i := 0; first && i < len(pending); i++ {
			watch.Expect(pending[i].resource, pending[i].Ref.Namespace)
		}
		if watch.Due() {
			p.reportWaiting(ctx, pending)
		}
		// The step has failed already, and the rest may be waiting for the very object that did.
		if broken || watch.Rest(ctx) != nil {
			break
		}
		kube.Parallel(len(pending), func(i int) {
			o := pending[i]
			// A Job that restarts its containers deletes their pods as it fails, so their lines are taken as they come.
			before := o.after.GetResourceVersion()
			o.refresh(p.About(ctx, o.Ref, false), watch)
			if kube.Text(o.after.Object, "spec", "template", "spec", "restartPolicy") == "OnFailure" && (watch.Timely() || o.after.GetResourceVersion() != before) {
				p.Inspect(ctx, o.after, &o.pods, true)
			}
		})
	}
	for i, o := range pending {
		if i < kube.MaxListed && ctx.Err() == nil {
			p.Inspect(ctx, o.after, &o.pods, false)
		}
		o.err = errors.New("not ready: " + o.why + o.pods.Hint)
	}
}

// judge reports whether an object is ready or has failed, and then sets its error.
func (p *pass) judge(ctx context.Context, o *Outcome, waited time.Duration) bool {
	verdict := readiness.Judge(readiness.Subject{
		Want: o.object.Unstructured, Applied: o.applied, Live: o.after, Waited: waited, Changed: p.changed(o),
		BuiltIn: !isCustom(o.after), HasStatus: o.resource.HasStatus, Rule: p.settings.ReadyRule(o.after.GroupVersionKind().GroupKind()),
	})
	switch o.why = verdict.Why; {
	case verdict.State == readiness.Failed:
		p.Inspect(ctx, o.after, &o.pods, false)
		o.err = errors.New(o.why + o.pods.Hint)
	case verdict.State == readiness.Ready && o.why != "":
		p.Warnf("%s: %s", o.Ref, o.why)
	}
	return verdict.State != readiness.Waiting
}

// changed reports whether applying an object changed it. The server dates our entry anew only then.
func (p *pass) changed(o *Outcome) bool {
	entries := o.applied.GetManagedFields()
	i := slices.IndexFunc(entries, p.isOurs)
	return i < 0 || entries[i].Time == nil || !entries[i].Time.Add(2*time.Second).Before(p.Now().Add(-time.Since(p.began)))
}

func (o *Outcome) refresh(ctx context.Context, watch *kube.Watch) {
	switch live, err := watch.Get(ctx, o.resource, o.Ref.Namespace, o.after.GetName()); {
	case ctx.Err() != nil:
	case err != nil:
		o.err = err
	case live == nil:
		o.err = errors.New("was deleted before it was ready")
	default:
		o.after = live
	}
}

func (p *pass) reportWaiting(ctx context.Context, pending []*Outcome) {
	for i, o := range pending[:min(len(pending), kube.MaxListed)] {
		if i < kube.Inspected(len(pending)) {
			p.Inspect(ctx, o.after, &o.pods, false)
		}
		p.Emit(progress.ObjectNotReady{Object: o.Ref, Why: o.why + o.pods.Hint})
	}
	if len(pending) > kube.MaxListed {
		p.Emit(progress.MoreNotReady{Count: len(pending) - kube.MaxListed})
	}
}

// until follows one object until done accepts it. It passes nil for an object that is gone.
func (p *pass) until(ctx context.Context, o *Outcome, what string, done func(live *unstructured.Unstructured) bool) error {
	name, watch := o.before.GetName(), p.Watch(ctx)
	defer watch.Stop()
	for {
		live, err := watch.Get(ctx, o.resource, o.Ref.Namespace, name)
		if ctx.Err() == nil && (err != nil || done(live)) {
			return err
		}
		if watch.Due() {
			p.Emit(progress.ObjectInTheWay{Object: o.Ref, Until: what})
		}
		if watch.Rest(ctx) != nil {
			return fmt.Errorf("has yet %s", what)
		}
	}
}

// LastLines fetches those of the failing containers behind a step's failure.
func (a *Applier) LastLines(ctx context.Context, outcomes []*Outcome) (found []kube.LastLines) {
	for _, o := range outcomes {
		if o.err == nil || o.why == "" || len(found) == kube.MaxContainers {
			continue
		}
		if a.Inspect(ctx, o.after, &o.pods, true); o.pods.Last.Text != "" {
			found = append(found, o.pods.Last)
		}
	}
	return found
}
