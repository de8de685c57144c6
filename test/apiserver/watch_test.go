package apiserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/test/harness"
)

func turnReady(s *harness.Site, name string) {
	_, err := server.Client.AppsV1().Deployments(s.Namespace).Patch(s.T.Context(), name, types.MergePatchType, []byte(harness.ReadyDeployment), metav1.PatchOptions{}, "status")
	harness.Must(s.T, err)
}

// Whatever becomes of its watches, a wait ends when all is ready, and not before.
func TestAWaitOutlivesItsWatch(t *testing.T) {
	t.Parallel()
	isWatch := func(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }
	refuse := func(w http.ResponseWriter, refused bool) bool {
		if refused {
			w.WriteHeader(http.StatusForbidden)
		}
		return refused
	}
	for name, fault := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"allowed": func(http.ResponseWriter, *http.Request) bool { return false },
		"refused": func(w http.ResponseWriter, r *http.Request) bool { return refuse(w, isWatch(r)) },
		"only get is allowed": func(w http.ResponseWriter, r *http.Request) bool {
			return refuse(w, strings.HasSuffix(r.URL.Path, "/deployments"))
		},
		"expired": func(w http.ResponseWriter, r *http.Request) bool {
			if isWatch(r) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintln(w, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
			}
			return isWatch(r)
		},
		"silent": func(w http.ResponseWriter, r *http.Request) bool {
			if isWatch(r) {
				w.Header().Set("Content-Type", "application/json")
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			}
			return isWatch(r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			const count = 25
			s := manifests(t)
			var gets atomic.Int32
			server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/deployments/") {
					gets.Add(1)
				}
				return fault(w, r)
			})
			var all strings.Builder
			for i := range count {
				all.WriteString(replicated(fmt.Sprint("d", i), 1))
			}
			s.Write("upgrades/v1.1/apply/10-all.yaml", strings.ReplaceAll(all.String(), "# step: no-wait\n", ""))
			s.Scripts("v1.1/apply/20-next.sh")
			p := s.Start("upgrade", "--to", "v1.1")
			p.AwaitLog("waiting for 5 more")
			for i := range count {
				s.Ran()
				turnReady(s, fmt.Sprint("d", i))
			}
			p.Exits(0)
			s.Ran("apply/20-next.sh")
			harness.Equal(t, "whether it asked for each object", gets.Load() > 0, name == "only get is allowed")
		})
	}
}

func TestADeletionEndsAWait(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-web.yaml", strings.TrimPrefix(deployment("web", "c"), "# step: no-wait\n"))
	p := s.Start("upgrade", "--to", "v1.1")
	p.AwaitLog("waiting for Deployment")
	s.Kubectl("delete", "deployment", "web")
	p.Exits(1).Says("was deleted before it was ready")
}
