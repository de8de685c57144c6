package server

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const writeTimeout = 2 * time.Minute

// Proxy lets steps reach a cluster through loopback. It passes on one write at a time, so that each has a clear before and after.
type Proxy struct {
	server  *http.Server
	address string
	id      identity
	token   string
	// own adds the cluster's credentials. Others' requests, as with a service account's token, keep theirs.
	own, others *httputil.ReverseProxy

	writing sync.Mutex
	run     atomic.Pointer[Observer] // nil while it is shut
}

// Observer hears of the writes that pass, one at a time. It may shut the proxy.
type Observer struct {
	// Before is called when a write is next, and After once the cluster has taken it, before the client hears of that.
	Before, After func(Write)
}

type afterKey struct{}

// NewProxy starts a proxy, which is shut at first.
func NewProxy(cluster *rest.Config) (*Proxy, error) {
	p := &Proxy{token: rand.Text()}
	cluster = rest.CopyConfig(cluster)
	cluster.NextProtos = []string{"http/1.1"} // Streams into pods need it.
	var errs [3]error
	p.id, errs[0] = newIdentity()
	p.own, errs[1] = forwarder(cluster)
	p.others, errs[2] = forwarder(rest.AnonymousClientConfig(cluster))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, err
	}
	p.address = "https://" + listener.Addr().String()
	p.server = &http.Server{Handler: p, TLSConfig: p.id.tls, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = p.server.ServeTLS(listener, "", "") }()
	return p, nil
}

func forwarder(cluster *rest.Config) (*httputil.ReverseProxy, error) {
	target, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(cluster)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ModifyResponse: func(reply *http.Response) error {
			if after, isWrite := reply.Request.Context().Value(afterKey{}).(func()); isWrite && reply.StatusCode < http.StatusMultipleChoices {
				after()
			}
			return nil
		},
	}, err
}

// Kubeconfig leads to the proxy, through a context of that name.
func (p *Proxy) Kubeconfig(context string) ([]byte, error) {
	return clientcmd.Write(api.Config{
		CurrentContext: context,
		Clusters:       map[string]*api.Cluster{Manager: {Server: p.address, CertificateAuthorityData: p.id.cert}},
		AuthInfos:      map[string]*api.AuthInfo{Manager: {Token: p.token}},
		Contexts:       map[string]*api.Context{context: {Cluster: Manager, AuthInfo: Manager}},
	})
}

// Open lets requests through.
func (p *Proxy) Open(o Observer) { p.run.Store(&o) }

// Shut refuses all further requests, and the writes that are still waiting.
func (p *Proxy) Shut() { p.run.Store(nil) }

// BetweenWrites waits for the write that is under way, and keeps the next waiting while it calls do.
func (p *Proxy) BetweenWrites(do func()) {
	p.writing.Lock()
	defer p.writing.Unlock()
	do()
}

// Close ends the proxy.
func (p *Proxy) Close() { _ = p.server.Close() }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	current := p.run.Load()
	forward := p.others
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+p.token)) == 1 {
		forward = p.own
		r.Header.Del("Authorization")
	}
	write, err := writeOf(r)
	if write != nil {
		p.writing.Lock()
		defer p.writing.Unlock()
		// A write is seen through, even if its client dies. Else it might land in the next trial.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), writeTimeout)
		defer cancel()
		r = r.WithContext(context.WithValue(ctx, afterKey{}, func() { current.After(*write) }))
		if current != nil && p.run.Load() == current {
			current.Before(*write)
		}
	}
	if err != nil || current == nil || p.run.Load() != current {
		http.Error(w, "this run of the test has ended", http.StatusServiceUnavailable)
		return
	}
	forward.ServeHTTP(w, r)
}
