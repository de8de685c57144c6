package harness

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

// Registry is the real one of the Distribution project, which has no referrers API. A front notes its requests, and can inject faults.
type Registry struct {
	// Host is its address. Direct is one that bypasses the front.
	Host, Direct string
	// Env has the variables with which programs trust it and log in, if it is secure.
	Env []string

	t        testing.TB
	data     string
	server   *Process
	front    *httptest.Server
	mu       sync.Mutex
	requests []string
	fault    func(http.ResponseWriter, *http.Request) (answered bool)
}

// RegistryOptions choose a kind of registry. The zero value is an open one on loopback, without TLS.
type RegistryOptions struct {
	// Secure gives it TLS and a password.
	Secure  bool
	Address string
}

// RegistryPassword is that of a secure registry, for the user "site".
const RegistryPassword = "pw-0f-the-registry"

// StartRegistry starts one for a test.
func StartRegistry(t testing.TB, o RegistryOptions) *Registry {
	t.Helper()
	home := NewSite(t)
	r := &Registry{t: t, data: home.Path("data")}
	config := fmt.Sprintf("version: 0.1\nlog: {level: info, accesslog: {disabled: true}}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: '127.0.0.1:0', relativeurls: true}\n", home.Path("data"))
	if o.Secure {
		hash, err := bcrypt.GenerateFromPassword([]byte(RegistryPassword), bcrypt.MinCost)
		Must(t, err)
		home.Write("htpasswd", "site:"+string(hash))
		config += fmt.Sprintf("auth: {htpasswd: {realm: site, path: %q}}\n", home.Path("htpasswd"))
	}
	home.Write("config.yml", config)
	r.server = home.Launch(home.Command(filepath.Join(OCIFolder(t), "docker-registry"), "serve", "config.yml"))
	r.server.AwaitLog("listening on ")
	r.Direct = regexp.MustCompile(`listening on ([0-9.:]+)`).FindStringSubmatch(r.server.read("stderr"))[1]
	r.startFront(o)
	if o.Secure {
		home.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.front.Certificate().Raw})))
		home.Write("docker/config.json", r.Login(RegistryPassword))
		r.Env = []string{"SSL_CERT_FILE=" + home.Path("ca.pem"), "DOCKER_CONFIG=" + home.Path("docker")}
	}
	return r
}

// Login is a file in which docker or helm has one.
func (r *Registry) Login(password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.Host, base64.StdEncoding.EncodeToString([]byte("site:"+password)))
}

func (r *Registry) startFront(o RegistryOptions) {
	quiet := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.Direct})
	proxy.ErrorLog = quiet
	r.front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.requests = append(r.requests, request.Method+" "+request.URL.Path+" "+request.URL.Query().Get("digest"))
		fault := r.fault
		r.mu.Unlock()
		if fault == nil || !fault(w, request) {
			proxy.ServeHTTP(w, request)
		}
	}))
	r.front.Config.ErrorLog = quiet
	if o.Address != "" {
		Must(r.t, r.front.Listener.Close())
		var err error
		r.front.Listener, err = net.Listen("tcp", o.Address+":0")
		Must(r.t, err)
	}
	if o.Secure {
		r.front.StartTLS()
	} else {
		r.front.Start()
	}
	r.Host = r.front.Listener.Addr().String()
	r.t.Cleanup(r.Stop)
}

// Stop ends it, and removes its files.
func (r *Registry) Stop() {
	r.front.CloseClientConnections()
	r.front.Close()
	if !r.server.Ended() {
		r.server.Signal(syscall.SIGKILL)
		<-r.server.Done()
	}
	Must(r.t, os.RemoveAll(r.data))
}

// Inject has a function see each request first. Nil ends that.
func (r *Registry) Inject(fault func(http.ResponseWriter, *http.Request) (answered bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

// Uploads lists the digests of the blobs that have been sent since it was last called.
func (r *Registry) Uploads() (digests []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range r.requests {
		if words := strings.Fields(request); words[0] == http.MethodPut && len(words) > 2 {
			digests = append(digests, words[2])
		}
	}
	r.requests = nil
	return digests
}

// Stored counts its blobs and manifests.
func (r *Registry) Stored() int {
	found, _ := filepath.Glob(filepath.Join(r.data, "docker/registry/v2/blobs/*/*/*/data")) // The pattern is valid.
	return len(found)
}
