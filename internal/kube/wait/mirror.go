package wait

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/step-upgrade/step/internal/kube"
)

// A watch can go silent without ending, as behind a proxy that buffers. So each has a lease: after that long without a change, the objects are listed again.
const (
	firstLease   = 5 * time.Second
	longestLease = 30 * time.Second
)

// view is the objects of one request: a namespace's, those with a name, or those that a selector matches.
type view struct {
	resource                  kube.Resource
	namespace, name, selector string
}

func (v view) options() metav1.ListOptions {
	options := metav1.ListOptions{LabelSelector: v.selector}
	if v.name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", v.name).String()
	}
	return options
}

type mirrorState int

const (
	toBeListed mirrorState = iota
	watched
	listedEachLook // as the watch was refused, or broke at once
	unlistable
)

// mirror is a copy of a view that follows the server.
type mirror struct {
	view
	wait *Watch

	mu       sync.Mutex
	state    mirrorState
	objects  map[types.NamespacedName]*unstructured.Unstructured
	listedAt int // the look
	lease    time.Duration
}

func keyOf(u *unstructured.Unstructured) types.NamespacedName {
	return types.NamespacedName{Namespace: u.GetNamespace(), Name: u.GetName()}
}

// current brings the copy up to date, and reports whether it could. If not, a plain request will show why.
func (m *mirror) current(ctx context.Context) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state == listedEachLook {
		m.wait.polled.Store(true)
	}
	if m.state == watched || m.state == unlistable || (m.objects != nil && m.listedAt == m.wait.looks) {
		return m.state != unlistable
	}
	list, err := m.wait.client.ListWith(ctx, m.resource, m.namespace, m.options())
	if err != nil {
		m.state = unlistable
		return false
	}
	m.objects = make(map[types.NamespacedName]*unstructured.Unstructured, len(list.Items))
	m.listedAt = m.wait.looks
	for i := range list.Items {
		m.objects[keyOf(&list.Items[i])] = &list.Items[i]
	}
	if m.state == toBeListed {
		go m.follow(list.ResourceVersion, m.lease)
		m.state = watched
		m.lease = min(3*m.lease, longestLease)
	}
	return true
}

func (m *mirror) follow(from string, lease time.Duration) {
	// Not a deadline, which would be taken for a connection that has gone silent.
	ctx, cancel := context.WithCancel(m.wait.ctx)
	defer cancel()
	silence := time.AfterFunc(lease, cancel)
	defer silence.Stop()
	start := time.Now()
	options := m.options()
	options.ResourceVersion = from
	err := m.wait.client.Watch(ctx, m.resource, m.namespace, options, func(event watch.EventType, u *unstructured.Unstructured) {
		silence.Reset(lease)
		m.take(event, u)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = toBeListed
	if err != nil || time.Since(start) < kube.RetryPause {
		m.state = listedEachLook
	}
	m.wait.wake()
}

func (m *mirror) take(event watch.EventType, u *unstructured.Unstructured) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[keyOf(u)] = u
	if event == watch.Deleted {
		delete(m.objects, keyOf(u))
	}
	m.wait.wake()
}

func (m *mirror) get(namespace, name string) *unstructured.Unstructured {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (m *mirror) list() []unstructured.Unstructured {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := make([]unstructured.Unstructured, 0, len(m.objects))
	for _, key := range slices.SortedFunc(maps.Keys(m.objects), func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		items = append(items, *m.objects[key])
	}
	return items
}
