package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
	"github.com/step-upgrade/step/internal/upgrade"
)

// world is a store and a cluster in memory, for the real engine to run against in virtual time.
type world struct {
	mu        sync.Mutex
	stored    map[steps.Component][]byte
	revisions map[steps.Component]int
	running   map[steps.Component]steps.ID
	succeeded map[steps.ID]bool
	broken    []string

	onCommit  func(*checkpoint.Record)
	onLaunch  func(*process, driver.Attempt)
	onSuccess func(driver.Attempt)
	late      sync.WaitGroup
}

func newWorld() *world {
	return &world{
		stored:    map[steps.Component][]byte{},
		revisions: map[steps.Component]int{},
		running:   map[steps.Component]steps.ID{},
		succeeded: map[steps.ID]bool{},
		onCommit:  func(*checkpoint.Record) {},
		onLaunch:  func(*process, driver.Attempt) {},
		onSuccess: func(driver.Attempt) {},
	}
}

func (w *world) violatef(format string, args ...any) {
	w.broken = append(w.broken, fmt.Sprintf(format, args...))
}

func (w *world) record(name steps.Component) *checkpoint.Record {
	if w.stored[name] == nil {
		return checkpoint.New(name)
	}
	r, err := checkpoint.Decode(w.stored[name])
	if err != nil {
		panic(err)
	}
	return r
}

func (w *world) revision(name steps.Component) store.Revision {
	if w.revisions[name] == 0 {
		return ""
	}
	return store.Revision(strconv.Itoa(w.revisions[name]))
}

func (w *world) commit(name steps.Component, data []byte, at store.Revision) (store.Revision, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at != w.revision(name) {
		return "", store.ErrConflict
	}
	w.stored[name] = data
	w.revisions[name]++
	w.onCommit(w.record(name))
	return w.revision(name), nil
}

type faultKind string

const (
	none        faultKind = "none"
	refuse      faultKind = "fail"
	slow        faultKind = "slow"         // answers after a delay, or commits late if the caller has given up
	loseReply   faultKind = "lose reply"   // commits, and reports an error
	freeze      faultKind = "freeze"       // the caller stands still for the delay, timeouts and all
	crashBefore faultKind = "crash before" // the runner dies before the write
	crashAfter  faultKind = "crash after"  // or after it
)

type fault struct {
	Kind  faultKind
	Delay time.Duration
}

// process is one runner: its view of the store, and its drivers.
type process struct {
	*world
	name   steps.Component
	user   string
	writes []fault // used up, one for each write
	reads  []fault
	// The store is away between these two times.
	awayFrom, awayUntil time.Time
	stepTime            time.Duration
	passes              int // how many attempts succeed first
	failures            int // and how many then fail

	life   context.Context
	die    context.CancelFunc
	expiry lock.Expiry
}

var errInjected = errors.New("injected")

func (p *process) runner(tree *steps.Tree, ttl, wait time.Duration) *upgrade.Engine {
	p.life, p.die = context.WithCancel(context.Background())
	return upgrade.New(upgrade.Config{
		Settings: tree.Settings,
		Tree:     tree,
		Store:    p,
		Actor:    checkpoint.Actor{User: p.user},
		TTL:      ttl,
		Wait:     wait,
		Drivers:  p,
	})
}

func (p *process) next(faults *[]fault) fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); p.life.Err() != nil || (now.After(p.awayFrom) && now.Before(p.awayUntil)) {
		return fault{Kind: refuse}
	}
	if len(*faults) == 0 {
		return fault{Kind: none}
	}
	f := (*faults)[0]
	*faults = (*faults)[1:]
	return f
}

func (p *process) String() string { return "memory" }

func (p *process) fail(op store.Operation, err error) error {
	if err == nil {
		return nil
	}
	return &store.Error{Op: op, Where: p.String(), Cause: err}
}

// reading runs read, and then delays the answer, which is stale by the time that it arrives.
func (p *process) reading(ctx context.Context, read func()) error {
	f := p.next(&p.reads)
	if f.Kind == refuse {
		return p.fail(store.OpRead, errInjected)
	}
	p.mu.Lock()
	read()
	p.mu.Unlock()
	if f.Kind == slow {
		return p.fail(store.OpRead, clock.Sleep(ctx, f.Delay))
	}
	return nil
}

func (p *process) Load(ctx context.Context) (s store.Snapshot, err error) {
	err = p.reading(ctx, func() { s = store.Snapshot{Record: p.record(p.name), Revision: p.revision(p.name)} })
	return s, err
}

