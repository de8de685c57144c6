package oci

import (
	"context"
	"net"
	"net/http"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/step-upgrade/step/internal/progress"
)

// This file has the timeouts and retries of single requests.

const (
	dialTimeout = 10 * time.Second
	// stallTimeout ends a connection on which nothing moves. A registry may take long to store a large blob.
	stallTimeout = 3 * time.Minute
	maxRetries   = 5
	longestPause = time.Minute
)

// retryingTransport sends a request again after a 429 or a passing error, and keeps to Retry-After.
type retryingTransport struct {
	base     http.RoundTripper
	progress progress.Sink
}

func (t retryingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	policy := &retry.GenericPolicy{
		Retryable: func(answer *http.Response, err error) (bool, error) {
			if neverConnected(err) || r.Context().Err() != nil {
				return false, nil
			}
			return retry.DefaultPredicate(answer, err)
		},
		Backoff: func(attempt int, answer *http.Response) time.Duration {
			pause := min(retry.DefaultBackoff(attempt, answer), longestPause)
			why := "the connection was lost"
			if answer != nil {
				why = "it answered " + answer.Status
			}
			t.progress.Emit(progress.RegistryRetry{Host: r.URL.Host, Why: why, In: pause})
			return pause
		},
		MaxWait:  longestPause,
		MaxRetry: maxRetries,
	}
	if r.Body != nil && r.GetBody == nil {
		policy.MaxRetry = 0 // A blob is streamed. Whoever sends it starts again.
	}
	return (&retry.Transport{Base: t.base, Policy: func() retry.Policy { return policy }}).RoundTrip(r)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

// watchedConn fails once it has stalled. A deadline that cannot be set shows in the read or the write.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}
