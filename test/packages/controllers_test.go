package packages_test

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/test/harness"
)

// actAsControllers reports the site's workloads as ready, its Jobs as complete and its claims as bound, until the test ends.
func actAsControllers(s *harness.Site) {
	ctx := s.T.Context()
	deployments := server.Client.AppsV1().Deployments(s.Namespace)
	jobs := server.Client.BatchV1().Jobs(s.Namespace)
	claims := server.Client.CoreV1().PersistentVolumeClaims(s.Namespace)
	// A write that fails is made again in the next round.
	go func() {
		for clock.Sleep(ctx, 100*time.Millisecond) == nil {
			if list, err := deployments.List(ctx, metav1.ListOptions{}); err == nil {
				for _, d := range list.Items {
					n := *d.Spec.Replicas
					d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
					d.Status.Conditions = []appsv1.DeploymentCondition{
						{Type: appsv1.DeploymentAvailable, Status: "True"},
						{Type: appsv1.DeploymentProgressing, Status: "True", Reason: "NewReplicaSetAvailable"},
					}
					_, _ = deployments.UpdateStatus(ctx, &d, metav1.UpdateOptions{})
				}
			}
			if list, err := jobs.List(ctx, metav1.ListOptions{}); err == nil {
				for _, j := range list.Items {
					j.Status = batchv1.JobStatus{StartTime: &j.CreationTimestamp, CompletionTime: &j.CreationTimestamp, Succeeded: 1}
					j.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobSuccessCriteriaMet, Status: "True"}, {Type: batchv1.JobComplete, Status: "True"}}
					_, _ = jobs.UpdateStatus(ctx, &j, metav1.UpdateOptions{})
				}
			}
			if list, err := claims.List(ctx, metav1.ListOptions{}); err == nil {
				for _, c := range list.Items {
					c.Status.Phase = "Bound"
					_, _ = claims.UpdateStatus(ctx, &c, metav1.UpdateOptions{})
				}
			}
		}
	}()
}
