package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// BuiltInGroup reports an API group that Kubernetes itself serves.
func BuiltInGroup(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// Ref names an object for people. A cluster-scoped one has no Namespace.
type Ref struct{ Kind, Namespace, Name string }

// RefOf names an object.
func RefOf(u *unstructured.Unstructured) Ref {
	return Ref{Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()}
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Protected kinds hold data or other objects, so they are deleted only by name, and only by a Delete action.
func Protected(kind schema.GroupKind) bool {
	return slices.Contains([]string{"Namespace", "CustomResourceDefinition.apiextensions.k8s.io", "PersistentVolume", "PersistentVolumeClaim"}, kind.String())
}

// What step itself notes on objects.
const (
	AnnotationPrefix = "step.upgrade/"
	// HashStamp and RunStamp are on versioned objects and Jobs.
	HashStamp = AnnotationPrefix + "hash"
	RunStamp  = AnnotationPrefix + "run"
	// ReplicasStamp is where a Scale action keeps the count that it has changed.
	ReplicasStamp = AnnotationPrefix + "replicas-before"
)

// KeepAnnotation spares an object from pruning.
const KeepAnnotation = AnnotationPrefix + "keep"

// StripServerFields makes the output of kubectl get fit to apply.
func StripServerFields(u *unstructured.Unstructured) {
	delete(u.Object, "status")
	for _, name := range []string{"managedFields", "resourceVersion", "uid", "creationTimestamp", "generation", "selfLink", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(u.Object, "metadata", name)
	}
	for _, key := range []string{"kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision", HashStamp, RunStamp, ReplicasStamp} {
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", key)
	}
	if annotations, found, _ := unstructured.NestedMap(u.Object, "metadata", "annotations"); found && len(annotations) == 0 {
		u.SetAnnotations(nil)
	}
}

// WithoutServerFields is a copy of an object without what the server keeps about it.
func WithoutServerFields(u *unstructured.Unstructured) map[string]any {
	u = u.DeepCopy()
	StripServerFields(u)
	return u.Object
}

// Text is the text at a path of an object, or "".
func Text(object map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(object, path...)
	return text
}

// Stripped is a copy of an object without what the server keeps about it, and nil for nil.
func Stripped(u *unstructured.Unstructured) *unstructured.Unstructured {
	if u == nil {
		return nil
	}
	return &unstructured.Unstructured{Object: WithoutServerFields(u)}
}
