//go:build e2e

package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// bareTasks is a Pipeline of the same shape as ours, whose tasks do nothing.
const bareTasks = `apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: bare}
spec:
  tasks:
    - name: prepare
      taskSpec: &task
        steps:
          - image: %s
            command: ["true"]
            securityContext: {runAsNonRoot: true, runAsUser: 65532, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
    - {name: migrate, runAfter: [prepare], taskSpec: *task}
    - {name: apply, runAfter: [migrate], taskSpec: *task}
  finally:
    - {name: status, taskSpec: *task}
`

func BenchmarkThePipelineWithNothingToDo(b *testing.B) {
	p := ownNamespace(b)
	p.install("v1.1/apply/10-app.sh")
	p.Step(0, "baseline", "v1.1")
	p.Write("bare.yaml", fmt.Sprintf(bareTasks, image()))
	p.Kubectl("create", "-f", "bare.yaml")
	source := []pipelinev1.WorkspaceBinding{p.tree()}
	timed := func(pipeline string, workspaces []pipelinev1.WorkspaceBinding, params ...string) time.Duration {
		start := time.Now()
		run := p.start(pipeline, workspaces, params...)
		stream, err := p.tekton.PipelineRuns(p.Namespace).Watch(b.Context(), metav1.SingleObject(metav1.ObjectMeta{Name: run, ResourceVersion: "0"}))
		harness.Must(b, err)
		defer stream.Stop()
		for event := range stream.ResultChan() {
			if seen, ok := event.Object.(*pipelinev1.PipelineRun); !ok || seen.IsDone() {
				break
			}
		}
		took := time.Since(start)
		p.ends(run, true)
		harness.Equal(b, "the pods", len(strings.Fields(p.Kubectl("get", "pods", "-l", "tekton.dev/pipelineRun="+run, "-o", "name"))), 4)
		return took
	}
	// The kubelet looks at its containers once a second, so by chance a task takes three seconds or four.
	// A median would jump by whole seconds. The mean of this many rounds moves by about 3%.
	const rounds = 21
	var ours, theirs time.Duration
	for range rounds {
		ours += timed("step-upgrade", source, "to=v1.1") / rounds
		theirs += timed("bare", nil) / rounds
	}
	harness.Row(b, float64(ours)/float64(theirs), 1.15, "ratio", fmt.Sprintf("%s beside %s", ours.Round(time.Millisecond), theirs.Round(time.Millisecond)))
}
