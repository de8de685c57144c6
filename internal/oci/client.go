// Package oci moves artifacts between registries and OCI layouts. It checks every byte against its digest.
package oci

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/progress"
)

const (
	dialTimeout = 10 * time.Second
	// stallTimeout ends a connection on which nothing moves. A registry may take long to store a large blob.
	stallTimeout = 3 * time.Minute
	maxRetries   = 5
	longestPause = time.Minute
)

// Client talks to registries. Any goroutine may use it.
type Client struct {
	progress  progress.Sink
	allowHTTP bool
	transport http.RoundTripper
	auth      *auth.Client
	// lacksTLS has a func() bool for each host.
	lacksTLS sync.Map
}

// NewClient sends nothing. With allowHTTP, a registry that has no TLS is used without.
func NewClient(allowHTTP bool, sink progress.Sink) *Client {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: 2 * atOnce,
		DisableCompression:  true,
		ReadBufferSize:      bufferSize,
		WriteBufferSize:     bufferSize,
	}
	c := &Client{progress: sink, allowHTTP: allowHTTP, transport: transport}
	c.auth = &auth.Client{
		Client:     &http.Client{Transport: roundTripper(c.sendPatiently)},
		Header:     http.Header{"User-Agent": {"step"}},
		Cache:      auth.NewCache(),
		Credential: storedLogin,
	}
	return c
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// sendPatiently sends a request again after a 429 or a passing error, and keeps to Retry-After.
func (c *Client) sendPatiently(r *http.Request) (*http.Response, error) {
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
			c.progress.Emit(progress.RegistryRetry{Host: r.URL.Host, Why: why, In: pause})
			return pause
		},
		MaxWait:  longestPause,
		MaxRetry: maxRetries,
	}
	if r.Body != nil && r.GetBody == nil {
		policy.MaxRetry = 0 // A blob is streamed. Whoever sends it starts again.
	}
	return (&retry.Transport{Base: c.transport, Policy: func() retry.Policy { return policy }}).RoundTrip(r)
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

// Repository is one of a registry.
type Repository struct{ *remote.Repository }

// Repository is that of a reference.
func (c *Client) Repository(ctx context.Context, ref image.Ref) Repository {
	host, path, _ := strings.Cut(ref.Repository(), "/")
	place := registry.Reference{Registry: host, Repository: path}
	return Repository{&remote.Repository{
		Client:          c.auth,
		Reference:       place,
		PlainHTTP:       c.allowHTTP && c.isPlain(ctx, place.Host()),
		SkipReferrersGC: true, // Many registries delete nothing.
	}}
}

// isPlain asks once for each host. A certificate that is not trusted is no reason to do without TLS.
func (c *Client) isPlain(ctx context.Context, host string) bool {
	ask, _ := c.lacksTLS.LoadOrStore(host, sync.OnceValue(func() bool {
		r, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+host+"/v2/", nil)
		if err != nil {
			return false
		}
		answer, err := c.transport.RoundTrip(r)
		if err != nil {
			return !errors.As(err, new(*tls.CertificateVerificationError))
		}
		answer.Body.Close()
		return false
	}))
	return ask.(func() bool)()
}

// Resolve finds what a reference stands for now. Its digest goes before its tag.
func (c *Client) Resolve(ctx context.Context, ref image.Ref) (ocispec.Descriptor, error) {
	found, err := c.Repository(ctx, ref).Resolve(ctx, cmp.Or(string(ref.Digest()), ref.Tag()))
	return found, Explain(string(ref), err)
}
