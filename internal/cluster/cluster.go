// Package cluster connects to the Kubernetes cluster that a kubeconfig names, and describes
// that same connection for scripts.
package cluster

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Kubeconfigs may still use this provider.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// Kubeconfig is a loaded kubeconfig. It is read once, since it may come from a pipe.
type Kubeconfig struct{ config *api.Config }

// Load reads the named file or, given "", what kubectl would read. Only when there is no such
// file at all, and KUBECONFIG is unset, does a pod fall back on its service account: a mistyped
// path must not quietly aim an upgrade at the CI cluster.
func Load(path string) (*Kubeconfig, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = path, nil, false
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
		return &Kubeconfig{config: config}, nil
	}
	if path == "" && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		if inPod := podConfig(); inPod != nil {
			return &Kubeconfig{config: inPod}, nil
		}
	}
	return nil, fmt.Errorf("no cluster is configured in %s; give --kubeconfig, or try a tree without a cluster with --state-file", source)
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

// Contexts lists the contexts' names in order.
func (k *Kubeconfig) Contexts() []string { return slices.Sorted(maps.Keys(k.config.Contexts)) }

// Cluster is a connection to one API server.
type Cluster struct {
	Config *rest.Config
	HTTP   *http.Client
	// Namespace is the context's. Neither the record nor manifests use it.
	Namespace string

	kubeconfig *api.Config
	link       *link
}

// Connect prepares a connection to a context, or to the current one given "". It sends nothing.
func (k *Kubeconfig) Connect(context string) (*Cluster, error) {
	one := k.config.DeepCopy()
	if context != "" {
		one.CurrentContext = context
	}
	known := strings.Join(k.Contexts(), ", ")
	if one.CurrentContext == "" {
		return nil, fmt.Errorf("the kubeconfig has no current context; give --context, one of: %s", known)
	}
	if one.Contexts[one.CurrentContext] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q; it has: %s", one.CurrentContext, known)
	}
	if err := api.MinifyConfig(one); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*one, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config.UserAgent = "step"
	config.AuthConfigPersister = inMemory{}
	config.WarningHandler = rest.NoWarnings{}
	// Callers bound their own concurrency, and the server's 429s are honoured.
	config.QPS = -1

	c := &Cluster{Config: config, Namespace: one.Contexts[one.CurrentContext].Namespace, kubeconfig: one, link: newLink(config)}
	if c.HTTP, err = rest.HTTPClientFor(config); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	c.HTTP = &http.Client{Transport: c.link.outermost(c.HTTP.Transport, config)}
	return c, nil
}

// inMemory keeps a refreshed OIDC token out of the user's kubeconfig, which may be a pipe.
type inMemory struct{}

func (inMemory) Persist(map[string]string) error { return nil }

// WriteKubeconfig writes, for its owner alone, a kubeconfig that has this connection and no
// other. A copy keeps scripts on this cluster even if someone switches context meanwhile.
func (c *Cluster) WriteKubeconfig(path string) error {
	return clientcmd.WriteToFile(*c.kubeconfig, path)
}

// WriteNoCluster writes a kubeconfig with which clients fail. An empty one would send them to localhost:8080.
func WriteNoCluster(path string) error {
	return clientcmd.WriteToFile(api.Config{CurrentContext: "no-cluster-with-state-file"}, path)
}
