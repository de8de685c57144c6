package apiserver_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// warnAbout stands in for a controller that records an Event.
func warnAbout(s *harness.Site, kind, name, reason, message string) {
	s.T.Helper()
	_, err := server.Client.CoreV1().Events(s.Namespace).Create(s.T.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "event-"},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: s.Namespace, Name: name},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
	}, metav1.CreateOptions{})
	harness.Must(s.T, err)
}

func unpacked(s *harness.Site, report string) string {
	s.T.Helper()
	return s.Shell(0, "tar -xzOf "+report).Stdout
}

// failedSite has stopped at a script, with a Deployment that is not ready and a chart.
func failedSite(t *testing.T) *harness.Site {
	t.Parallel()
	s := server.Site(t)
	s.Write("upgrades/step.yaml", "values: []\nkeepLog: 5\nmanifestNamespace: "+s.Namespace+"\n")
	s.Write("given.yaml", "password: given-hunter2\ntoken: unused-hunter2\n")
	s.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write("upgrades/v1.1/chart/templates/a.yaml", object("ConfigMap", "charted", "", "data: {url: charted-data-of-some-length}"))
	s.Write("upgrades/v1.1/apply/10-shop.yaml", helmStep(""))
	s.Write("upgrades/v1.1/apply/20-web.yaml", replicated("web", 1)+object("ConfigMap", "app", "", `data: {a: "${values.password}"}`))
	s.Write("upgrades/v1.1/apply/30-smoke.sh", "echo the shop does not answer; exit 7\n")
	s.Step(0, "baseline", "v1.0")
	s.Step(1, "upgrade", "--to", "v1.1", "--values", "given.yaml")
	s.Kubectl("create", "secret", "generic", "foreign", "--from-literal=token=foreign-hunter2")
	warnAbout(s, "Deployment", "web", "FailedCreate", "the quota is used up; given-hunter2, unused-hunter2, foreign-hunter2, charted-data-of-some-length")
	return s
}

// desk has no cluster.
func desk(s *harness.Site, files string) *harness.Site {
	d := harness.NewSite(s.T)
	s.Shell(0, "cp -r "+files+" "+d.Dir)
	return d
}

func TestAReportAloneTellsWhyAnUpgradeFailed(t *testing.T) {
	s := failedSite(t)
	before := field(s, "configmap/step-default", ".metadata.resourceVersion")
	s.Step(0, "report", "plain.tgz", "--values", "given.yaml").Omits("lacks")
	s.Step(0, "report", "log.tgz", "--values", "given.yaml", "--log")
	s.Step(0, "report", "unmasked.tgz").Says("lacks the messages", "--values")
	s.Elsewhere().Step(0, "report", s.Path("treeless.tgz")).Says("lacks the messages", "the tree is not at hand")
	harness.Equal(t, "the record's version", field(s, "configmap/step-default", ".metadata.resourceVersion"), before)
	for _, report := range []string{"plain.tgz", "unmasked.tgz", "treeless.tgz"} {
		s.Shell(0, "tar -xzOf "+report).Says("FailedCreate", `"kind":"Deployment"`).Omits("hunter2", "charted-data", "does not answer")
	}

	d := desk(s, "*.tgz")
	d.Step(0, "status", "--report", "plain.tgz").Says("stopped at apply/30-smoke.sh", "exit 7", "on Kubernetes v1.", "revision 1: deployed, shop-1.0.0",
		"Deployment "+s.Namespace+"/web: not ready", "FailedCreate: the quota is used up", "-n "+s.Namespace)
	d.Step(0, "status", "--report", "log.tgz").Says("the shop does not answer")
	d.Step(0, "status", "--report", "plain.tgz", "--log").Says("made without --log")
	d.Step(0, "history", "--report", "plain.tgz").Says("failed", "apply/30-smoke.sh")
	d.Step(2, "plan", "--report", "plain.tgz").Says("stopped at apply/30-smoke.sh", "no such folder")
	desk(s, "plain.tgz upgrades given.yaml").Step(0, "plan", "--report", "plain.tgz", "--values", "given.yaml").Says("apply/30-smoke.sh", "exit 7")

	d.Shell(0, "head -c -9 plain.tgz >cut.tgz; echo text >other.txt")
	d.Step(2, "status", "--report", "cut.tgz").Says("is no report, or is damaged")
	d.Step(2, "history", "--report", "other.txt").Says("is no report")
	s.Step(2, "report", "given.yaml").Says("is there already")
	s.Step(3, "report", "none.tgz", "--name", "other").Says("has no record")
}

func TestThePageOnSupport(t *testing.T) {
	s := failedSite(t).With("STEP_VALUES=given.yaml")
	page := s.Page("docs/tasks/support.md")
	s.Follow(page[0])
	desk(s, "report.tar.gz").Follow(page[1])
	desk(s, "report.tar.gz upgrades given.yaml").With("STEP_VALUES=given.yaml").Follow(page[2])
}

func TestAReportOfFormat1Opens(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t)
	s.Copy("test/apiserver/testdata/format1")
	s.Step(0, "status", "--report", "report.tar.gz").Says("stopped at apply/30-smoke.sh", "FailedCreate: the quota is used up", "revision 1: deployed", "does not answer")
}

func TestAllLooksInEveryNamespaceThatItMay(t *testing.T) {
	t.Parallel()
	own := new(harness.Server).StartFor(t)
	stuck := own.Site(t)
	stuck.Write("upgrades/v1.1/migrate/10-schema.sh", "exit 7")
	stuck.Step(0, "baseline", "v1.0")
	stuck.Step(1, "upgrade", "--to", "v1.1")
	s := stuck.Elsewhere().With("STEP_NAMESPACE=")
	s.Step(0, "baseline", "v1.0", "--revision", "3f9a2c1")

	s.Step(3, "check", "--all", "--all-contexts", "--stuck-for", "0s").Says("looked in all namespaces", "the check failed for test/"+stuck.Namespace+"/default", "v1.0.0 (3f9a2c1)")
	s.Step(0, "status", "--all", "-o", "json").Says(`"namespace": "`+stuck.Namespace, "-n "+stuck.Namespace)
	s.Step(0, "check", "--all", "-n", "kube-system").Says("looked in namespace kube-system")
	stuck.Write("upgrades/step.yaml", "namespace: kube-system")
	stuck.With("STEP_NAMESPACE=").Step(0, "check", "--all").Says("looked in namespace kube-system")

	own.Grant(t, "kube-system", rbacv1.Subject{Kind: rbacv1.UserKind, Name: "narrow"}, "get", "list")
	config := own.Kubeconfig("test")
	config.AuthInfos["test"].Impersonate = "narrow"
	s.UseKubeconfig(config)
	s.Step(0, "check", "--all").Says("looked only in namespace kube-system")
}
