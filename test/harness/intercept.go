package harness

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Forwarder passes requests on to the server, as an administrator's.
func (s *Server) Forwarder(t testing.TB) http.Handler {
	SkipIfShort(t, "an API server")
	target, err := url.Parse(s.Config.Host)
	Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	forward.Transport, err = rest.TransportFor(s.Config)
	Must(t, err)
	return forward
}

// Intercept sends a site's requests through answer, and on to the server unless that has answered.
func (s *Server) Intercept(site *Site, answer func(http.ResponseWriter, *http.Request) (answered bool)) {
	forward := s.Forwarder(site.T)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answer(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	site.T.Cleanup(proxy.Close)
	config := s.Kubeconfig("test")
	config.Clusters["test"] = &api.Cluster{Server: proxy.URL}
	site.UseKubeconfig(config)
}
