package readiness_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/test/harness"
)

func TestAPhaseDecidesWhereNoConditionDoes(t *testing.T) {
	for _, c := range []struct {
		kind, phase, ready string
		want               readiness.State
	}{
		{"Backup", "Failed", "", readiness.Failed},
		{"Backup", "PartiallyFailed", "", readiness.Failed},
		{"Backup", "FailedValidation", "", readiness.Failed},
		{"Database", "ERROR", "", readiness.Failed},
		{"Backup", "InProgress", "", readiness.Waiting},
		{"Backup", "WaitingForPluginOperations", "", readiness.Waiting},
		{"Backup", "running", "", readiness.Waiting},
		{"Database", "Pending", "", readiness.Waiting},
		{"Backup", "Completed", "", readiness.Ready},
		{"Database", "Running", "", readiness.Ready},
		{"Database", "Cluster in healthy state", "", readiness.Ready},
		{"Database", "Pending", "True", readiness.Ready},
		{"Database", "Failed", "True", readiness.Ready},
	} {
		status := map[string]any{"phase": c.phase}
		if c.ready != "" {
			status["conditions"] = []any{map[string]any{"type": "Ready", "status": c.ready}}
		}
		live := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": c.kind, "status": status}}
		harness.Equal(t, fmt.Sprint(c), readiness.Judge(readiness.Subject{Want: live, Applied: live, Live: live}).State, c.want)
	}
}
