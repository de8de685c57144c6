package apiserver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/step-upgrade/step/test/harness"
)

// This file has the chart of the Helm tests, and what they look at.

const (
	shopStep  = "upgrades/v1.1/apply/10-shop.yaml"
	shopChart = "upgrades/v1.1/chart"
)

// writeChart writes version 1 or 2 of a chart. The second has a new field in its CRD, and drops an object and a key.
func writeChart(s *harness.Site, dir string, version int) {
	only := map[int]string{1: "old", 2: "new"}[version]
	s.Write(dir+"/Chart.yaml", fmt.Sprintf("{apiVersion: v2, name: shop, version: %d.0.0}", version))
	s.Write(dir+"/values.yaml", "greeting: hello\n")
	s.Write(dir+"/crds/notes.yaml", strings.Replace(storedIn(s, "v1"), "x-kubernetes-preserve-unknown-fields: true",
		"properties: {old: {type: string}"+map[int]string{2: ", new: {type: string}"}[version]+"}", 1))
	s.Write(dir+"/templates/all.yaml", fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {%[1]s: here, greeting: {{ .Values.greeting | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: %[1]s}
---
apiVersion: %[2]s.example.com/v1
kind: Note
metadata: {name: a}
%[1]s: here
`, only, s.Namespace))
}

// hookJob is a template of a Job that is labelled with what it does.
func hookJob(does, name, annotations string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata:
  name: %s
  labels: {does: %s}
  annotations: {%s}
spec:
  ttlSecondsAfterFinished: 0
  template: {spec: {restartPolicy: Never, containers: [{name: c, image: {{ .Values.greeting }}}]}}
`, name, does, annotations)
}

// writeHooks adds hooks of the usual shapes: a fixed name, a name with the revision in it, and one for two events.
func writeHooks(s *harness.Site, dir string) {
	s.Write(dir+"/templates/account.yaml", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: hooks, annotations:
  {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}}}`)
	s.Write(dir+"/templates/seed.yaml", hookJob("seed", "seed", "helm.sh/hook: post-install"))
	s.Write(dir+"/templates/migrate.yaml", hookJob("migrate", "migrate-{{ .Release.Revision }}", `helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded`))
	s.Write(dir+"/templates/notify.yaml", hookJob("notify", "notify", `helm.sh/hook: "pre-upgrade,post-upgrade,pre-delete,post-delete"`))
}

func helmStep(fields string) string { return action("Helm", "release: shop, chart: ../chart"+fields) }

// hookRuns stands in for the Job controller, which the test server lacks. It completes each Job, unless it is held.
type hookRuns struct {
	held  atomic.Bool
	mu    sync.Mutex
	count map[string]int
}

func completeJobs(s *harness.Site) *hookRuns {
	runs, jobs := &hookRuns{count: map[string]int{}}, server.Client.BatchV1().Jobs(s.Namespace)
	events, err := jobs.Watch(s.T.Context(), metav1.ListOptions{ResourceVersion: "0"})
	harness.Must(s.T, err)
	go func() {
		for event := range events.ResultChan() {
			job, isJob := event.Object.(*batchv1.Job)
			if !isJob || event.Type != watch.Added {
				continue
			}
			runs.mu.Lock()
			runs.count[job.Labels["does"]]++
			runs.mu.Unlock()
			if !runs.held.Load() {
				_, _ = jobs.Patch(context.Background(), job.Name, types.MergePatchType, []byte(jobStatus("Complete")), metav1.PatchOptions{}, "status")
			}
		}
	}()
	return runs
}

// String counts the Jobs that were created, by what they do.
func (r *hookRuns) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var parts []string
	for _, does := range slices.Sorted(maps.Keys(r.count)) {
		parts = append(parts, fmt.Sprint(does, "=", r.count[does]))
	}
	return strings.Join(parts, " ")
}

// revisions lists the statuses in the release's history, as the Helm program reads it.
func revisions(s *harness.Site, program string) string {
	s.T.Helper()
	var history []struct{ Status string }
	harness.Must(s.T, json.Unmarshal([]byte(s.Helm(program, "history", "shop", "-o", "json")), &history))
	var statuses []string
	for _, revision := range history {
		statuses = append(statuses, revision.Status)
	}
	return strings.Join(statuses, " ")
}

// isAt checks that the objects are those of a version of the chart.
func isAt(s *harness.Site, version int) {
	s.T.Helper()
	only := map[int]string{1: "old", 2: "new"}[version]
	harness.Equal(s.T, "ConfigMaps", versions(s), "app "+only)
	harness.Equal(s.T, "the keys", field(s, "cm/app", ".data.old}|{.data.new"), map[int]string{1: "here|", 2: "|here"}[version])
	harness.Equal(s.T, "the Note", field(s, "notes."+s.Namespace+".example.com/a", ".old}|{.new"), map[int]string{1: "here|", 2: "|here"}[version])
}

// jobStatus is the patch with which a Job's controller says that it is Complete or has Failed.
func jobStatus(how string) string {
	const now = `"2026-01-01T00:00:00Z"`
	if how == "Failed" {
		return `{"status": {"startTime": ` + now + `, "failed": 1, "conditions": [{"type": "FailureTarget", "status": "True"}, {"type": "Failed", "status": "True"}]}}`
	}
	return `{"status": {"startTime": ` + now + `, "completionTime": ` + now + `, "succeeded": 1, "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`
}