func (p *process) List(ctx context.Context) (all []store.Listed, err error) {
	err = p.reading(ctx, func() {
		for _, name := range slices.Sorted(maps.Keys(p.stored)) {
			all = append(all, store.Listed{Name: name, Snapshot: store.Snapshot{Record: p.record(name)}})
		}
	})
	return all, err
}

func (p *process) Save(ctx context.Context, r *checkpoint.Record, at store.Revision) (store.Revision, error) {
	data, err := checkpoint.Encode(r)
	if err != nil {
		return "", err
	}
	switch f := p.next(&p.writes); f.Kind {
	case crashBefore:
		p.die()
		fallthrough
	case refuse:
		return "", p.fail(store.OpWrite, errInjected)
	case crashAfter:
		defer p.die()
		fallthrough
	case loseReply:
		_, _ = p.commit(p.name, data, at)
		return "", p.fail(store.OpWrite, errInjected)
	case freeze:
		time.Sleep(f.Delay)
	case slow:
		due := time.Now().Add(f.Delay)
		if err := clock.Sleep(ctx, f.Delay); err != nil {
			p.late.Go(func() {
				time.Sleep(time.Until(due))
				_, _ = p.commit(p.name, data, at)
			})
			return "", p.fail(store.OpWrite, err)
		}
	case none:
	}
	revision, err := p.commit(p.name, data, at)
	return revision, p.fail(store.OpWrite, err)
}

func (p *process) Check(driver.Work) error { return nil }
func (p *process) LintSettings() []string  { return nil }
func (p *process) Preflight(context.Context, []driver.Attempt) ([]steps.Finding, error) {
	return nil, nil
}
func (p *process) Lint(*steps.Release) []string                                     { return nil }
func (p *process) Preview(context.Context, driver.Attempt) ([]change.Change, error) { return nil, nil }
func (p *process) Close()                                                           {}

func (p *process) FetchChart(context.Context, driver.Attempt) (steps.Digest, error) { return "", nil }

func (p *process) Images(context.Context, *steps.Release, steps.Facts) (image.List, []string, error) {
	return nil, nil, nil
}

func (p *process) CleanUp(context.Context, driver.Attempt, []steps.Step) ([]change.Change, error) {
	return nil, nil
}

func (p *process) Render(context.Context, *steps.Release, steps.Step, steps.Facts, bool) ([]*unstructured.Unstructured, error) {
	return nil, nil
}

func (p *process) UpdateInventory(context.Context, inventory.Moment, inventory.Input) error {
	return nil
}

func (p *process) Inspect(context.Context, []driver.Attempt, *time.Duration) ([]steps.Difference, error) {
	return nil, nil
}

func (p *process) FindElsewhere(context.Context, []driver.Attempt, map[string]*checkpoint.Record) (*kind.Elsewhere, error) {
	return nil, nil
}

func (p *process) Jobs(driver.Attempt) []checkpoint.JobSource { return nil }

func (p *process) AwaitJobs(context.Context, *checkpoint.Upgrade, []checkpoint.JobSource) error {
	return nil
}

func (p *process) WorkingJobs(context.Context, *checkpoint.Upgrade) ([]string, error) {
	return nil, nil
}

func (p *process) Dropped(context.Context, inventory.Input) ([]*inventory.Drop, error) {
	return nil, nil
}

func (p *process) Bind(lease *lock.Lease, _ driver.Work) error {
	lease.OnExtend(func(e lock.Expiry) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.expiry = e
	})
	return nil
}

// Run is the worst script that the supervisor allows: it ignores every request to stop, and
// ends early only with its runner's death or at the lease's kill time.
func (p *process) Run(_ context.Context, a driver.Attempt) driver.Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	if other := p.running[p.name]; other != "" {
		p.violatef("%s started while %s ran", a.Step.ID, other)
	}
	p.onLaunch(p, a)
	p.running[p.name] = a.Step.ID
	defer delete(p.running, p.name)
	end := time.Now().Add(p.stepTime)
	for time.Now().Before(end) {
		pause := min(time.Until(end), time.Until(p.expiry.Kill))
		p.mu.Unlock()
		err := clock.Sleep(p.life, pause)
		p.mu.Lock()
		if err != nil || pause <= 0 {
			return driver.Result{Interruption: &lock.LostError{Why: "killed"}}
		}
	}
	p.passes--
	if p.passes < 0 && p.failures > 0 {
		p.failures--
		return driver.Result{Exit: 7, Failure: errInjected}
	}
	p.succeeded[a.Step.ID] = true
	p.onSuccess(a)
	return driver.Result{}
}

func (*process) Diagnose(context.Context, *support.Report, *checkpoint.Record, []driver.Attempt, error) error {
	return nil
}

func (*process) InspectListed(context.Context, *steps.Release, []steps.ID) ([]steps.Difference, error) {
	return nil, nil
}
