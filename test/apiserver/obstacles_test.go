package apiserver_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file has the ways in which a cluster gets in its own record's way.

func TestTheRecordIsReplacedUnderALiveRunner(t *testing.T) {
	t.Parallel()
	const (
		kubectl = `kubectl -n "$STEP_NAMESPACE" `
		export  = kubectl + `get configmap step-default -o yaml | grep -v resourceVersion >copy.yaml`
		restore = kubectl + "replace -f copy.yaml"
	)
	for name, c := range map[string]struct{ before, inFirstStep, replace string }{
		"deleted":               {replace: kubectl + "delete configmap step-default"},
		"rolled back":           {before: export, replace: restore},
		"rolled back a little":  {inFirstStep: export, replace: restore},
		"overwritten with junk": {replace: kubectl + `patch configmap step-default -p '{"data":{"record":"junk"}}'`},
	} {
		for _, steps := range [][]string{{"v1.1/apply/10-app.sh"}, nil} {
			t.Run(fmt.Sprint(name, ", with steps left: ", len(steps)), func(t *testing.T) {
				s := site(t, steps...)
				s.Script("v1.1/migrate/10-a.sh", `echo backup=nightly >>"$STEP_OUTPUT_FILE"`+"\n"+c.inFirstStep)
				s.Script("v1.1/migrate/20-b.sh", c.replace)
				s.Shell(4, c.before+"\nstep upgrade --to v1.1").Says("during this run", "had run   migrate/10-a.sh", "had run   migrate/20-b.sh").Omits("Resume with", "had run   apply")
				s.Ran("migrate/10-a.sh", "migrate/20-b.sh")
				s.Step(3, "check")
				s.Shell(0, s.Step(3, "upgrade").Says("the record was replaced").Offer())
				harness.Equal(t, "steps run since", strings.Count(s.Read("trace"), "\n"), 2+len(steps))
				s.Shell(0, "step check --to v1.1; step history; step status -o json").Says("replaced", `"BACKUP": "nightly"`)
			})
		}
	}
}

func TestAdmissionIsNamedWithAWayOut(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Scripts("v1.1/apply/10-a.sh")
	s.Write("policy.yaml", fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps, secrets]}]
  validations: [{expression: "has(object.metadata.labels) && 'team' in object.metadata.labels", reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, s.Namespace))
	s.Kubectl("apply", "-f", "policy.yaml")
	s.Shell(0, `while kubectl -n "$STEP_NAMESPACE" create configmap probe --dry-run=server; do sleep 0.1; done`)
	s.Step(5, "baseline", "v1.0", "-o", "json").Says("An admission policy refused", `under "labels"`, `"kind": "refused"`).Omits("needs the rights")

	s.Shell(0, `echo '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"step-ahead","labels":{"team":"a"}}}' | kubectl -n "$STEP_NAMESPACE" create -f -`)
	harness.Equal(t, "the phase of an empty ConfigMap", s.Status("--name", "ahead").Phase, "unknown")
	s.Step(0, "upgrade", "--to", "v1.1", "--install", "--name", "ahead")
	s.Kubectl("patch", "configmap/step-ahead", "-p", `{"data":null}`)
	s.Step(5, "status", "--name", "ahead").Says("corrupt")
	s.Kubectl("delete", "configmap/step-ahead")

	s.Write("upgrades/step.yaml", "labels: {team: platform}\nkeepLog: 1\n")
	s.Write("upgrades/v1.1/apply/10-a.sh", "echo the cause; exit 1\n")
	s.Shell(0, "step baseline v1.0; ! step upgrade --to v1.1; step status --log").Says("| the cause")

	s.Kubectl("create", "quota", "full", "--hard=configmaps=0")
	s.Kubectl("patch", "quota/full", "--subresource=status", "--type=merge", "-p", `{"status":{"hard":{"configmaps":"0"},"used":{"configmaps":"0"}}}`)
	s.Shell(0, `until kubectl -n "$STEP_NAMESPACE" create --dry-run=server -f - 2>&1 <<<'{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"p","labels":{"team":"a"}}}' | grep quota; do sleep 0.1; done`)
	s.Step(5, "baseline", "v1.0", "--name", "other").Says("A quota refused the record").Omits("needs the rights")
	s.Step(5, "baseline", "v1.0", "-n", "no-such-namespace").Says("Create namespace no-such-namespace")
}

// webhook puts a webhook before a site's ConfigMaps, or before what the rule names.
func webhook(s *harness.Site, kind, rule, more string, handler http.HandlerFunc) {
	hook := httptest.NewTLSServer(handler)
	s.T.Cleanup(hook.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))
	s.Write("webhook.yaml", fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: %s}
webhooks:
- name: test.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], %[5]s}]
  %s
`, kind, s.Namespace, hook.URL, ca, rule, more))
	s.Kubectl("apply", "-f", "webhook.yaml")
}

func TestSlowWebhooksThatFailOpenLeaveTheRecordWritable(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	var slow atomic.Bool
	var mutating, validating atomic.Int32
	for kind, calls := range map[string]*atomic.Int32{"Mutating": &mutating, "Validating": &validating} {
		webhook(s, kind, "operations: [CREATE, UPDATE], resources: [configmaps]", "failurePolicy: Ignore\n  timeoutSeconds: 6", func(_ http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			_, _ = io.Copy(io.Discard, r.Body)
			if slow.Load() {
				<-r.Context().Done()
			}
		})
	}
	bothCalled := func() bool { return mutating.Load() > 0 && validating.Load() > 0 }
	harness.Eventually(t, "the server to take up the webhooks", func() bool {
		s.Kubectl("create", "configmap", "probe", "--dry-run=server")
		return bothCalled()
	})

	mutating.Store(0)
	validating.Store(0)
	slow.Store(true)
	s.Step(0, "baseline", "v1.0")
	if !bothCalled() {
		t.Fatal("the webhooks were not called")
	}
}
