package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// This file names what step and Helm note on objects.

// What step itself notes on objects.
const (
	AnnotationPrefix = "step.upgrade/"
	// HashStamp and RunStamp are on versioned objects and Jobs.
	HashStamp = AnnotationPrefix + "hash"
	RunStamp  = AnnotationPrefix + "run"
	// WrittenStamp is the hash of a Job as its manifest has it, before its references are pointed at versions.
	WrittenStamp = AnnotationPrefix + "written"
	// ReplicasStamp is where a Scale action keeps the count that it has changed.
	ReplicasStamp = AnnotationPrefix + "replicas-before"
	// RestartStamp is what a Restart action changes in a workload's pod template.
	RestartStamp = AnnotationPrefix + "restarted"
)

// InventoryLabel is on the ConfigMaps of an inventory, and names its component.
const InventoryLabel = AnnotationPrefix + "inventory"

// What Helm notes on a release's objects.
const (
	HelmNameAnnotation      = "meta.helm.sh/release-name"
	HelmNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// HelmReleaseOf is the release that an object is marked with. Its Name is empty if there is none.
func HelmReleaseOf(live metav1.Object) types.NamespacedName {
	annotations := live.GetAnnotations()
	return types.NamespacedName{Namespace: annotations[HelmNamespaceAnnotation], Name: annotations[HelmNameAnnotation]}
}

// KeepAnnotation spares an object from being deleted, unless an action names it.
const KeepAnnotation = AnnotationPrefix + "keep"
