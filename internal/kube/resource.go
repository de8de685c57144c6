package kube

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// Resource is where the objects of one kind are served.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	HasStatus  bool
	HasScale   bool
}

// GroupKind is the kind of its objects.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Scope is the namespace, or "" for a kind that has none.
func (r Resource) Scope(namespace string) string {
	if r.Namespaced {
		return namespace
	}
	return ""
}

// Key is the address of one of its objects.
func (r Resource) Key(namespace, name string) Key {
	return Key{Resource: r, Namespace: r.Scope(namespace), Name: name}
}

// Key is the address of an object, which need not exist.
type Key struct {
	Resource        Resource
	Namespace, Name string
}

// Ref names the object for people.
func (k Key) Ref() Ref { return Ref{Kind: k.Resource.Kind, Namespace: k.Namespace, Name: k.Name} }

func coreResource(resource, kind string, namespaced bool) Resource {
	return Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource(resource), Kind: kind, Namespaced: namespaced}
}

// Pods is that resource. Like those below, every cluster has it.
func Pods() Resource { return coreResource("pods", "Pod", true) }

// ConfigMaps is that resource.
func ConfigMaps() Resource { return coreResource("configmaps", "ConfigMap", true) }

// Secrets is that resource.
func Secrets() Resource { return coreResource("secrets", "Secret", true) }

// Events is that resource.
func Events() Resource { return coreResource("events", "Event", true) }

// Jobs is that resource.
func Jobs() Resource {
	return Resource{GroupVersionResource: schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, Kind: "Job", Namespaced: true, HasStatus: true}
}

// Quotas is the resource of ResourceQuotas.
func Quotas() Resource { return coreResource("resourcequotas", "ResourceQuota", true) }

// Claims is the resource of PersistentVolumeClaims.
func Claims() Resource { return coreResource("persistentvolumeclaims", "PersistentVolumeClaim", true) }

// Volumes is the resource of PersistentVolumes.
func Volumes() Resource { return coreResource("persistentvolumes", "PersistentVolume", false) }

// Namespaces is that resource.
func Namespaces() Resource { return coreResource("namespaces", "Namespace", false) }

// Definitions is the resource of CRDs.
func Definitions() Resource {
	return Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		Kind:                 "CustomResourceDefinition",
	}
}

// Definition is the address of the CRD of a custom resource.
func (r Resource) Definition() Key { return Definitions().Key("", r.GroupResource().String()) }

// Autoscalers is the resource of HorizontalPodAutoscalers.
func Autoscalers() Resource {
	return Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"},
		Kind:                 "HorizontalPodAutoscaler",
		Namespaced:           true,
	}
}

// Workload is how the record names it.
func (k Key) Workload() checkpoint.Workload {
	return checkpoint.Workload{Kind: k.Resource.GroupKind().String(), Namespace: k.Namespace, Name: k.Name}
}

// Digest identifies it in the record, without its name.
func (k Key) Digest() steps.Digest { return steps.DigestOf(fmt.Sprint(k.Workload())) }
