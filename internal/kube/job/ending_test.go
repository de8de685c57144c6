package job_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/test/harness"
)

func TestProgress(t *testing.T) {
	type fields = map[string]any
	complete := fields{"conditions": []any{fields{"type": "Complete", "status": "True"}}}
	for name, c := range map[string]struct {
		spec, status fields
		pods         pods.Census
		want         job.Progress
	}{
		"no pod yet":                    {want: job.Unstarted},
		"a pod that cannot start":       {status: fields{"active": int64(1)}, pods: pods.Census{All: 1}, want: job.Unstarted},
		"a pod that cannot be seen":     {status: fields{"active": int64(1)}, want: job.AtWork},
		"a container that runs":         {pods: pods.Census{All: 1, Started: 1, Running: 1}, want: job.AtWork},
		"between two tries":             {status: fields{"failed": int64(1)}, want: job.AtWork},
		"a container that has restarts": {pods: pods.Census{All: 1, Started: 1}, want: job.AtWork},
		"complete":                      {status: complete, want: job.Ended},
		"complete, with a pod left":     {status: complete, pods: pods.Census{All: 1, Started: 1, Running: 1}, want: job.AtWork},
		"suspended":                     {spec: fields{"suspend": true}, want: job.Ended},
	} {
		live := &unstructured.Unstructured{Object: fields{"kind": "Job", "spec": c.spec, "status": c.status}}
		harness.Equal(t, name, job.ProgressOf(live, c.pods), c.want)
	}
}
