// Package apply is the only way in which step applies objects, whether a manifest or a chart has them. It also tries them out, for previews and preflight.
package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/internal/kube/remove"
)

// fields is a decoded JSON object, as apimachinery has it.
type fields = map[string]any

// Strategy is what a kind of step decides about applying its objects.
type Strategy interface {
	// NextWave splits off the objects that are applied next, together. With an error, all that are left fail.
	NextWave(ctx context.Context, left []*object.Object, applied []*Outcome) (wave, rest []*object.Object, err error)
	// Prepare may change want, also its name, before anything is read or written.
	Prepare(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error
	// Write brings the object to want, by the methods of the pass.
	Write(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error
	// Verbs are the rights that it needs on an object, beside those to apply it.
	Verbs(o *object.Object) []string
}

// Pass is one go over a step's objects.
type Pass struct {
	*kube.Session
	Options
	Mode
	// Strategy applies the objects in the order given, kind by kind, unless it is replaced.
	Strategy Strategy

	objects          []*object.Object
	autoscalers      autoscalers
	guard            *remove.Guard
	earlier          map[kube.ID][]*object.Object
	began, waveBegan time.Time
	chooserMade      sync.Once
	madeChooser      *kube.Chooser
	last             []pods.LastLines
}

// New begins a pass. It sends nothing.
func New(s *kube.Session, mode Mode, options Options) *Pass {
	options.Compare = options.Compare || mode == Previewing
	p := &Pass{
		Session: s,
		Options: options,
		Mode:    mode,
		guard:   remove.NewGuard(s),
		earlier: map[kube.ID][]*object.Object{},
		began:   time.Now(),
	}
	p.Strategy = inOrder{p}
	for _, o := range options.Earlier {
		p.earlier[o.ID()] = append(p.earlier[o.ID()], o)
	}
	return p
}

type inOrder struct{ pass *Pass }

func (inOrder) NextWave(_ context.Context, left []*object.Object, _ []*Outcome) (wave, rest []*object.Object, err error) {
	n := 1
	for n < len(left) && left[n].Kind() == left[0].Kind() {
		n++
	}
	return left[:n], left[n:], nil
}

func (inOrder) Prepare(context.Context, *Outcome, *unstructured.Unstructured) error { return nil }

func (s inOrder) Write(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	return s.pass.Update(ctx, out, want)
}

func (inOrder) Verbs(*object.Object) []string { return []string{"get"} }

// Apply goes wave by wave. After a failure the rest is only tried out, so that all faults are reported,
// but no workload starts without what it needs. [Pass.Err] sums the outcomes up.
func (p *Pass) Apply(ctx context.Context, objects []*object.Object) []*Outcome {
	objects = p.withoutRemoved(ctx, objects)
	p.objects = objects
	var outcomes []*Outcome
	for len(objects) > 0 && ctx.Err() == nil {
		wave, rest, err := p.Strategy.NextWave(ctx, objects, outcomes)
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			for _, o := range objects {
				outcomes = append(outcomes, &Outcome{Object: o, Ref: o.Ref(), Err: err})
			}
			break
		}
		p.salvageAfter(outcomes)
		for _, out := range p.applyWave(ctx, wave) {
			if p.Mode != salvaging || !p.uncheckable(out) {
				outcomes = append(outcomes, out)
			}
		}
		p.salvageAfter(outcomes)
		objects = rest
	}
	p.salvageAfter(outcomes)
	if p.Mode != Checking {
		p.warnOfInstallers(outcomes)
	}
	return outcomes
}

func (p *Pass) salvageAfter(outcomes []*Outcome) {
	if p.Mode == Applying && slices.ContainsFunc(outcomes, (*Outcome).failed) {
		p.Mode = salvaging
	}
}

func (p *Pass) applyWave(ctx context.Context, wave []*object.Object) []*Outcome {
	p.waveBegan = time.Now()
	outcomes := make([]*Outcome, len(wave))
	kube.Parallel(len(wave), func(i int) { outcomes[i] = p.applyPatiently(p.About(ctx, wave[i].Ref(), p.Dry()), wave[i]) })
	if !p.Dry() {
		// These take effect only once their controllers have seen them.
		prerequisites := []object.Kind{object.Namespace, object.Definition, object.Quota}
		p.Await(ctx, slices.DeleteFunc(slices.Clone(outcomes), func(o *Outcome) bool { return !slices.Contains(prerequisites, o.Object.Kind()) }))
	}
	return outcomes
}

// applyPatiently gives the API server's caches a moment to catch up with what came before the object.
func (p *Pass) applyPatiently(ctx context.Context, o *object.Object) *Outcome {
	var out *Outcome
	kube.WhileLagging(ctx, p.waveBegan, func() bool {
		out = &Outcome{Object: o, Ref: o.Ref()}
		p.fail(out, p.applyOne(ctx, out))
		return out.failed() && !p.Dry() && p.mayLag(o, out.Err)
	})
	if out.failed() || p.Mode == salvaging {
		out.Verb = ""
	}
	if out.failed() && o.Kind() == object.Secret && out.Key.Name != "" {
		// The server's message may repeat values that the manifest no longer has. If they cannot be read, the failure still says most.
		_ = p.ReadBefore(p.About(ctx, out.Ref, true), out)
	}
	p.Mask.Learn(out.Before, out.After)
	return out
}

var errUnknown = errors.New("is not known until its step runs")

// prepare finds an object's key, and returns the form in which it is to be applied.
func (p *Pass) prepare(ctx context.Context, out *Outcome) (*unstructured.Unstructured, error) {
	o := out.Object
	if o.Unknown != nil {
		return nil, fmt.Errorf("%s %w", o.Unknown.Text, errUnknown)
	}
	resource, err := p.Resource(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	out.Key = resource.Key(o.GetNamespace(), o.GetName())
	want := o.DeepCopy()
	if err := p.Strategy.Prepare(ctx, out, want); err != nil {
		return nil, err
	}
	want.SetNamespace(out.Key.Namespace)
	out.Key.Name = want.GetName()
	out.Ref = out.Key.Ref()
	return want, nil
}

// adjust brings want in line with what the release's actions have done to its object.
func (p *Pass) adjust(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	if _, err := p.afterActions(ctx, out, want); err != nil {
		return err
	}
	if err := p.keepSize(ctx, out, want); err != nil {
		return err
	}
	if held, err := p.hold(ctx, out, want); held || err != nil || p.Mode == Comparing {
		return err
	}
	return p.keepCount(ctx, out, want)
}

// applyOne brings one object to what its manifest asks, and fills in its outcome.
func (p *Pass) applyOne(ctx context.Context, out *Outcome) error {
	o := out.Object
	want, err := p.prepare(ctx, out)
	if err != nil {
		return err
	}
	ctx = p.About(ctx, out.Ref, p.Dry()) // Only now is it known whether the object has a namespace.
	if p.Compare {
		if err := p.ReadBefore(ctx, out); err != nil {
			return err
		}
	}
	if stays, err := p.staysForward(ctx, out); stays || err != nil {
		return err
	}
	if p.Mode != Checking {
		if err := p.checkStored(ctx, o); err != nil {
			return err
		}
	}
	if err := p.adjust(ctx, out, want); err != nil {
		return err
	}
	if err := p.Strategy.Write(ctx, out, want); err != nil {
		return err
	}
	out.Applied = out.After
	out.changed = p.hasChanged(out.Applied)
	if !p.Dry() && (o.Policy.Recreate || p.GoesBack) && o.Kind() == object.StatefulSet {
		if err := p.endStrandedPods(ctx, out); err != nil {
			return fmt.Errorf("cannot end the pods that do not fit it: %w", err)
		}
	}
	if p.Mode != Checking && !p.ClientSide && out.Verb != change.Replaced && out.Verb != change.Awaited {
		p.findLeftovers(ctx, out)
	}
	if out.Verb == "" {
		out.Verb = p.usualVerb(out)
	} else if !p.Dry() {
		p.Changed(change.Change{Object: out.Ref, Verb: out.Verb})
	}
	return nil
}

// ReadBefore reads the object into out.Before, unless that has been done.
func (p *Pass) ReadBefore(ctx context.Context, out *Outcome) (err error) {
	if out.Before == nil && !out.read {
		out.Before, err = p.Get(ctx, out.Key)
		out.read = err == nil
	}
	return err
}

func (p *Pass) usualVerb(out *Outcome) change.Verb {
	switch {
	case !p.Compare:
		return change.Applied
	case out.Before == nil:
		return change.Created
	case reflect.DeepEqual(kube.WithoutServerFields(out.Before), kube.WithoutServerFields(out.After)):
		return change.Unchanged
	}
	return change.Configured
}

// hasChanged reports whether applying an object changed it. The server dates our entry anew only then, and to the second.
func (p *Pass) hasChanged(applied *unstructured.Unstructured) bool {
	if !object.IsCustom(applied) {
		return true // Only the readiness of a custom resource depends on it.
	}
	entries := applied.GetManagedFields()
	i := slices.IndexFunc(entries, p.isOurs)
	began := p.Now().Add(-time.Since(p.began))
	return i < 0 || entries[i].Time == nil || !entries[i].Time.Add(2*time.Second).Before(began)
}
