package apiserver_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

// rotatingLogin is a kubeconfig for the real server, through a front that also plays an OIDC issuer.
// Each refresh token is good for one use, and each id token for the given time.
func rotatingLogin(t *testing.T, lasts time.Duration) *api.Config {
	target, err := url.Parse(server.Config.Host)
	harness.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(server.Config)
	harness.Must(t, err)
	var mu sync.Mutex
	issued := 0
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodGet:
			fmt.Fprintf(w, `{"token_endpoint":"http://%s/token"}`, r.Host)
		case r.FormValue("refresh_token") != fmt.Sprint("refresh-", issued):
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		default:
			issued++
			claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(lasts).Unix()))
			fmt.Fprintf(w, `{"access_token":"a","id_token":"e30.%s.c2ln","refresh_token":"refresh-%d"}`, claims, issued)
		}
	}))
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Authorization")
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { issuer.Close(); front.Close() })
	config := server.Kubeconfig("test")
	config.Clusters["test"] = &api.Cluster{Server: front.URL, InsecureSkipTLSVerify: true}
	config.AuthInfos["test"] = &api.AuthInfo{AuthProvider: &api.AuthProviderConfig{
		Name: "oidc", Config: map[string]string{"idp-issuer-url": issuer.URL, "client-id": "step", "refresh-token": "refresh-0"},
	}}
	return config
}

func TestARotatedRefreshTokenIsKept(t *testing.T) {
	t.Parallel()
	const kubectl = `kubectl get --raw /version`
	t.Run("for the user, the scripts and the runner", func(t *testing.T) {
		s := site(t)
		// Every request has to renew it, so the runner and the scripts each need the other's latest.
		s.UseKubeconfig(rotatingLogin(t, 0))
		s.Script("v1.1/apply/10-a.sh", "# step: retries 3\nset -e\n"+kubectl)
		s.Script("v1.1/apply/20-b.sh", "# step: retries 3\nset -e\n"+kubectl)
		s.Shell(0, "step upgrade --to v1.1 && step status --all-contexts && "+kubectl).Says("v1.1.0 is applied").Omits("refresh-")
	})
	t.Run("or a warning says why not", func(t *testing.T) {
		s := site(t)
		s.UseKubeconfig(rotatingLogin(t, time.Hour))
		s.Script("v1.1/apply/10-a.sh", "set -e\n"+kubectl)
		s.Shell(0, `step upgrade --to v1.1 --kubeconfig <(cat "$KUBECONFIG")`).Says("cannot be saved in /dev/fd/").Omits("refresh-")
	})
}
