package tekton

import (
	"fmt"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"sigs.k8s.io/yaml"
)

func TestARerunKeepsSkipsAndDropsOneOffs(t *testing.T) {
	var old pipelinev1.PipelineRun
	if err := yaml.Unmarshal([]byte(`
metadata: {name: up, labels: {team: a, tekton.dev/pipeline: step-upgrade}}
spec:
  status: Cancelled
  params:
    - {name: to, value: v1.1}
    - {name: install, value: "true"}
    - {name: force-conflicts, value: "true"}
    - {name: force, value: "true"}
    - {name: skip, value: migrate/10-a.sh}
    - {name: reason, value: why}
    - {name: git-revision, value: main}
`), &old); err != nil {
		t.Fatal(err)
	}
	run, dropped, err := copyForRerun(&old, "abc1234")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(run.GenerateName, run.Labels, run.Spec.Status, dropped)
	for _, param := range run.Spec.Params {
		got += fmt.Sprintf(" %s=%s", param.Name, param.Value.StringVal)
	}
	if want := "up-r-map[team:a][install force-conflicts] to=v1.1 force=true skip=migrate/10-a.sh reason=why revision=abc1234"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
