package apiserver_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/step-upgrade/step/test/harness"
)

func TestThrottlingIsHonoured(t *testing.T) {
	s := manifests(t)
	var throttled sync.Map
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPatch {
			return false
		}
		first, again := throttled.LoadOrStore(r.URL.Path, time.Now())
		if !again {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		} else if waited := time.Since(first.(time.Time)); waited < 2*time.Second {
			t.Errorf("%s was asked again after %s", r.URL.Path, waited)
		}
		return !again
	})
	s.Write("upgrades/v1.1/apply/10-all.yaml", object("ConfigMap", "a", "", "")+object("ConfigMap", "b", "", ""))
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "ConfigMaps", versions(s), "a b")
}

func TestPassingErrorsAreRetried(t *testing.T) {
	s := manifests(t)
	var failed sync.Map
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		if _, again := failed.LoadOrStore(r.Method+r.URL.Path, true); again || !strings.HasSuffix(r.URL.Path, "/aged") {
			return false
		}
		w.WriteHeader(map[string]int{http.MethodGet: http.StatusInternalServerError, http.MethodPatch: http.StatusBadGateway}[r.Method])
		return true
	})
	s.Write("upgrades/v1.1/apply/10-a.yaml", object("ConfigMap", "aged", "max-duration: 1h", ""))
	s.Step(0, "upgrade", "--to", "v1.1").Says("trying again until the step's timeout")
	harness.Equal(t, "ConfigMaps", versions(s), "aged")
}

// widgets is a CRD in a group of the site's own, and the start of one of its objects.
func widgets(s *harness.Site, schema string) (definition, widget string) {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.%s.example.com}
spec:
  group: %[1]s.example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {%s}}}}]
`, s.Namespace, schema), fmt.Sprintf("---\napiVersion: %s.example.com/v1\nkind: Gadget\nmetadata: {name: g, annotations: {step.upgrade/recreate: true}}\n", s.Namespace)
}

func gadget(s *harness.Site) string { return "gadgets." + s.Namespace + ".example.com/g" }

func TestAWebhookFollowsItsWorkloadAndPrecedesWhatItJudges(t *testing.T) {
	s := manifests(t)
	var calls atomic.Int32
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if _ = json.NewDecoder(r.Body).Decode(&review); review.Request.Kind.Kind != "Gadget" || calls.Add(1) < 3 {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer hook.Close()
	bundle, err := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))
	harness.Must(t, err)
	definition, widget := widgets(s, "")
	s.Write("upgrades/v1.1/apply/10-all.yaml", deployment("server", "c")+widget+definition+fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks:
  - name: late.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: %q, caBundle: %s}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [apps, %[1]s.example.com], apiVersions: [v1], resources: ["*"], operations: [CREATE]}]
`, s.Namespace, hook.URL, bundle))
	s.Step(0, "upgrade", "--to", "v1.1").Says("failed calling webhook", "trying again")
	harness.Equal(t, "calls", calls.Load(), 3)
}

func TestObjectsFollowWhatTheyNeed(t *testing.T) {
	s := manifests(t)
	var mu sync.Mutex
	var order []string
	server.Intercept(s, func(_ http.ResponseWriter, r *http.Request) bool {
		if parts := strings.Split(r.URL.Path, "/"); r.Method == http.MethodPatch {
			mu.Lock()
			defer mu.Unlock()
			order = append(order, parts[len(parts)-2])
		}
		return false
	})
	s.Write("upgrades/v1.1/apply/10-all.yaml", deployment("app", "c")+
		object("PersistentVolumeClaim", "data", "", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")+
		object("Service", "app", "", "spec: {clusterIP: None}")+object("LimitRange", "limits", "", ""))
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "order", strings.Join(order, " "), "limitranges services persistentvolumeclaims deployments")
}

func TestAFieldIsUsableInTheStepThatAddsIt(t *testing.T) {
	s := manifests(t)
	schema := "f0: {type: string}"
	for i := range 10 {
		schema += fmt.Sprintf(", f%d: {type: string}", i+1)
		definition, widget := widgets(s, schema)
		s.Write("upgrades/v1.1/apply/10-all.yaml", definition+widget+fmt.Sprintf("f%d: set\n", i+1))
		s.Step(0, "upgrade", "--to", fmt.Sprint("v1.1.", i))
	}
	harness.Equal(t, "the last field", field(s, gadget(s), ".f10"), "set")
}

func TestABrokenAggregatedAPIIsNamed(t *testing.T) {
	s := manifests(t)
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		broken := r.URL.Path == "/apis/broken.example.com/v1"
		if broken {
			http.Error(w, "service unavailable", http.StatusServiceUnavailable)
		}
		return broken
	})
	setTimeout := s.StepWithTimeout("upgrades/v1.1/apply/10-a.yaml", "apiVersion: broken.example.com/v1\nkind: Thing\nmetadata: {name: t}\n")
	setTimeout("1s")
	const named = "kubectl describe apiservice v1.broken.example.com"
	s.Step(0, "plan", "--to", "v1.1").Says(named)
	s.TimesOut(setTimeout, named+"; trying again", "upgrade", "--to", "v1.1")
}

func TestTheServersWarningsAreShownOnce(t *testing.T) {
	s := manifests(t)
	s.Kubectl("label", "namespace", s.Namespace, "pod-security.kubernetes.io/warn=restricted")
	s.Write("upgrades/v1.1/apply/10-a.yaml", deployment("a", "c"))
	s.Write("upgrades/v1.1/apply/20-b.yaml", deployment("b", "c"))
	s.Step(0, "plan", "--to", "v1.1", "--diff", "-o", "json").Says("would violate PodSecurity")
	harness.Equal(t, "warnings", strings.Count(s.Step(0, "upgrade", "--to", "v1.1").Stderr, "would violate PodSecurity"), 1)
}

func TestAWarningGivesNoNamespaceToAnObjectThatHasNone(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-volume.yaml", fmt.Sprintf(`# step: no-wait
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /tmp/data}, persistentVolumeReclaimPolicy: Recycle}
`, s.Namespace))
	s.Step(0, "upgrade", "--to", "v1.1").Says("PersistentVolume " + s.Namespace + ": the server warns")
}

func TestPruningListsEachKindOnce(t *testing.T) {
	s := manifests(t)
	var lists atomic.Int32
	server.Intercept(s, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/pods") {
			lists.Add(1)
		}
		return false
	})
	for i := range 2 {
		all := ""
		for _, name := range []string{"a", "b", "c"} {
			all += object("ConfigMap", name, "versioned: true, num-versions: 1", fmt.Sprintf("data: {k: v%d}", i))
		}
		s.Write("upgrades/v1.1/apply/10-all.yaml", all)
		s.Step(0, "upgrade", "--to", fmt.Sprint("v1.1.", i))
	}
	harness.Equal(t, "ConfigMaps", versions(s), "a-ver-2 b-ver-2 c-ver-2")
	harness.Equal(t, "lists of pods", lists.Load(), 1)
}
