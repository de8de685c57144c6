//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"net"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/test/harness"
)

func release() []string {
	return []string{"v1.1/prepare/1-check.sh", "v1.1/migrate/2-backup.sh", "v1.1/migrate/3-schema.sh", "v1.1/apply/4-app.sh", "v1.2/prepare/5-next.sh"}
}

func TestFailRefuseResume(t *testing.T) {
	p := newPlace(t, release()...)
	p.Step(0, "baseline", "v1.0")
	p.set("fail-3-schema")
	failed := p.upgrade("to=v1.1")
	harness.Equal(t, "results", fmt.Sprint(p.ends(failed, false)), "map[failed-step:migrate/3-schema.sh held: package: phase:partial version:v1.0.0]")
	p.ran("1-check-1", "2-backup-1", "3-schema-1")
	p.Elsewhere().Step(0, "status", "-n", p.Namespace).Says("stopped at migrate/3-schema.sh", "exit 7", "in PipelineRun "+p.Namespace+"/"+failed)

	refused := p.upgrade("to=v1.2")
	p.ends(refused, false)
	harness.Contains(t, p.logs(refused), "-prepare-pod/step-run] Refused: the upgrade to v1.1.0 is not finished.")
	p.ran()

	p.unset("fail-3-schema")
	var rerun struct{ PipelineRun string }
	harness.Must(t, yaml.Unmarshal([]byte(p.Step(0, "rerun", "-o", "json").Stdout), &rerun))
	harness.Equal(t, "results", fmt.Sprint(p.ends(strings.TrimPrefix(rerun.PipelineRun, p.Namespace+"/"), true)), "map[failed-step: held: package: phase:current version:v1.1.0]")
	p.ran("3-schema-2", "4-app-1")
	harness.Equal(t, "version", p.recordField(".data.version"), "v1.1.0")

	harness.Equal(t, "the tasks' timeouts", p.Kubectl("get", "taskruns", "-l", "tekton.dev/pipelineRun="+failed, "-o", "jsonpath={.items[0].spec.timeout}"), "0s")

	before := p.recordField(".metadata.resourceVersion")
	p.ends(p.upgrade("to=v1.1"), true)
	p.ran()
	harness.Equal(t, "resourceVersion", p.recordField(".metadata.resourceVersion"), before)
}

func TestShellAndTektonFinishEachOthersWork(t *testing.T) {
	p := newPlace(t, release()...)
	p.Step(0, "baseline", "v1.0")
	p.set("fail-2-backup")
	p.Step(1, "upgrade", "--to", "v1.1")
	p.unset("fail-2-backup")
	p.set("fail-4-app")
	p.ran("1-check-1", "2-backup-1")

	// Text that would run, were it ever part of a script.
	hostile := "it's \"late\"; $(touch /tmp/x) `kubectl create configmap ran-injected`\n$(kubectl create configmap ran-injected)"
	p.ends(p.upgrade("to=v1.1", "prepare=false", "skip=migrate/3-schema.sh", "reason="+hostile), false)
	p.ran("2-backup-2", "4-app-1")
	p.Step(0, "history").Says(strings.ReplaceAll(hostile, "\n", `\n`))

	p.unset("fail-4-app")
	p.Step(0, "upgrade")
	p.ran("4-app-2")

	p.set("fail-5-next")
	p.Step(1, "upgrade", "--to", "v1.2")
	p.unset("fail-5-next")
	harness.Equal(t, "version", p.ends(p.upgrade("to=v1.2"), true)["version"], "v1.2.0")
	p.ran("5-next-1", "5-next-2")
}

