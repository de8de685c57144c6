package server

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
)

// This file writes the statuses with which the simulated controllers report objects as ready.

// fields is a part of an object.
type fields = map[string]any

func holding(reason string, names ...string) (conditions []any) {
	for _, name := range names {
		conditions = append(conditions, fields{"type": name, "status": "True", "reason": reason})
	}
	return conditions
}

// counting is a status in which each of the named fields counts that many pods.
func counting(u *unstructured.Unstructured, pods int64, names ...string) fields {
	status := fields{"observedGeneration": u.GetGeneration()}
	for _, name := range names {
		status[name] = pods
	}
	return status
}

func replicas(u *unstructured.Unstructured, names ...string) fields {
	pods, _, _ := unstructured.NestedInt64(u.Object, "spec", "replicas")
	return counting(u, pods, append(names, "replicas", "readyReplicas", "availableReplicas")...)
}

func with(status, more fields) fields {
	maps.Copy(status, more)
	return status
}

// statusOf gives the fields that a ready object of a built-in kind has in its status. It is nil for a kind that needs none.
func statusOf(kind string) func(u *unstructured.Unstructured) fields {
	switch kind {
	case "Deployment.apps":
		return func(u *unstructured.Unstructured) fields {
			return with(replicas(u, "updatedReplicas"), fields{"conditions": holding("NewReplicaSetAvailable", "Available", "Progressing")})
		}
	case "StatefulSet.apps":
		return func(u *unstructured.Unstructured) fields {
			return with(replicas(u, "currentReplicas", "updatedReplicas"), fields{"currentRevision": Manager, "updateRevision": Manager})
		}
	case "ReplicaSet.apps", "ReplicationController":
		return func(u *unstructured.Unstructured) fields { return replicas(u, "fullyLabeledReplicas") }
	case "DaemonSet.apps":
		return func(u *unstructured.Unstructured) fields {
			return counting(u, 1, "desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable")
		}
	case "Job.batch":
		return jobStatus
	case "Pod":
		return podStatus
	case "PersistentVolumeClaim":
		return func(*unstructured.Unstructured) fields { return fields{"phase": "Bound"} }
	case "Service":
		return serviceStatus
	}
	return nil
}

func jobStatus(u *unstructured.Unstructured) fields {
	if suspended, _, _ := unstructured.NestedBool(u.Object, "spec", "suspend"); suspended || conditionOf(u, "Failed") == "True" {
		return nil
	}
	completions, _, _ := unstructured.NestedInt64(u.Object, "spec", "completions")
	now := kube.Text(u.Object, "metadata", "creationTimestamp")
	return fields{
		"startTime":      now,
		"completionTime": now,
		"succeeded":      max(1, completions),
		"conditions":     holding("CompletionsReached", "SuccessCriteriaMet", "Complete"),
	}
}

func podStatus(u *unstructured.Unstructured) fields {
	if kube.Text(u.Object, "spec", "restartPolicy") != "Always" {
		return fields{"phase": "Succeeded"}
	}
	return fields{"phase": "Running", "conditions": holding("Ready", "PodScheduled", "Initialized", "ContainersReady", "Ready")}
}

func serviceStatus(u *unstructured.Unstructured) fields {
	if kube.Text(u.Object, "spec", "type") != "LoadBalancer" {
		return nil
	}
	const forDocumentation = "192.0.2.1"
	return fields{"loadBalancer": fields{"ingress": []any{fields{"ip": forDocumentation, "ipMode": "VIP"}}}}
}

func (s *Server) reportBuiltIn(ctx context.Context, e *entry) error {
	u := e.object()
	before, _, _ := unstructured.NestedMap(u.Object, "status")
	after := with(with(fields{}, before), statusOf(e.kind())(u))
	if len(after) == 0 || reflect.DeepEqual(before, after) {
		return nil
	}
	u.Object["status"] = after
	return s.store.replace(ctx, e, u)
}

// reportCustom gives a custom resource the condition Ready and its count of replicas, unless another client has written its status.
// It goes through the API server, which drops or refuses what the kind's schema does not allow.
func (s *Server) reportCustom(ctx context.Context, e *entry) {
	u := e.object()
	othersStatus := func(m metav1.ManagedFieldsEntry) bool { return m.Subresource == "status" && m.Manager != Manager }
	if slices.ContainsFunc(u.GetManagedFields(), othersStatus) {
		return
	}
	// Its key is /registry/GROUP/PLURAL/…
	path := strings.Split(string(e.key), "/")
	resource := u.GroupVersionKind().GroupVersion().WithResource(path[3])
	definition := s.store.get(key("/registry/apiextensions.k8s.io/customresourcedefinitions/" + resource.GroupResource().String()))
	if definition == nil {
		return
	}
	for _, v := range definition.versions() {
		if v.Name != resource.Version || v.Subresources.Status == nil {
			continue
		}
		ready := fields{
			"type":               "Ready",
			"status":             "True",
			"reason":             "StepTest",
			"message":            "",
			"lastTransitionTime": kube.Text(u.Object, "metadata", "creationTimestamp"),
		}
		patch := fields{"status": fields{"observedGeneration": u.GetGeneration(), "conditions": []any{ready}}}
		if scale := v.Subresources.Scale; scale != nil {
			count, _, _ := unstructured.NestedInt64(u.Object, strings.Split(scale.SpecReplicasPath, ".")[1:]...)
			_ = unstructured.SetNestedField(patch, count, strings.Split(scale.StatusReplicasPath, ".")[1:]...)
		}
		body, _ := json.Marshal(patch)
		api := s.client.Resource(resource).Namespace(u.GetNamespace())
		_, _ = api.Patch(ctx, u.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: Manager}, "status")
	}
}
