package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const assetsVariable = "KUBEBUILDER_ASSETS"

// Server is a real kube-apiserver with its etcd.
type Server struct {
	// Flags are added to kube-apiserver's.
	Flags map[string]string
	// Address is where it listens, if not on loopback.
	Address string

	Config *rest.Config // an administrator's
	Client *kubernetes.Clientset

	env *envtest.Environment
	dir string
}

// Start starts the server.
func (s *Server) Start() error {
	assets, err := Assets()
	if err != nil {
		return err
	}
	if err := os.Setenv(assetsVariable, assets); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "step-apiserver-"); err != nil {
		return err
	}
	log.SetLogger(logr.Discard())
	s.env = &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: Patience, ControlPlaneStopTimeout: Patience}
	apiServer := s.env.ControlPlane.GetAPIServer()
	apiServer.CertDir = s.dir // Kept across a restart.
	apiServer.Address = s.Address
	if s.Address != "" {
		apiServer.Port = freePort(s.Address)
	}
	for name, value := range s.Flags {
		apiServer.Configure().Set(name, value)
	}
	if s.Config, err = s.env.Start(); err != nil {
		return err
	}
	s.Client, err = kubernetes.NewForConfig(s.Config)
	return err
}

func freePort(address string) string {
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	if err != nil {
		return "" // Starting the server then reports the address.
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// StartFor starts the server for one test.
func (s *Server) StartFor(t testing.TB) *Server {
	t.Helper()
	SkipIfShort(t, "an API server")
	Must(t, s.Start())
	t.Cleanup(s.Stop)
	return s
}

// Stop ends the server.
func (s *Server) Stop() {
	if err := errors.Join(s.env.Stop(), os.RemoveAll(s.dir)); err != nil {
		fmt.Fprintln(os.Stderr, "stopping the API server:", err)
	}
}

// Restart stops kube-apiserver, calls meanwhile, and starts it again on the same port and data.
func (s *Server) Restart(t testing.TB, meanwhile func()) {
	t.Helper()
	Must(t, s.env.ControlPlane.APIServer.Stop())
	meanwhile()
	Must(t, s.env.ControlPlane.APIServer.Start())
}

// Namespace makes a namespace of the test's own.
func (s *Server) Namespace(t testing.TB) string {
	t.Helper()
	SkipIfShort(t, "an API server")
	ns, err := s.Client.CoreV1().Namespaces().Create(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	Must(t, err)
	return ns.Name
}

// Kubeconfig is an administrator's kubeconfig, with one context of the given name.
func (s *Server) Kubeconfig(context string) *api.Config {
	return &api.Config{
		CurrentContext: context,
		Clusters:       map[string]*api.Cluster{context: {Server: s.Config.Host, CertificateAuthorityData: s.Config.CAData}},
		AuthInfos:      map[string]*api.AuthInfo{context: {ClientCertificateData: s.Config.CertData, ClientKeyData: s.Config.KeyData}},
		Contexts:       map[string]*api.Context{context: {Cluster: context, AuthInfo: context}},
	}
}

// Grant gives a subject the verbs on a namespace's ConfigMaps.
func (s *Server) Grant(t testing.TB, namespace string, subject rbacv1.Subject, verbs ...string) {
	t.Helper()
	meta := metav1.ObjectMeta{Name: subject.Name + "-" + strings.Join(verbs, "-")}
	role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}}}
	_, err := s.Client.RbacV1().Roles(namespace).Create(t.Context(), role, metav1.CreateOptions{})
	Must(t, err)
	binding := &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{subject}}
	_, err = s.Client.RbacV1().RoleBindings(namespace).Create(t.Context(), binding, metav1.CreateOptions{})
	Must(t, err)
	for _, verb := range verbs {
		s.awaitRight(t, subject, &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: "configmaps"})
	}
}

// awaitRight waits for the server's authorizer, which learns of a new binding only after it is stored.
func (s *Server) awaitRight(t testing.TB, subject rbacv1.Subject, right *authorizationv1.ResourceAttributes) {
	t.Helper()
	question := authorizationv1.SubjectAccessReviewSpec{User: subject.Name, ResourceAttributes: right}
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		question.User = "system:serviceaccount:" + cmp.Or(subject.Namespace, right.Namespace) + ":" + subject.Name
	case rbacv1.GroupKind:
		question.Groups = []string{subject.Name}
	}
	Eventually(t, subject.Name+" to be allowed to "+right.Verb, func() bool {
		review, err := s.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
		Must(t, err)
		return review.Status.Allowed
	})
}

// Site is a workspace whose record lies in a new namespace of this server.
func (s *Server) Site(t testing.TB) *Site {
	t.Helper()
	site := NewSite(t)
	site.Namespace = s.Namespace(t)
	site.Env = append(site.Env, "STEP_NAMESPACE="+site.Namespace)
	site.UseKubeconfig(s.Kubeconfig("test"))
	return site
}

// UseKubeconfig makes later commands use config.
func (s *Site) UseKubeconfig(config *api.Config) {
	s.T.Helper()
	path := filepath.Join(s.T.TempDir(), "kubeconfig")
	Must(s.T, clientcmd.WriteToFile(*config, path))
	s.Env = append(s.Env, "KUBECONFIG="+path)
}

// Stored reads from etcd itself the objects whose keys begin with a prefix, such as /registry/configmaps/.
func (s *Server) Stored(t testing.TB, prefix string) (objects [][]byte) {
	t.Helper()
	query, err := json.Marshal(map[string][]byte{"key": []byte(prefix), "range_end": append([]byte(prefix), 0xff)})
	Must(t, err)
	reply, err := http.Post(s.env.ControlPlane.Etcd.URL.JoinPath("v3/kv/range").String(), "application/json", bytes.NewReader(query))
	Must(t, err)
	defer reply.Body.Close()
	var found struct{ Kvs []struct{ Value []byte } }
	Must(t, json.NewDecoder(reply.Body).Decode(&found))
	for _, pair := range found.Kvs {
		objects = append(objects, pair.Value)
	}
	return objects
}

// ReadyDeployment is the patch with which a test stands in for the controller of a new Deployment of one pod.
const ReadyDeployment = `{"status":{"observedGeneration":1,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1,
"conditions":[{"type":"Available","status":"True"},{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}}`

// Merge adds the contexts of one kubeconfig to another.
func Merge(into, from *api.Config) {
	maps.Copy(into.Clusters, from.Clusters)
	maps.Copy(into.AuthInfos, from.AuthInfos)
	maps.Copy(into.Contexts, from.Contexts)
}
