// Package kube is the API server as steps need it: requests that outlast passing faults, kinds, rights, and messages without secrets.
package kube

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Session is one component's dealings with one cluster.
type Session struct {
	*Client
	*Notices
	// Manager is the field manager of the component's manifests.
	Manager string
	// KeepLog is the setting of that name.
	KeepLog int
	// Now is the API server's time as of its latest reply.
	Now func() time.Time
}

// ManagerPrefix begins the field manager of every component.
const ManagerPrefix = "step-"

// ActionManager is the field manager of the component's actions. It is not that of its manifests, which would remove what they lack.
func (s *Session) ActionManager() string { return s.Manager + ":action" }

// Applies reports whether the component's manifests have been applied to an object.
func (s *Session) Applies(live metav1.Object) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == s.Manager })
}

const parallelRequests = 48

// Parallel calls work for each index, with as many requests in flight as suit one API server.
func Parallel(n int, work func(i int)) {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i := range n {
		group.Go(func() error { work(i); return nil })
	}
	_ = group.Wait()
}

// Abandonable runs work that takes no context, and writes nothing to the cluster.
func Abandonable[T any](ctx context.Context, work func() (T, error)) (result T, err error) {
	type answer struct {
		result T
		err    error
	}
	answered := make(chan answer, 1)
	go func() { result, err := work(); answered <- answer{result, err} }()
	select {
	case a := <-answered:
		return a.result, a.err
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
}
