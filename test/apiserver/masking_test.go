package apiserver_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// awaitCrashed is a step that fails at once, for the pod that crashPod makes.
const awaitCrashed = "{apiVersion: step.upgrade/v1, kind: Wait, objects: [{kind: Pod, name: crashed}]}"

// crashPod makes a pod whose container has failed.
func crashPod(s *harness.Site) {
	s.T.Helper()
	_, err := server.Client.CoreV1().Pods(s.Namespace).Create(s.T.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "crashed", Labels: map[string]string{"app": "crashed"}},
		Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "c", Image: "a"}}},
	}, metav1.CreateOptions{})
	harness.Must(s.T, err)
	harness.Must(s.T, setPodStatus(s, "crashed", `{"status":{"phase":"Failed","containerStatuses":[{"name":"c","state":{"terminated":{"exitCode":1}}}]}}`))
}

// answerForKubelet answers a request for a container's lines, and no other.
func answerForKubelet(w http.ResponseWriter, r *http.Request, lines string) (answered bool) {
	if !strings.HasSuffix(r.URL.Path, "/log") {
		return false
	}
	_, _ = io.WriteString(w, lines)
	return true
}

func TestTheSecretsOfADoneChartStayMasked(t *testing.T) {
	s := manifests(t)
	s.Write(shopChart+"/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write(shopChart+"/templates/secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: Hidden-{{ randAlpha 12 }} }}")
	s.Write(shopStep, helmStep(""))
	s.Write("upgrades/v1.1/apply/20-wait.yaml", awaitCrashed)
	crashPod(s)
	var forbidden atomic.Bool
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		if forbidden.Load() && strings.HasSuffix(r.URL.Path, "/secrets") {
			http.Error(w, "not for you", http.StatusForbidden)
			return true
		}
		if !strings.HasSuffix(r.URL.Path, "/log") {
			return false
		}
		secret, err := server.Client.CoreV1().Secrets(s.Namespace).Get(r.Context(), "db", metav1.GetOptions{})
		return err == nil && answerForKubelet(w, r, fmt.Sprintf("cannot log in with %s\n", secret.Data["password"]))
	})
	for range 2 {
		s.Step(1, "upgrade", "--to", "v1.1").Says("cannot log in with ***").Omits("Hidden-")
	}
	forbidden.Store(true)
	s.Step(1, "upgrade").Says("not shown, as they cannot be masked: the Secrets of apply/10-shop.yaml could not be read").Omits("cannot log in")
}

func TestNamesImagesAndVersionsStayReadable(t *testing.T) {
	s := valued(t, "{apiTag: 1.4.0}")
	s.Write("given.yaml", "{tenant: Tenant_Name, registry: registry.example.com, tag: 2.7.1}")
	s.Write("upgrades/v1.1/apply/05-api.yaml", object("ConfigMap", "api", "", `data: {tag: "${values.apiTag}"}`))
	s.Write(shopChart+"/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.4.0}")
	s.Write(shopChart+"/templates/web.yaml", strings.Replace(replicated("web", 0), "image: a", `image: "{{ .Values.from }}/web:{{ .Values.at }}"`, 1))
	s.Write(shopStep, "# step: no-wait\n"+helmStep(`, values: {from: "${values.registry}", at: "${values.tag}"}`))
	s.Write("upgrades/v1.1/apply/20-bad.yaml", object("ConfigMap", `"${values.tenant}"`, "", ""))
	s.Step(0, "plan", "--to", "v1.1", "--diff", "--values", "given.yaml").Says("image: registry.example.com/web:2.7.1")
	s.Step(1, "upgrade", "--to", "v1.1", "--values", "given.yaml").Says("of the chart shop 1.4.0", `Invalid value: "Tenant_Name"`).Omits("${values.apiTag}", "***")
}

func TestADiffShowsGivenValuesOnlyWhenAsked(t *testing.T) {
	s := valued(t, "")
	s.Write(appStep, object("ConfigMap", "web", "versioned: true", `data: {dsn: "db://web:${values.password}@db"}`))
	s.Write("old.yaml", "password: Old-hunter1")
	s.Step(0, "upgrade", "--to", "v1.1", "--values", "old.yaml")
	const plan = "step plan --to v1.1.1 --diff --values <(echo 'password: New-hunter2')"
	s.Shell(0, plan).Says("-  dsn: '*** (before)'", "+  dsn: db://web:${values.password}@db").Omits("hunter", "step.upgrade/hash")
	s.Shell(0, plan+" --show-secrets").Says("-  dsn: db://web:Old-hunter1@db", "+  dsn: db://web:New-hunter2@db")
	s.Step(0, "sync", "--values", "old.yaml")
}
