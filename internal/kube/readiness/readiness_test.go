package readiness_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/kube/readiness"
)

func TestJudge(t *testing.T) {
	const (
		waiting, ready, failed = readiness.Waiting, readiness.Ready, readiness.Failed

		custom = "apiVersion: example.com/v1, kind: Thing, "
		apps   = "apiVersion: apps/v1, kind: "
		pod    = "apiVersion: v1, kind: Pod, "
	)
	condition := func(fields string) string { return custom + "status: {conditions: [{" + fields + "}]}" }
	for name, c := range map[string]struct {
		object string
		want   readiness.State
	}{
		"no status at all":              {custom + "spec: {}", ready},
		"Ready":                         {condition(`type: Ready, status: "True", observedGeneration: 2`), ready},
		"Ready for an older generation": {condition(`type: Ready, status: "True", observedGeneration: 1`), waiting},
		"an older status":               {custom + "status: {observedGeneration: 1}", waiting},
		"a generation as text":          {custom + `status: {observedGeneration: "2"}`, ready},
		"not Available":                 {condition(`type: Available, status: "False"`), waiting},
		"not Succeeded":                 {condition(`type: Succeeded, status: "False"`), failed},
		"Succeeded is unknown":          {condition(`type: Succeeded, status: Unknown`), waiting},
		"Ready, but not Synced":         {condition(`type: Ready, status: "True"}, {type: Synced, status: "False"`), waiting},
		"Accepted, not yet Programmed":  {condition(`type: Accepted, status: "True"}, {type: Programmed, status: "False"`), waiting},
		"Stalled":                       {condition(`type: Stalled, status: "True", observedGeneration: 2`), failed},
		"Stalled before the fix": {
			condition(`type: Stalled, status: "True", observedGeneration: 1}, {type: Ready, status: "False", observedGeneration: 1`),
			waiting,
		},
		"a flag that is false": {custom + "status: {ready: false}", waiting},
		"an APIService that is down": {
			`apiVersion: apiregistration.k8s.io/v1, kind: APIService, status: {conditions: [{type: Available, status: "False"}]}`,
			waiting,
		},
		"a run-once Pod that runs": {
			pod + `spec: {restartPolicy: Never}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`,
			waiting,
		},
		"one that has ended": {pod + "spec: {restartPolicy: OnFailure}, status: {phase: Succeeded}", ready},
		"a serving Pod": {
			pod + `spec: {restartPolicy: Always}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`,
			ready,
		},
		"a deadline from before the fix": {apps + `Deployment, spec: {replicas: 1, progressDeadlineSeconds: 600},
			status: {observedGeneration: 2, conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}`, waiting},
		"a deadline that has passed again": {apps + `Deployment, spec: {replicas: 1, progressDeadlineSeconds: 5},
			status: {observedGeneration: 2, conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}`, failed},
		"a paused Deployment": {apps + "Deployment, spec: {paused: true, replicas: 1}", ready},
		"OnDelete, with old pods": {apps + `DaemonSet, spec: {updateStrategy: {type: OnDelete}},
			status: {observedGeneration: 2, desiredNumberScheduled: 2, numberAvailable: 2}`, ready},
		"OnDelete, with no pod ready": {
			apps + "StatefulSet, spec: {replicas: 1, updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, replicas: 1}",
			waiting,
		},
		"a partition that is rolled out": {apps + `StatefulSet, spec: {replicas: 3, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}},
			status: {observedGeneration: 2, replicas: 3, readyReplicas: 3, updatedReplicas: 1}`, ready},
		"a ReplicationController without pods": {
			"apiVersion: v1, kind: ReplicationController, spec: {replicas: 1}, status: {observedGeneration: 2}",
			waiting,
		},
	} {
		var live unstructured.Unstructured
		if err := yaml.Unmarshal([]byte("{metadata: {name: a, generation: 2}, "+c.object+"}"), &live); err != nil {
			t.Fatal(name, err)
		}
		subject := readiness.Subject{
			Want:      &live,
			Applied:   &live,
			Live:      &live,
			Waited:    time.Minute,
			HasStatus: true,
			BuiltIn:   live.GetKind() != "Thing",
		}
		if got := readiness.Judge(subject); got.State != c.want {
			t.Errorf("%s: got %+v, want state %d", name, got, c.want)
		}
	}
}
