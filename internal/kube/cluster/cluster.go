// Package cluster connects to the Kubernetes cluster that a kubeconfig names, and describes
// that same connection for scripts.
package cluster

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/internal/progress"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// Kubeconfig is a loaded kubeconfig. It is read once, since it may come from a pipe.
type Kubeconfig struct {
	config   *api.Config
	progress progress.Sink

	mu     sync.Mutex
	logins map[string]*login // by user, as several contexts may share one
}

// Load reads the named file or, given "", what kubectl would read. Only when there is no such
// file at all, and KUBECONFIG is unset, does a pod fall back on its service account: a mistyped
// path must not quietly aim an upgrade at the CI cluster.
func Load(path string, sink progress.Sink) (*Kubeconfig, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil
	rules.WarnIfAllMissing = false
	source := strings.Join(rules.GetLoadingPrecedence(), string(filepath.ListSeparator))
	config, err := rules.Load()
	if err != nil {
		if _, statErr := os.Stat(path); path != "" && statErr != nil {
			return nil, fmt.Errorf("cannot read the kubeconfig: %w", statErr)
		}
		// The parser's message can quote the file, credentials and all.
		return nil, fmt.Errorf("cannot read the kubeconfig %s; check it with: kubectl config view", source)
	}
	if len(config.Contexts) > 0 {
		return &Kubeconfig{config: config, progress: sink, logins: map[string]*login{}}, nil
	}
	if path == "" && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		if inPod := podConfig(); inPod != nil {
			return &Kubeconfig{config: inPod}, nil
		}
	}
	return nil, fmt.Errorf("no cluster is configured in %s; give --kubeconfig, or try a tree without a cluster with --state-file", source)
}

// OfPod connects to the cluster in which this pod runs, as its service account, whatever a kubeconfig says.
func OfPod() (*Cluster, error) {
	config := podConfig()
	if config == nil {
		return nil, errors.New("the pod has no service account token; leave automountServiceAccountToken on")
	}
	return (&Kubeconfig{config: config}).Connect("")
}

func podConfig() *api.Config {
	pod, err := rest.InClusterConfig()
	if err != nil {
		return nil
	}
	const name = "in-cluster"
	namespace, _ := os.ReadFile(filepath.Join(serviceAccountDir, "namespace"))
	return &api.Config{
		CurrentContext: name,
		Clusters:       map[string]*api.Cluster{name: {Server: pod.Host, CertificateAuthority: pod.CAFile}},
		// The file and not its token, which expires.
		AuthInfos: map[string]*api.AuthInfo{name: {TokenFile: pod.BearerTokenFile}},
		Contexts:  map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: strings.TrimSpace(string(namespace))}},
	}
}

// CurrentContext is the name of the context that is used unless another is named.
func (k *Kubeconfig) CurrentContext() string { return k.config.CurrentContext }

// Contexts lists the contexts' names in order.
func (k *Kubeconfig) Contexts() []string { return slices.Sorted(maps.Keys(k.config.Contexts)) }

// Cluster is a connection to one API server.
type Cluster struct {
	Config *rest.Config
	HTTP   *http.Client
	// Namespace is the context's. Neither the record nor manifests use it.
	Namespace string

	kubeconfig *api.Config
	written    []byte // kubeconfig as a file, unless it has a login, which changes
	login      *login // nil unless the user has an auth-provider
	link       *link
}

// Connect prepares a connection to a context, or to the current one given "". It sends nothing.
func (k *Kubeconfig) Connect(context string) (*Cluster, error) {
	one := new(*k.config) // Minifying gives it maps of its own.
	if context != "" {
		one.CurrentContext = context
	}
	known := func() string { return strings.Join(k.Contexts(), ", ") }
	if one.CurrentContext == "" {
		return nil, fmt.Errorf("the kubeconfig has no current context; give --context, one of: %s", known())
	}
	if one.Contexts[one.CurrentContext] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q; it has: %s", one.CurrentContext, known())
	}
	if err := api.MinifyConfig(one); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	one = one.DeepCopy()
	config, err := clientcmd.NewNonInteractiveClientConfig(*one, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config.UserAgent = "step"
	config.WarningHandler = rest.NoWarnings{}
	// Callers bound their own concurrency, and the server's 429s are honoured.
	config.QPS = -1

	c := &Cluster{Config: config, Namespace: one.Contexts[one.CurrentContext].Namespace, kubeconfig: one, link: newLink(config)}
	if config.AuthProvider != nil {
		if c.login, err = k.loginOf(one.Contexts[one.CurrentContext].AuthInfo); err != nil {
			return nil, fmt.Errorf("kubeconfig: %w", err)
		}
		config.AuthProvider = nil
		config.Wrap(c.login.wrap)
	}
	if c.HTTP, err = rest.HTTPClientFor(config); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	c.HTTP = &http.Client{Transport: c.link.outermost(c.HTTP.Transport, config.ExecProvider != nil || c.login != nil)}
	return c, nil
}

// Kubeconfig is the text of a kubeconfig that has this connection and no other. A copy keeps scripts on
// this cluster even if someone switches context meanwhile. For a nil Cluster it is one with which clients
// fail; an empty one would send them to localhost:8080.
func (c *Cluster) Kubeconfig() (text []byte, err error) {
	switch {
	case c == nil:
		return []byte("apiVersion: v1\nkind: Config\ncurrent-context: no-cluster-with-state-file\n"), nil
	case c.login != nil:
		config := c.kubeconfig.DeepCopy()
		config.AuthInfos[c.login.user].AuthProvider.Config = c.login.currentTokens()
		return clientcmd.Write(*config)
	case c.written == nil:
		c.written, err = clientcmd.Write(*c.kubeconfig)
	}
	return c.written, err
}

// ShareLogin keeps the tokens in a copy of [Cluster.Kubeconfig] in step with this connection's, both ways, until stop is called.
func (c *Cluster) ShareLogin(path string) (stop func()) {
	if c.login == nil {
		return func() {}
	}
	return c.login.share(path)
}
