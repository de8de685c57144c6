// Package oci moves artifacts between registries and OCI layouts. It checks every byte against its digest.
package oci

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/progress"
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
		Client:     &http.Client{Transport: retryingTransport{base: transport, progress: sink}},
		Header:     http.Header{"User-Agent": {"step"}},
		Cache:      auth.NewCache(),
		Credential: storedLogin,
	}
	return c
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
