package object

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// Kind names a kind as Kind.group, or Kind for the core group.
type Kind string

// The kinds that get special care.
const (
	Job             Kind = "Job.batch"
	Pod             Kind = "Pod"
	Secret          Kind = "Secret"
	Namespace       Kind = "Namespace"
	Definition      Kind = "CustomResourceDefinition.apiextensions.k8s.io"
	ReplicaSet      Kind = "ReplicaSet.apps"
	Deployment      Kind = "Deployment.apps"
	StatefulSet     Kind = "StatefulSet.apps"
	Service         Kind = "Service"
	ServiceAccount  Kind = "ServiceAccount"
	Quota           Kind = "ResourceQuota"
	LimitRange      Kind = "LimitRange"
	ClusterRole     Kind = "ClusterRole.rbac.authorization.k8s.io"
	APIService      Kind = "APIService.apiregistration.k8s.io"
	MutatingHooks   Kind = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
	ValidatingHooks Kind = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
)

// KindOf is an object's kind.
func KindOf(u *unstructured.Unstructured) Kind {
	return Kind(u.GroupVersionKind().GroupKind().String())
}

// IsCustom reports an object of a kind that Kubernetes itself does not serve.
func IsCustom(u *unstructured.Unstructured) bool {
	return !kube.BuiltInGroup(u.GroupVersionKind().Group)
}

// Workload is a built-in kind that holds a pod's spec.
type Workload struct {
	schema.GroupVersionKind
	// PodSpec is the dotted path of that spec.
	PodSpec string
}

// PodMetadata is the dotted path of the metadata beside the pod's spec.
func (w Workload) PodMetadata() string { return strings.TrimSuffix(w.PodSpec, "spec") + "metadata" }

// Workloads lists them all.
func Workloads() []Workload {
	const template = "spec.template.spec"
	kind := schema.FromAPIVersionAndKind
	return []Workload{
		{kind("v1", "Pod"), "spec"},
		{kind("v1", "ReplicationController"), template},
		{kind("apps/v1", "Deployment"), template},
		{kind("apps/v1", "ReplicaSet"), template},
		{kind("apps/v1", "StatefulSet"), template},
		{kind("apps/v1", "DaemonSet"), template},
		{kind("batch/v1", "Job"), template},
		{kind("batch/v1", "CronJob"), "spec.jobTemplate." + template},
	}
}

// WorkloadOf finds an object's kind among the workloads.
func WorkloadOf(u *unstructured.Unstructured) (Workload, bool) {
	if IsCustom(u) {
		return Workload{}, false
	}
	return WorkloadNamed(u.GetKind())
}

// WorkloadNamed finds a kind among the workloads, whatever its group.
func WorkloadNamed(kind string) (Workload, bool) {
	for _, w := range Workloads() {
		if w.Kind == kind {
			return w, true
		}
	}
	return Workload{}, false
}

// Misspelt explains a kind that a built-in group does not have, where it resembles one that it has or belongs in another.
// It is empty for any other, which may be newer than this build.
func Misspelt(kind schema.GroupVersionKind) string {
	known := scheme.Scheme.Recognizes(kind) || len(scheme.Scheme.VersionsForGroupKind(kind.GroupKind())) > 0
	if known || !scheme.Scheme.IsGroupRegistered(kind.Group) {
		return ""
	}
	var homes []string
	for other := range scheme.Scheme.AllKnownTypes() {
		alike := strings.EqualFold(other.Kind, kind.Kind) || (steps.IsTypo(kind.Kind, other.Kind) && !strings.HasSuffix(other.Kind, "List"))
		if alike && other.Group == kind.Group {
			return fmt.Sprintf("%s has no such kind; did you mean %s?", kind.GroupVersion(), other.Kind)
		}
		stable := !strings.Contains(other.Version, "a") // neither alpha nor beta
		if other.Kind == kind.Kind && stable && !strings.Contains(kind.Group, ".") {
			homes = append(homes, other.GroupVersion().String())
		}
	}
	if homes == nil {
		return ""
	}
	return fmt.Sprintf("%s has no such kind; it is in %s", kind.GroupVersion(), slices.Max(homes))
}

// ScaleTarget is the workload that an autoscaler scales, and zero for any other object. It knows KEDA's kind too.
func ScaleTarget(u *unstructured.Unstructured) kube.Ref {
	if u.GetKind() != "HorizontalPodAutoscaler" && KindOf(u) != "ScaledObject.keda.sh" {
		return kube.Ref{}
	}
	return kube.Ref{
		Kind:      cmp.Or(kube.Text(u.Object, "spec", "scaleTargetRef", "kind"), "Deployment"),
		Namespace: u.GetNamespace(),
		Name:      kube.Text(u.Object, "spec", "scaleTargetRef", "name"),
	}
}
