package kind

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/process"
)

const (
	lastRequests = 5 * time.Second
	// After a signal, most of the little time left is the checkpoint's.
	lastRequestsAfterSignal = time.Second
)

// connect sends nothing. Its client checks the lease before each request, so that a runner that wakes from being frozen sends none.
func (s *Set) connect() (*kube.Session, error) {
	env := s.env
	client, err := kube.NewClient(env.Cluster.Config, cluster.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if lease := s.lease.Load(); lease != nil && lease.Err() != nil {
			return nil, lease.Err()
		}
		return env.Cluster.HTTP.Transport.RoundTrip(r)
	}))
	if err != nil {
		return nil, err
	}
	return &kube.Session{
		Client:     client,
		Notices:    env.Notices,
		Component:  kube.Component{Manager: kube.ManagerPrefix + string(env.Settings.Name), Record: env.Record},
		Settings:   env.Settings,
		Mask:       env.Mask,
		Now:        env.Cluster.Now,
		Afterwards: s.afterwards,
	}, nil
}

// afterwards is a context for the last requests about an attempt that has stopped. It has ended at once if the lock is lost.
func (s *Set) afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := lastRequests
	if errors.As(context.Cause(ctx), new(*process.SignalError)) {
		limit = lastRequestsAfterSignal
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	if lease := s.lease.Load(); lease != nil && !lease.MayWrite() {
		cancel()
	}
	return limited, cancel
}
