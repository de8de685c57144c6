// Package object reads the objects that a manifest or a chart describes, and brings them to the form in which they are applied. It needs no cluster.
package object

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
)

// fields is a decoded JSON object, as apimachinery has it.
type fields = map[string]any

// Object is one object of a manifest or a chart. It is never changed once parsed.
type Object struct {
	*unstructured.Unstructured
	Path   string
	Line   int
	Policy Policy
	// Unknown is a placeholder in it that could not be replaced yet.
	Unknown *values.Placeholder
	// LeavesBundle is set if it has an empty caBundle, for another to fill in.
	LeavesBundle bool

	written  string // its kind and name as the file has them
	sections fields // nil unless it is sent with its stringData
}

// Kind is its kind, with its group.
func (o *Object) Kind() Kind { return KindOf(o.Unstructured) }

// ID is its name as written. A cluster-scoped object has the default namespace here.
func (o *Object) ID() kube.ID {
	return kube.ID{Kind: o.GroupVersionKind().GroupKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Ref names it for people.
func (o *Object) Ref() kube.Ref { return kube.RefOf(o.Unstructured) }

// NameKnown reports whether its kind, namespace and name are final.
func (o *Object) NameKnown() bool {
	return o.Unknown == nil || !values.Mentioned([]byte(o.GetAPIVersion()+o.GetKind()+o.GetNamespace()+o.GetName()))
}

// Problemf is a fault of the object, at its place in its file.
func (o *Object) Problemf(format string, args ...any) *steps.Problem {
	return &steps.Problem{Path: o.Path, Line: o.Line, Text: o.written + ": " + fmt.Sprintf(format, args...)}
}

// WouldFail is the finding that the object cannot be applied.
func (o *Object) WouldFail(fatal bool, why string) steps.Finding {
	return steps.Finding{Problem: o.Problemf("would fail: %s", why), Fatal: fatal}
}

// Hash identifies what an object asks for. Step's own annotations are no part of that.
func Hash(u *unstructured.Unstructured) string {
	u = u.DeepCopy()
	annotations := u.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, kube.AnnotationPrefix) })
	if len(annotations) == 0 {
		annotations = nil
	}
	u.SetAnnotations(annotations)
	data, _ := json.Marshal(u.Object) // It came from JSON.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
