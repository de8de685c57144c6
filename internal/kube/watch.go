package kube

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// shortestRest lets changes that come in a burst be looked at together.
	shortestRest = 5 * time.Millisecond
	// maxWatches is how many one wait keeps open. Beyond them it polls.
	maxWatches = 200
)

// Watch is one wait for objects. Its caller looks at them with Get and List, rests, and looks again.
//
// It never shows an object as older than it was when the wait began. Where the runner may watch, a look
// sends no request, and a change ends the rest at once. Elsewhere it polls.
type Watch struct {
	*Pace
	client  *Client
	ctx     context.Context
	stop    context.CancelFunc
	changed chan struct{}

	looks         int
	looked, timer time.Time
	early         bool // a change has brought this look forward
	// polled is set when this look has had to ask the server, so that the next one must not come early.
	polled atomic.Bool

	mu       sync.Mutex
	mirrors  map[view]*mirror
	expected map[view]int
}

// Watch begins a wait. Stop it when done.
func (c *Client) Watch(ctx context.Context) *Watch {
	w := &Watch{Pace: NewPace(), client: c, changed: make(chan struct{}, 1), looked: time.Now(), mirrors: map[view]*mirror{}, expected: map[view]int{}}
	w.ctx, w.stop = context.WithCancel(ctx)
	return w
}

// Stop closes its connections.
func (w *Watch) Stop() { w.stop() }

// Expect announces an object that Get will be asked for. Many of one kind and namespace then share a connection.
func (w *Watch) Expect(r Resource, namespace string) {
	w.expected[view{resource: r, namespace: r.Scope(namespace)}]++
}

// Get is [Get] within the wait. The caller must not change the object.
func (w *Watch) Get(ctx context.Context, r Resource, namespace, name string) (*unstructured.Unstructured, error) {
	all := view{resource: r, namespace: r.Scope(namespace)}
	one := all
	one.name = name
	if w.expected[all] < manyNames {
		all = one
	}
	for _, v := range []view{all, one} {
		if m := w.mirror(v); m.current(ctx) {
			return m.get(all.namespace, name), nil
		}
	}
	w.polled.Store(true)
	return Get(ctx, w.client.Objects(r, namespace), name)
}

// List is [List] within the wait. The caller must not change the objects.
func (w *Watch) List(ctx context.Context, r Resource, namespace, selector string) ([]unstructured.Unstructured, error) {
	if m := w.mirror(view{resource: r, namespace: r.Scope(namespace), selector: selector}); m.current(ctx) {
		return m.list(), nil
	}
	w.polled.Store(true)
	return List(ctx, w.client.Objects(r, namespace), selector)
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

// Rest pauses until something has changed, or a poll would be due. It returns why ctx has ended, if it has.
func (w *Watch) Rest(ctx context.Context) error {
	defer func() { w.looks, w.looked, w.early = w.looks+1, time.Now(), time.Now().Before(w.timer) }()
	if len(w.mirrors) == 0 && w.looks == 0 {
		return context.Cause(ctx) // The first look was at what the caller already had.
	}
	if w.Timely() {
		w.timer = time.Now().Add(w.nextPause())
	}
	changed := w.changed
	if w.polled.Swap(false) {
		changed = nil
	}
	// A look at many objects takes a while, so the rest after it is longer too.
	earliest := time.Now().Add(min(max(shortestRest, time.Since(w.looked)), firstPoll))
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(w.timer)):
	case <-changed:
		time.Sleep(time.Until(earliest))
	}
	return context.Cause(ctx)
}

// Timely reports a look at which a poll is due, as against one that a change has brought forward.
func (w *Watch) Timely() bool { return !w.early }
