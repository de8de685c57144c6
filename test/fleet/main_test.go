// Package fleet_test upgrades fleets whose records lie on three real API servers.
package fleet_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

var servers [3]harness.Server

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &servers[0], &servers[1], &servers[2])) }

// marked notes its start and its end in one file. It fails while there is a file fail-<cluster>, and waits while there is one hold-<cluster>.
const marked = `echo "start $STEP_CLUSTER $STEP_ID" >>"$MARKS/trace"
while [ -e "$MARKS/hold-$STEP_CLUSTER" ]; do sleep 0.05; done
echo "end $STEP_CLUSTER $STEP_ID" >>"$MARKS/trace"
[ ! -e "$MARKS/fail-$STEP_CLUSTER" ] || exit 7
`

// site has a fleet. Each context has a record of its own name, on one of the servers.
type site struct {
	*harness.Site
	config *api.Config
}

// newFleet has v1.0 on every context. v1.1 has one step.
func newFleet(t *testing.T, contexts ...string) *site {
	t.Parallel()
	s := &site{Site: servers[0].Site(t), config: api.NewConfig()}
	for i := 1; i < len(servers); i++ {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
		_, err := servers[i].Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
		harness.Must(t, err)
	}
	for i, name := range contexts {
		harness.Merge(s.config, servers[i%len(servers)].Kubeconfig(name))
	}
	s.UseKubeconfig(s.config)
	s.Env = append(s.Env, "MARKS="+s.Dir)
	s.Write("upgrades/step.yaml", "values: []\nname: ${STEP_CONTEXT}\nclusterName: ${STEP_CONTEXT}\nmanifestNamespace: "+s.Namespace+"\n")
	s.Write("upgrades/v1.0/apply/10-app.sh", "true\n")
	s.Write("upgrades/v1.1/apply/10-app.sh", marked)
	s.waves(`{name: all, contexts: ["*"], atOnce: 4}`)
	s.Step(0, "fleet", "upgrade", "--to", "v1.0", "--install")
	return s
}

func (s *site) waves(waves ...string) {
	s.Write("upgrades/fleet.yaml", "waves:\n  - "+strings.Join(waves, "\n  - ")+"\n")
}

func (s *site) withValuesOfTheirOwn(moreSettings string) {
	s.Write("upgrades/step.yaml", strings.Replace(s.Read("upgrades/step.yaml"), "[]", `["clusters/${STEP_CLUSTER}.yaml"]`, 1)+moreSettings)
}

// cut makes a context lead to a load balancer that has no server behind it.
func (s *site) cut(context string) {
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	s.T.Cleanup(balancer.Close)
	s.config.Clusters[context] = &api.Cluster{Server: balancer.URL}
	s.UseKubeconfig(s.config)
}

type cluster struct{ Context, Wave, State, Detail, Log, Edits string }

// fleet runs a command toward v1.1, and checks the clusters' states.
func (s *site) fleet(code int, states string, args ...string) map[string]cluster {
	s.T.Helper()
	result := s.Step(code, append([]string{"fleet", "--to", "v1.1", "-o", "json"}, args...)...)
	var view struct{ Clusters []cluster }
	harness.Must(s.T, json.Unmarshal([]byte(result.Stdout), &view))
	var got []string
	clusters := map[string]cluster{}
	for _, c := range view.Clusters {
		got = append(got, c.Context+"="+c.State)
		clusters[c.Context] = c
	}
	if strings.Join(got, " ") != states {
		s.T.Fatalf("the states are %s, want %s\n%s%s", got, states, result.Stdout, result.Stderr)
	}
	return clusters
}

// started lists the clusters on which a step has started, once for each start.
func (s *site) started() string {
	var names []string
	for line := range strings.Lines(s.Read("trace")) {
		if words := strings.Fields(line); words[0] == "start" {
			names = append(names, words[1])
		}
	}
	return strings.Join(names, " ")
}

func (s *site) awaitStart(context string) {
	s.T.Helper()
	harness.Eventually(s.T, context+" to start", func() bool { return strings.Contains(s.Read("trace"), "start "+context+" ") })
}
