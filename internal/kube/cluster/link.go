package cluster

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"
)

// link is the transport's care for an API server that restarts, goes silent or rotates credentials.
type link struct {
	dialer *connrotation.Dialer
	date   atomic.Int64              // Unix time of the latest reply, by the server's clock
	heard  atomic.Pointer[time.Time] // when that came
}

func newLink(config *rest.Config) *link {
	l := &link{dialer: connrotation.NewDialer((&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext)}
	config.Dial = l.dialer.DialContext
	if config.BearerTokenFile != "" {
		// By default the file is read again only once a minute, even after a 401.
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(config.BearerTokenFile)))
		config.BearerToken = ""
		config.BearerTokenFile = ""
	}
	return l
}

// RoundTripper adapts a function to [http.RoundTripper].
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip implements [http.RoundTripper].
func (f RoundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (l *link) outermost(next http.RoundTripper, hasPlugin bool) http.RoundTripper {
	inner := next
	if hasPlugin {
		next = RoundTripper(func(request *http.Request) (*http.Response, error) { return abandonable(inner, request) })
	}
	return RoundTripper(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err != nil {
			// HTTP/2 would keep sending requests down a connection that has gone silent.
			if errors.Is(request.Context().Err(), context.DeadlineExceeded) {
				l.dialer.CloseAll()
			}
			return nil, err
		}
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			l.date.Store(date.Unix())
			l.heard.Store(new(time.Now()))
		}
		return response, nil
	})
}

// abandonable returns when the request's context ends, even from inside a credential
// plugin, which client-go runs with no time limit.
func abandonable(next http.RoundTripper, request *http.Request) (*http.Response, error) {
	type result struct {
		response *http.Response
		err      error
	}
	results := make(chan result)
	go func() {
		response, err := next.RoundTrip(request)
		select {
		case results <- result{response, err}:
		case <-request.Context().Done():
			if err == nil {
				_ = response.Body.Close()
			}
		}
	}()
	select {
	case r := <-results:
		return r.response, r.err
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}

// Now is the API server's time as of its latest reply, or the zero time before the first.
func (c *Cluster) Now() time.Time {
	if seconds := c.link.date.Load(); seconds != 0 {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Time{}
}

// NoLaterThan is a time that the API server's clock has not passed yet, to the second. It is zero before the first reply.
func (c *Cluster) NoLaterThan() time.Time {
	heard := c.link.heard.Load()
	if heard == nil {
		return time.Time{}
	}
	return c.Now().Add(time.Since(*heard).Round(time.Second) + time.Second)
}
