package manifest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	parallelRequests = 48
	// discoveryLag is how long after a CRD is established its kind may still be missing from discovery.
	discoveryLag = 5 * time.Second
	maxListed    = 20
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
	client   *client
	manager  string
	now      func() time.Time
	progress progress.Sink
	// previewed holds the versions that earlier steps of a dry run would have made.
	previewed map[identity]string
}

// NewApplier makes an applier. serverNow gives the API server's time as of its latest reply.
func NewApplier(library *Library, config *rest.Config, httpClient *http.Client, serverNow func() time.Time, sink progress.Sink) (*Applier, error) {
	c, err := newClient(config, httpClient)
	return &Applier{
		Library: library, client: c, manager: "step-" + string(library.settings.Name), now: serverNow, progress: sink, previewed: map[identity]string{},
	}, err
}

// Request is one application of a step.
type Request struct {
	Release *steps.Release
	Step    steps.Step
	Force   bool
	// Run stamps Jobs, so that a resume knows its own. Without it, Jobs are left out.
	Run string
	// Compare reads each object first, to tell what changed.
	Compare bool
}

// Outcome is what became of one object.
type Outcome struct {
	Ref    Ref
	Change Change
	// Due is when the object is next renewed by age, by the API server's clock, or zero.
	Due time.Time

	object        *Object
	resource      resource
	api           dynamic.ResourceInterface
	before, after *unstructured.Unstructured
	err           error
	why, hint     string // what keeps it from being ready
}

// pass is one go over a step's objects.
type pass struct {
	*Applier
	Request
	dry       bool
	preview   bool
	versioned versionedSet
	versions  *versionCache
	start     time.Time
}

func (a *Applier) begin(ctx context.Context, request Request) (*pass, []*Object, error) {
	if err := a.Check(request.Release); err != nil {
		return nil, nil, err
	}
	p := &pass{Applier: a, Request: request, versioned: a.versionedIn(request.Release), versions: newVersionCache(a.client), start: time.Now()}
	for _, list := range p.versioned {
		for _, o := range list {
			r, err := a.client.resource(ctx, o.GroupVersionKind())
			a.unscoped[o] = err == nil && !r.namespaced
		}
	}
	objects := slices.DeleteFunc(slices.Clone(a.parsed[keyOf(request.Step)]), func(o *Object) bool {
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
	if !p.dry && ctx.Err() == nil && !request.Step.Options.NoWait {
		p.await(ctx, outcomes)
	}
	return outcomes, p.failure(ctx, outcomes)
}

// applyAll goes wave by wave. After a failure the rest is only tried out, so that all
// faults are reported, but no workload starts without what it needs.
func (p *pass) applyAll(ctx context.Context, objects []*Object) []*Outcome {
	var outcomes []*Outcome
	for len(objects) > 0 && ctx.Err() == nil {
		var wave []*Object
		if wave, objects = p.nextWave(objects); wave == nil {
			for _, o := range objects {
				outcomes = append(outcomes, &Outcome{Ref: refOf(o.Unstructured), object: o, err: errors.New("waits for versioned objects that refer to each other in a cycle")})
			}
			p.dry = true
			break
		}
		results := make([]*Outcome, len(wave))
		parallel(len(wave), func(i int) {
			results[i] = &Outcome{Ref: refOf(wave[i].Unstructured), object: wave[i]}
			if results[i].err = p.applyOne(ctx, results[i]); results[i].err != nil || (p.dry && !p.preview) {
				results[i].Change = ""
			}
			results[i].learnSecret(ctx)
		})
		if !p.dry && rank(wave[0].Unstructured) == 0 {
			p.await(ctx, results)
			p.start = time.Now()
		}
		for _, r := range results {
			if p.dry && !p.preview && uncheckable(r.err) {
				continue
			}
			outcomes = append(outcomes, r)
		}
		p.dry = p.dry || slices.ContainsFunc(results, func(r *Outcome) bool { return r.err != nil })
	}
	return outcomes
}

// nextWave takes the objects of the lowest rank that wait for no versioned object.
func (p *pass) nextWave(objects []*Object) (wave, rest []*Object) {
	waiting := map[identity]bool{}
	for _, o := range objects {
		if o.policy.versioned {
			waiting[o.identity()] = true
		}
	}
	ranks := make([]int, len(objects))
	const blocked = 1 << 10
	for i, o := range objects {
		ranks[i] = rank(o.Unstructured)
		for _, ref := range p.references(o.Unstructured, p.versioned) {
			if waiting[ref.to.identity()] && ref.to.identity() != o.identity() {
				ranks[i] = blocked
			}
		}
	}
	lowest := slices.Min(ranks)
	for i, o := range objects {
		if ranks[i] == lowest && lowest != blocked {
			wave = append(wave, o)
		} else {
			rest = append(rest, o)
		}
	}
	return wave, rest
}

func parallel(n int, work func(i int)) {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i := range n {
		group.Go(func() error { work(i); return nil })
	}
	_ = group.Wait()
}

// locate finds where an object is served, giving a new CRD a moment to appear.
func (p *pass) locate(ctx context.Context, o *Object) (resource, error) {
	for {
		r, err := p.client.resource(ctx, o.GroupVersionKind())
		if !errors.Is(err, errNotServed) || p.dry || time.Since(p.start) > discoveryLag || checkpoint.Sleep(ctx, retryPause) != nil {
			return r, err
		}
	}
}

// uncheckable reports a dry run that failed only because what the object needs is not there yet.
func uncheckable(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return errors.Is(err, errNotServed) || errors.Is(err, errNoVersion) ||
		(ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces")
}

// failure gathers the objects' errors into one, with Secret values masked.
func (p *pass) failure(ctx context.Context, outcomes []*Outcome) error {
	mask := sync.OnceValue(func() *strings.Replacer { return p.mask(p.Release, outcomes) })
	var lines []string
	for _, o := range outcomes {
		if o.err != nil {
			lines = append(lines, fmt.Sprintf("%s: %s", o.Ref, mask().Replace(o.err.Error())))
		}
	}
	headline := fmt.Errorf("%d objects failed", len(lines))
	switch {
	case ctx.Err() != nil:
		headline = context.Cause(ctx)
	case len(lines) == 0:
		return nil
	case len(lines) == 1:
		return errors.New(lines[0])
	}
	return fmt.Errorf("%w\n%s", headline, strings.Join(lines, "\n"))
}