func TestCancelAndPodLossNeedNoUnlock(t *testing.T) {
	p := newPlace(t, release()...)
	p.Step(0, "baseline", "v1.0")
	p.set("hold-2-backup")
	p.set("hold-3-schema")
	cancelled := p.upgrade("to=v1.1")
	p.awaitAttempt("2-backup-1")
	p.cancel(cancelled)
	harness.Slowly(t, "the lock to be freed", func() bool { return p.Status().Lock == nil })
	p.Step(0, "status").Says("interrupted", "stopped by SIGTERM")
	p.unset("hold-2-backup")

	evicted := p.upgrade("to=v1.1")
	p.awaitAttempt("3-schema-1")
	p.Kubectl("delete", "pod", evicted+"-migrate-pod")
	p.unset("hold-3-schema")
	// Tekton either fails the run or makes the pod again. A new run has to do in both cases.
	p.ends(p.upgrade("to=v1.1"), true)
	p.ran("1-check-1", "2-backup-1", "2-backup-2", "3-schema-1", "3-schema-2", "4-app-1")
	p.Step(0, "history").Omits("unlocked")
}

// serveGit serves the workspace's tree over HTTP to pods, and returns what commits to it.
func serveGit(p *place) (url string, commit func() string) {
	git, err := exec.LookPath("git")
	harness.Must(p.t, err)
	p.Shell(0, "git init -q . && git config user.name test && git config user.email test@example.com")
	server := httptest.NewUnstartedServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + p.Dir, "GIT_HTTP_EXPORT_ALL=1"}})
	harness.Must(p.t, server.Listener.Close())
	server.Listener, err = net.Listen("tcp", hostAddress(p.t)+":0")
	harness.Must(p.t, err)
	server.Start()
	p.t.Cleanup(server.Close)
	return server.URL + "/.git", func() string {
		return strings.TrimSpace(p.Shell(0, "git add upgrades && git commit -qm tree && git rev-parse HEAD").Stdout)
	}
}

