package apiserver_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/test/harness"
)

// This file has the tests of answers that do not mean what their status codes say.

func answerWith(w http.ResponseWriter, failure *apierrors.StatusError) {
	answer := failure.Status()
	answer.APIVersion = "v1"
	answer.Kind = "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(answer.Code))
	_ = json.NewEncoder(w).Encode(answer) // The test fails if the runner does not get it.
}

func TestAWriteThatLostARaceInTheServerIsSentAgain(t *testing.T) {
	s := manifests(t)
	faults := map[string]*apierrors.StatusError{
		"quota": apierrors.NewConflict(schema.GroupResource{Resource: "resourcequotas"}, "all", errors.New("the object has been modified")),
		"raft":  apierrors.NewInternalError(errors.New("raft proposal dropped")),
	}
	var answered sync.Map
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		fault := faults[path.Base(r.URL.Path)]
		if _, again := answered.LoadOrStore(r.Method+r.URL.Path, true); again || fault == nil || r.Method != http.MethodPatch {
			return false
		}
		answerWith(w, fault)
		return true
	})
	s.Write(appStep, labelled("quota", "")+labelled("raft", ""))
	s.Step(0, "upgrade", "--to", "v1.1").Says(`resourcequotas "all"`, "raft proposal dropped; trying again")
	harness.Equal(t, "ConfigMaps", versions(s), "quota raft")
}

func TestPreflightSaysThatItRetriesAndGivesUp(t *testing.T) {
	s := manifests(t)
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		denied := strings.Contains(r.URL.Path, "/serviceaccounts")
		if denied {
			answerWith(w, apierrors.NewUnauthorized("Unauthorized"))
		}
		return denied
	})
	s.Scripts("v1.1/migrate/10-first.sh")
	s.Write(appStep, object("ServiceAccount", "app", "", ""))
	s.Step(0, "plan", "--to", "v1.1").Says("Unauthorized; trying again for a short while", "would fail: Unauthorized")
}

func TestAProxys404DoesNotMeanThatAnObjectIsGone(t *testing.T) {
	s := manifests(t)
	applyAs(s, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}}")
	var deleted atomic.Bool
	proxied := s.With()
	server.Intercept(proxied, func(w http.ResponseWriter, r *http.Request) bool {
		routeless := deleted.Load() && strings.Contains(r.URL.String(), "held")
		if routeless {
			http.NotFound(w, r)
		}
		deleted.CompareAndSwap(false, r.Method == http.MethodDelete)
		return routeless
	})
	s.Write("upgrades/v1.1/migrate/10-delete.yaml", action("Delete", "objects: [{kind: cm, name: held}]"))
	s.Scripts("v1.1/migrate/20-next.sh")
	p := proxied.Start("upgrade", "--to", "v1.1")
	p.AwaitLog("the last answer did not say that it is")
	s.Ran()
	s.Kubectl("patch", "configmap/held", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	deleted.Store(false)
	p.Exits(0)
}
