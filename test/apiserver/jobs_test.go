package apiserver_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/test/harness"
)

// awaitNewJob waits for a Job of that name that has no status yet.
func awaitNewJob(s *harness.Site, name string) {
	s.T.Helper()
	harness.Eventually(s.T, "a new Job "+name, func() bool {
		job, err := server.Client.BatchV1().Jobs(s.Namespace).Get(s.T.Context(), name, metav1.GetOptions{})
		return err == nil && job.Status.StartTime == nil
	})
}

func endNextJob(s *harness.Site, name, how string) {
	s.T.Helper()
	awaitNewJob(s, name)
	endJob(s, name, how)
}

func setJobStatus(s *harness.Site, status string) {
	s.T.Helper()
	_, err := server.Client.BatchV1().Jobs(s.Namespace).Patch(s.T.Context(), "convert", types.MergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
	harness.Must(s.T, err)
}

// inMaintenance is a site whose runner was killed as it waited for the Job "convert", with the service stopped.
func inMaintenance(t *testing.T, step string) *harness.Site {
	s := manifests(t)
	applyAs(s, replicated("web", 3))
	s.Write("upgrades/v1.1/migrate/10-stop.yaml", scale("0"))
	s.Write("upgrades/v1.1/migrate/20-convert.yaml", step)
	s.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write("upgrades/v1.1/chart/templates/job.yaml", truthJob("convert", "helm.sh/hook: pre-install", ""))
	s.Write("upgrades/v1.1/migrate/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+scale("previous"))
	runner := s.Start("upgrade", "--to", "v1.1")
	awaitNewJob(s, "convert")
	runner.Signal(syscall.SIGKILL)
	runner.Wait()
	return s.With("STEP_WAIT=1m")
}

func TestNothingRunsBesideAJobThatStillWorks(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{"a manifest's": truthJob("convert", "", ""), "a hook's": helmStep("")} {
		t.Run(name, func(t *testing.T) {
			s := inMaintenance(t, step)
			setJobStatus(s, `{"active":1,"ready":1,"startTime":"2026-01-01T00:00:00Z"}`)

			// The record knows of the Job, so no tree is needed.
			s.Elsewhere().Step(3, "abort", "--restored", "--reason", "restored").Says("Job "+s.Namespace+"/convert", "in effect", "migrate/10-stop.yaml")

			const start = "upgrades/v1.1/migrate/90-start.yaml"
			patient := s.Read(start)
			s.Write(start, "# step: timeout 1s\n"+patient)
			s.Write("upgrades/v1.1/migrate/20-convert.yaml", truthJob("renamed", "", ""))
			s.Step(1, "undo", "--owed").Says("migrate/90-start.yaml has not run", "/convert")
			harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "0")

			s.Write(start, patient)
			undo := s.Start("undo", "--owed")
			setJobStatus(s, strings.TrimSuffix(strings.Replace(jobStatus("Complete"), `{"status": {`, `{"active": 0, "ready": 0, `, 1), "}"))
			undo.Exits(0)
			harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "3")
			s.Step(0, "abort", "--restored", "--reason", "restored")
		})
	}
}

func TestAJobThatNeverStartedIsStopped(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"undo --owed", "abort --restored --reason restored"} {
		t.Run(command, func(t *testing.T) {
			s := inMaintenance(t, truthJob("convert", "", ""))
			s.Step(0, strings.Fields(command)...).Says("/convert has never started a container, so it is stopped")
			harness.Equal(t, "the Jobs", s.Kubectl("get", "jobs", "-o", "name"), "")
		})
	}
}

func TestAnUndoInItsTurnWaitsForAJobThatNobodyAwaited(t *testing.T) {
	s := manifests(t)
	s.Scripts("v1.1/migrate/10-stop.sh")
	s.Write("upgrades/v1.1/migrate/05-before.yaml", "# step: no-wait\n"+truthJob("before", "", ""))
	s.Write("upgrades/v1.1/migrate/20-convert.yaml", "# step: no-wait\n"+truthJob("convert", "", ""))
	s.Script("v1.1/migrate/90-start.sh", "# step: undoes migrate/10-stop.sh")
	runner := s.Start("upgrade", "--to", "v1.1")
	runner.AwaitLog("/convert to end")
	s.Ran("migrate/10-stop.sh")
	endJob(s, "convert", "Complete")
	runner.Exits(0)
	s.Ran("migrate/90-start.sh")
}

func TestAJobGetsItsTTLOnceItsOutcomeIsOnRecord(t *testing.T) {
	s := inMaintenance(t, truthJob("convert", "", "ttlSecondsAfterFinished: 300,"))
	endJob(s, "convert", "Complete")
	first := uid(s, "job/convert")
	harness.Equal(t, "the TTL", field(s, "job/convert", ".spec.ttlSecondsAfterFinished"), "")
	s.Step(0, "upgrade")
	harness.Equal(t, "the Job and its TTL", field(s, "job/convert", ".metadata.uid} {.spec.ttlSecondsAfterFinished"), first+" 300")
}

func TestACompletedJobRunsAgainIfAPatchChangesIt(t *testing.T) {
	s := manifests(t)
	const step = "upgrades/v1.1/apply/10-app.yaml"
	s.Write(step, truthJob("schema", "", "")+truthJob("broken", "", ""))
	runner := s.Start("upgrade", "--to", "v1.1")
	endNextJob(s, "schema", "Complete")
	endNextJob(s, "broken", "Failed")
	runner.Exits(1)
	s.Write(step, strings.Replace(truthJob("schema", "", ""), "image: c", "image: fixed", 1))
	runner = s.Start("upgrade", "--to", "v1.1.1")
	endNextJob(s, "schema", "Complete")
	runner.Exits(0)
	harness.Equal(t, "the image", field(s, "job/schema", "..image"), "fixed")
}

func TestAJobThatGetsNoPodShowsWhy(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/migrate/10-convert.yaml", truthJob("convert", "", ""))
	runner := s.Start("upgrade", "--to", "v1.1")
	awaitNewJob(s, "convert")
	for name, about := range map[string]string{"ours": uid(s, "job/convert"), "older": "that-of-an-earlier-job"} {
		applyAs(s, object("Event", name, "", fmt.Sprintf("reason: FailedCreate\nmessage: no account %s\ninvolvedObject: {namespace: %s, uid: %s}", name, s.Namespace, about)))
	}
	runner.AwaitLog("it has no pod: no account ours")
}

func TestAnUndoWaitsForAPodThatStillWorks(t *testing.T) {
	s := manifests(t)
	applyAs(s, object("ServiceAccount", "default", "", ""))
	s.Scripts("v1.1/migrate/10-stop.sh")
	s.Write("upgrades/v1.1/migrate/20-convert.yaml", noWait(object("Pod", "convert", "", "spec: {restartPolicy: Never, containers: [{name: c, image: c}]}")))
	s.Script("v1.1/migrate/90-start.sh", "# step: undoes migrate/10-stop.sh")
	runner := s.Start("upgrade", "--to", "v1.1")
	runner.AwaitLog("/convert to end")
	s.Ran("migrate/10-stop.sh")
	s.Kubectl("patch", "pod/convert", "--subresource", "status", "-p", `{"status":{"phase":"Succeeded"}}`)
	runner.Exits(0)
	s.Ran("migrate/90-start.sh")
}