func TestRerunBringsAFixFromGitIntoAToolbox(t *testing.T) {
	p := newPlace(t)
	url, commit := serveGit(p)
	p.Write("upgrades/v1.1/apply/10-app.sh", "[ ! -e /usr/local/bin/step ]\ntouch \"$HOME/writable\"\nexit 7\n")
	source := []pipelinev1.WorkspaceBinding{{Name: "source", EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	failed := p.start("step-upgrade", source, "to=v1.1", "install=true", "toolbox="+busybox(), "git-url="+url, "git-revision="+commit())
	p.ends(failed, false)
	harness.Contains(t, p.logs(failed), "checked out ", "exit 7")
	p.Step(0, "status").Says("step rerun")
	p.Step(1, "rerun", "--follow").Says("stopped at apply/10-app.sh", "Left out the one-off params: install")

	p.Write("upgrades/v1.1/apply/10-app.sh", "busybox true\n")
	fix := commit()[:7]
	// The record's cluster is named by one flag, and Tekton's by another.
	p.Shell(0, `step rerun --follow --tekton-kubeconfig "$KUBECONFIG" --revision `+fix).Says("It succeeded.")
	p.Step(0, "check", "--to", "v1.1", "--revision", fix)
	p.Step(3, "rerun")
}

// claim binds a new volume on the node as the source. Not every cluster has a provisioner.
func (p *place) claim() []pipelinev1.WorkspaceBinding {
	offered(p.t, "TEST_LAB", "the lab, whose node shares this machine's folders")
	folder := p.t.TempDir()
	harness.Must(p.t, os.Chmod(folder, 0o777))
	p.Write("volume.yaml", fmt.Sprintf(`apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: "", hostPath: {path: %[2]q}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: source}
spec: {volumeName: %[1]s, accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
`, p.Namespace, folder))
	p.Kubectl("create", "-f", "volume.yaml")
	p.t.Cleanup(func() {
		_ = p.core.CoreV1().PersistentVolumes().Delete(context.Background(), p.Namespace, metav1.DeleteOptions{})
	})
	return []pipelinev1.WorkspaceBinding{{Name: "source", PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "source"}}}
}

func TestARerunDeploysWhatPrepareEdited(t *testing.T) {
	p := newPlace(t, "v1.1/migrate/2-schema.sh")
	url, commit := serveGit(p)
	p.Write("config.yaml", "old")
	p.Write("upgrades/v1.1/prepare/1-edit.sh", "printf new >config.yaml\n")
	p.Write("upgrades/v1.1/apply/3-app.sh", `kubectl -n "$NS" create configmap deployed --from-file=config=config.yaml`)
	p.Shell(0, "git add config.yaml")
	revision := commit()
	p.Step(0, "baseline", "v1.0")
	p.set("fail-2-schema")
	p.ends(p.start("step-upgrade", p.claim(), "to=v1.1", "git-url="+url, "git-revision="+revision), false)
	p.Step(0, "status").Says("stopped at migrate/2-schema.sh", "Tree: commit "+revision[:12])
	p.unset("fail-2-schema")
	p.Step(0, "rerun", "--follow")
	harness.Equal(t, "the deployed config", p.Kubectl("get", "configmap/deployed", "-o", "jsonpath={.data.config}"), "new")
}

// runTask runs a TaskRun to its successful end, and returns its results.
func (p *place) runTask(spec pipelinev1.TaskRunSpec) string {
	spec.ServiceAccountName, spec.Workspaces = "step", []pipelinev1.WorkspaceBinding{p.tree()}
	runs := p.tekton.TaskRuns(p.Namespace)
	run, err := runs.Create(p.t.Context(), &pipelinev1.TaskRun{ObjectMeta: metav1.ObjectMeta{GenerateName: "task-"}, Spec: spec}, metav1.CreateOptions{})
	harness.Must(p.t, err)
	harness.Slowly(p.t, run.Name, func() bool {
		run, err = runs.Get(p.t.Context(), run.Name, metav1.GetOptions{})
		harness.Must(p.t, err)
		if len(run.Status.Conditions) > 0 && strings.Contains(run.Status.Conditions[0].Message, "image") {
			p.t.Fatal(run.Status.Conditions[0].Message)
		}
		return run.IsDone()
	})
	if !run.IsSuccessful() {
		p.t.Fatal(run.Status.Conditions[0].Message)
	}
	return fmt.Sprint(run.Status.Results)
}

func TestTaskAndStepActionAlone(t *testing.T) {
	p := newPlace(t, release()...)
	p.Step(0, "baseline", "v1.0")
	harness.Contains(t, p.runTask(pipelinev1.TaskRunSpec{TaskRef: &pipelinev1.TaskRef{Name: "step"}, Params: params("command=prepare", "to=v1.1")}), "prepared")

	var sample pipelinev1.TaskRun
	harness.Must(t, yaml.UnmarshalStrict([]byte(p.Read("stepactions/step/samples/taskrun.yaml")), &sample))
	harness.Contains(t, p.runTask(sample.Spec), "v1.1.0")
	p.ran("1-check-1", "2-backup-1", "3-schema-1", "4-app-1")
	p.Step(0, "history").Says("TaskRun " + p.Namespace + "/task-")
}

func TestComponentsMoveTogether(t *testing.T) {
	p := newPlace(t)
	source := []pipelinev1.WorkspaceBinding{p.tree("examples/providers")}
	var runs []string
	components := []string{"infra", "core", "bootstrap"}
	for _, name := range components {
		p.Step(0, "baseline", "v1.0", "-n", p.Namespace, "--dir", "examples/providers/"+name)
	}
	for _, name := range components {
		runs = append(runs, p.start("step-upgrade", source, "to=v1.1", "namespace="+p.Namespace, "dir=examples/providers/"+name))
		if len(runs) == 1 {
			harness.Slowly(t, "the first to be held", func() bool { return strings.Contains(p.logs(runs[0]), "is held") })
		}
	}
	for _, run := range runs {
		harness.Equal(t, "version", p.ends(run, true)["version"], "v1.1.0")
	}
}
