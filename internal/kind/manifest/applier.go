package manifest

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	// cacheLag is how long after a CRD is established its kind, or a new field of it, may still be unknown to the server.
	cacheLag = 5 * time.Second
)

// Change is what applying did, or would do, to one object. Preview and run use the same words.
type Change string

// The changes.
const (
	Applied    Change = "applied" // an upgrade does not read first, so it cannot tell the next three apart
	Created    Change = "created"
	Configured Change = "configured"
	Unchanged  Change = "unchanged"
	Replaced   Change = "replaced"
	Versioned  Change = "new version"
	Awaited    Change = "awaited"
)

// Applier applies one component's manifests to one cluster.
type Applier struct {
	*Library
	*kube.Session
	claims *kube.Claims // as they were when the step or the pruning first asked
	// previewed and tried hold the versions that earlier steps would have made, in a diff and in preflight.
	previewed, tried map[identity]string
}

// NewApplier makes an applier.
func NewApplier(library *Library, session *kube.Session) *Applier {
	return &Applier{Library: library, Session: session, previewed: map[identity]string{}, tried: map[identity]string{}}
}

// Request is one application of a step.
type Request struct {
	Release *steps.Release
	Step    steps.Step
	Facts   steps.Facts
	Force   bool
	// Adopt takes objects over from their installers.
	Adopt bool
	// Run stamps Jobs, so that a resume knows its own. Without it, Jobs are left out.
	Run string
	// Compare reads each object first, to tell what changed.
	Compare bool
	// Earlier are the actions that are yet to run before the step. A forecast leaves it to them what they may settle.
	Earlier []steps.Action
	// Chart is set for a Helm step. Its objects are not awaited.
	Chart *Chart
}

// Outcome is what became of one object.
type Outcome struct {
	Ref    kube.Ref
	Change Change
	// Due is when the object is next renewed by age, by the API server's clock, or zero.
	Due time.Time

	object        *Object
	resource      kube.Resource
	api           dynamic.ResourceInterface
	before, after *unstructured.Unstructured
	applied       *unstructured.Unstructured // the server's answer, which after then moves on from
	adopted       []string                   // the managers whose fields it took
	pods          kube.Inspection
	leftovers     leftovers
	err           error
	why           string // what keeps it from being ready
}

// Applied is the object of the manifest, with the UID that the server has for it, if it was applied.
func (o *Outcome) Applied() (*Object, types.UID) {
	if o.applied == nil || o.Change == "" {
		return o.object, ""
	}
	return o.object, o.applied.GetUID()
}

// mode is what a pass is for.
type mode int

const (
	applying   mode = iota
	salvaging       // after a failure: the rest is only tried out, to report its faults too
	checking        // for preflight, without the requests that only serve a warning or a diff
	previewing      // for a diff
)

// dry reports a pass that changes nothing. One that forecasts was never meant to.
func (m mode) dry() bool       { return m != applying }
func (m mode) forecasts() bool { return m == checking || m == previewing }

// pass is one go over a step's objects.
type pass struct {
	*Applier
	Request
	mode
	// Manager is the session's, or Helm's for a chart.
	Manager      string
	earlier      map[identity][]*unstructured.Unstructured // as in Chart
	backends     backends
	versioned    versionedSet
	versions     *versionCache
	began, start time.Time // of the pass, and of its wave
}

func (a *Applier) newPass(request Request) *pass {
	a.claims = a.Claims()
	p := &pass{Applier: a, Request: request, Manager: a.Manager, versions: newVersionCache(a.Client), began: time.Now()}
	if request.Chart != nil {
		p.Manager, p.earlier = helm, map[identity][]*unstructured.Unstructured{}
		for _, o := range request.Chart.Earlier {
			p.earlier[o.identity()] = append(p.earlier[o.identity()], o.Unstructured)
		}
	}
	return p
}

func (a *Applier) begin(ctx context.Context, request Request) (*pass, []*Object, error) {
	p := a.newPass(request)
	if request.Chart != nil {
		return p, slices.Clone(request.Chart.Objects), nil
	}
	// What an output does to another step is that step's to report.
	_ = a.Check(request.Release, request.Facts)
	own, err := a.Objects(request.Release, request.Step, request.Facts)
	if err != nil {
		return nil, nil, err
	}
	p.versioned = a.versionedIn(request.Release)
	for _, list := range p.versioned {
		for _, o := range list {
			r, err := a.Resource(a.About(ctx, kube.RefOf(o.Unstructured), true), o.GroupVersionKind())
			a.unscoped[o] = err == nil && !r.Namespaced
		}
	}
	objects := slices.DeleteFunc(slices.Clone(own), func(o *Object) bool {
		return request.Run == "" && kindOf(o.Unstructured) == kindJob
	})
	return p, objects, nil
}

// Apply applies a step's objects and, unless it has no-wait, waits until they are ready.
// Its error names every object that failed.
func (a *Applier) Apply(ctx context.Context, request Request) ([]*Outcome, error) {
	p, objects, err := a.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	outcomes := p.applyAll(ctx, objects)
	if !p.dry() && ctx.Err() == nil && !request.Step.Options.NoWait && request.Chart == nil {
		p.await(ctx, outcomes)
	}
	p.warnOfInstallers(outcomes)
	return outcomes, p.failure(ctx, outcomes)
}

// applyAll goes wave by wave. After a failure the rest is only tried out, so that all
// faults are reported, but no workload starts without what it needs.
func (p *pass) applyAll(ctx context.Context, objects []*Object) (outcomes []*Outcome) {
	p.backends = backendsIn(objects)
	for len(objects) > 0 && ctx.Err() == nil {
		next, wave, rest := p.nextWave(objects)
		if objects = rest; next == blocked {
			for _, o := range objects {
				outcomes = append(outcomes, &Outcome{Ref: kube.RefOf(o.Unstructured), object: o, err: errors.New("waits for versioned objects that refer to each other in a cycle")})
			}
			p.salvageAfter(outcomes)
			break
		}
		if next == intercepted && !p.dry() {
			if p.awaitBackends(ctx, wave, outcomes); ctx.Err() != nil {
				break
			}
			p.salvageAfter(outcomes)
		}
		results := p.applyWave(ctx, wave)
		outcomes = append(outcomes, slices.DeleteFunc(results, func(r *Outcome) bool { return p.mode == salvaging && p.uncheckable(r) })...)
		p.salvageAfter(outcomes)
	}
	return outcomes
}

func (p *pass) salvageAfter(outcomes []*Outcome) {
	if p.mode == applying && slices.ContainsFunc(outcomes, func(o *Outcome) bool { return o.err != nil }) {
		p.mode = salvaging
	}
}

func (p *pass) applyWave(ctx context.Context, wave []*Object) []*Outcome {
	p.start = time.Now()
	results := make([]*Outcome, len(wave))
	kube.Parallel(len(wave), func(i int) {
		out := &Outcome{Ref: kube.RefOf(wave[i].Unstructured), object: wave[i]}
		if out.err = p.applyWhenSettled(p.About(ctx, out.Ref, p.dry()), out); out.err != nil || p.mode == salvaging {
			out.Change = ""
		}
		out.learnSecret(p.About(ctx, out.Ref, true))
		p.Mask.Learn(out.before, out.after)
		results[i] = out
	})
	if !p.dry() {
		// These take effect only once their controllers have seen them.
		p.await(ctx, slices.DeleteFunc(slices.Clone(results), func(o *Outcome) bool {
			return groupOf(o.object.Unstructured) != containers && kindOf(o.object.Unstructured) != kindQuota
		}))
	}
	return results
}
