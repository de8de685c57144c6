package kube

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/change"
)

// BuiltInGroup reports an API group that Kubernetes itself serves.
func BuiltInGroup(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// Ref names an object for people.
type Ref = change.Object

// RefOf names an object.
func RefOf(u *unstructured.Unstructured) Ref {
	return Ref{Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()}
}

// Protected kinds hold data or other objects, so they are deleted only by name, and only by a Delete action.
func Protected(kind schema.GroupKind) bool {
	return slices.Contains([]string{
		"Namespace",
		"CustomResourceDefinition.apiextensions.k8s.io",
		"PersistentVolume",
		"PersistentVolumeClaim",
	}, kind.String())
}

// StripServerFields makes the output of kubectl get fit to apply.
func StripServerFields(u *unstructured.Unstructured) {
	delete(u.Object, "status")
	for _, name := range []string{
		"managedFields",
		"resourceVersion",
		"uid",
		"creationTimestamp",
		"generation",
		"selfLink",
		"deletionTimestamp",
		"deletionGracePeriodSeconds",
	} {
		unstructured.RemoveNestedField(u.Object, "metadata", name)
	}
	for _, key := range []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"deployment.kubernetes.io/revision",
		HashStamp,
		RunStamp,
		WrittenStamp,
		ReplicasStamp,
	} {
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", key)
	}
	if annotations, found, _ := unstructured.NestedMap(u.Object, "metadata", "annotations"); found && len(annotations) == 0 {
		u.SetAnnotations(nil)
	}
}

// WithoutServerFields is a copy of an object without what the server keeps about it, and nil for nil.
func WithoutServerFields(u *unstructured.Unstructured) map[string]any {
	if u == nil {
		return nil
	}
	u = u.DeepCopy()
	StripServerFields(u)
	return u.Object
}

// Text is the text at a path of an object, or "".
func Text(object map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(object, path...)
	return text
}

// MapsAt finds the maps at a dotted path, in every item of each list on the way. They are not copies.
func MapsAt(object map[string]any, path string) []map[string]any {
	key, rest, deeper := strings.Cut(path, ".")
	items, isList := object[key].([]any)
	if !isList {
		items = []any{object[key]}
	}
	var found []map[string]any
	for _, item := range items {
		child, isMap := item.(map[string]any)
		if isMap && deeper {
			found = append(found, MapsAt(child, rest)...)
		} else if isMap {
			found = append(found, child)
		}
	}
	return found
}
