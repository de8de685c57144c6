package wait

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
)

const (
	firstPoll   = 50 * time.Millisecond
	longestPoll = 2 * time.Second
	// shortestRest lets changes that come in a burst be looked at together.
	shortestRest = 5 * time.Millisecond
	// maxWatches is how many one wait keeps open. Beyond them it polls.
	maxWatches = 200
)

// Watch reads objects for one wait.
//
// It never shows an object as older than it was when the wait began. Where the runner may watch, a look
// sends no request, and a change ends the rest between two looks at once. Elsewhere it polls.
type Watch struct {
	client  *kube.Client
	ctx     context.Context
	stop    context.CancelFunc
	changed chan struct{}

	start, looked, nextPoll time.Time
	pause                   time.Duration
	looks                   int
	early                   bool // a change has brought this look forward
	// polled is set when this look has had to ask the server, so that the next one must not come early.
	polled atomic.Bool

	mu       sync.Mutex
	mirrors  map[view]*mirror
	expected map[view]int
}

// NewWatch makes a watch. Stop it when done.
func NewWatch(ctx context.Context, client *kube.Client) *Watch {
	w := &Watch{
		client:   client,
		changed:  make(chan struct{}, 1),
		start:    time.Now(),
		looked:   time.Now(),
		pause:    firstPoll,
		mirrors:  map[view]*mirror{},
		expected: map[view]int{},
	}
	w.ctx, w.stop = context.WithCancel(ctx)
	return w
}

// Stop closes its connections.
func (w *Watch) Stop() { w.stop() }

// Waited is how long the wait has lasted.
func (w *Watch) Waited() time.Duration { return time.Since(w.start) }

// First reports the first look.
func (w *Watch) First() bool { return w.looks == 0 }

// Timely reports a look at which a poll is due, as against one that a change has brought forward.
func (w *Watch) Timely() bool { return !w.early }

// Expect announces, once, an object that Get will be asked for. Many of one kind and namespace then share a connection.
func (w *Watch) Expect(key kube.Key) {
	w.expected[view{resource: key.Resource, namespace: key.Namespace}]++
}

// Get is [kube.Client.Get] within the wait. The caller must not change the object.
func (w *Watch) Get(ctx context.Context, key kube.Key) (*unstructured.Unstructured, error) {
	all := view{resource: key.Resource, namespace: key.Namespace}
	one := view{resource: key.Resource, namespace: key.Namespace, name: key.Name}
	views := []view{one}
	if w.expected[all] >= kube.ManyObjects {
		views = []view{all, one}
	}
	for _, v := range views {
		if m := w.mirror(v); m.current(ctx) {
			return m.get(key.Namespace, key.Name), nil
		}
	}
	w.polled.Store(true)
	return w.client.Get(ctx, key)
}

// List is [kube.Client.List] within the wait. The caller must not change the objects.
func (w *Watch) List(ctx context.Context, r kube.Resource, namespace, selector string) ([]unstructured.Unstructured, error) {
	if m := w.mirror(view{resource: r, namespace: r.Scope(namespace), selector: selector}); m.current(ctx) {
		return m.list(), nil
	}
	w.polled.Store(true)
	return w.client.List(ctx, r, namespace, selector)
}

func (w *Watch) mirror(v view) *mirror {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mirrors[v] == nil {
		w.mirrors[v] = &mirror{view: v, wait: w, lease: firstLease}
		if len(w.mirrors) > maxWatches {
			w.mirrors[v].state = listedEachLook
		}
	}
	return w.mirrors[v]
}

func (w *Watch) wake() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// rest pauses until something has changed, or a poll is due. It returns why ctx has ended, if it has.
func (w *Watch) rest(ctx context.Context) error {
	// A first look that has read nothing was at what the caller already had.
	if w.looks > 0 || len(w.mirrors) > 0 {
		w.sleep(ctx)
	}
	w.looks++
	w.looked = time.Now()
	w.early = w.looked.Before(w.nextPoll)
	return context.Cause(ctx)
}

func (w *Watch) sleep(ctx context.Context) {
	if w.Timely() {
		w.nextPoll = time.Now().Add(w.pause)
		w.pause = min(w.pause*3/2, longestPoll)
	}
	changed := w.changed
	if w.polled.Swap(false) {
		changed = nil
	}
	// A look at many objects takes a while, so the rest after it is longer too.
	earliest := time.Now().Add(min(max(shortestRest, time.Since(w.looked)), firstPoll))
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(w.nextPoll)):
	case <-changed:
		time.Sleep(time.Until(earliest))
	}
}
