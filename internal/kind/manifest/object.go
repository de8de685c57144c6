// Package manifest applies a step's objects with server-side apply, waits until they are
// ready, and keeps versioned and aged objects renewed.
package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
)

const defaultVersions = 5

// Object is one object of a manifest. It is never changed once parsed.
type Object struct {
	*unstructured.Unstructured
	Path   string
	Line   int
	policy policy
	// written is its kind and name as the file has them, and unknown a placeholder in it that could not be replaced yet.
	written string
	unknown *values.Placeholder
	// leavesBundle is set if the manifest has an empty caBundle, for another to fill in.
	leavesBundle bool
}

// Versioned reports whether the object stands for its versions.
func (o *Object) Versioned() bool { return o.policy.versioned }

// NameKnown reports whether its kind, namespace and name are final.
func (o *Object) NameKnown() bool {
	return o.unknown == nil || !values.Mentioned([]byte(o.GetAPIVersion()+o.GetKind()+o.GetNamespace()+o.GetName()))
}

// policy is what an object's annotations ask for.
type policy struct {
	recreate  bool
	versioned bool
	keep      int
	maxAge    time.Duration
}

func readPolicy(annotations map[string]string) (policy, []error) {
	p := policy{keep: defaultVersions}
	flag := func(field *bool) func(string) error {
		return func(value string) (err error) {
			if *field, err = strconv.ParseBool(strings.ToLower(value)); err != nil {
				return fmt.Errorf(`expected "true" or "false", not %q`, value)
			}
			return nil
		}
	}
	setters := map[string]func(string) error{
		kube.KeepAnnotation:                 flag(new(bool)), // Pruning reads it from the live object.
		kube.AnnotationPrefix + "recreate":  flag(&p.recreate),
		kube.AnnotationPrefix + "versioned": flag(&p.versioned),
		kube.AnnotationPrefix + "num-versions": func(value string) (err error) {
			if p.keep, err = strconv.Atoi(value); err != nil || p.keep < 1 {
				return fmt.Errorf("expected a whole number from 1 up, not %q", value)
			}
			return nil
		},
		kube.AnnotationPrefix + "max-duration": func(value string) (err error) {
			if p.maxAge, err = steps.ParseDuration(value); err == nil && p.maxAge < time.Second {
				return fmt.Errorf("expected at least 1s, not %q", value)
			} else if err != nil {
				return fmt.Errorf("%q is not a duration such as 90s, 10m or 168h", value) // In full, so that a mask knows it.
			}
			return nil
		},
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		ours := strings.HasPrefix(key, kube.AnnotationPrefix)
		if setter := setters[key]; ours && setter == nil {
			errs = append(errs, fmt.Errorf("unknown annotation %q%s", key, steps.Suggest(key, slices.Sorted(maps.Keys(setters)))))
		} else if ours {
			if err := setter(strings.TrimSpace(annotations[key])); err != nil {
				errs = append(errs, fmt.Errorf("annotation %s: %w", key, err))
			}
		}
	}
	return p, errs
}

// groupKind names a kind as Kind.group, or Kind for the core group.
type groupKind string

const (
	kindJob             groupKind = "Job.batch"
	kindPod             groupKind = "Pod"
	kindSecret          groupKind = "Secret"
	kindNamespace       groupKind = "Namespace"
	kindDefinition      groupKind = "CustomResourceDefinition.apiextensions.k8s.io"
	kindReplicaSet      groupKind = "ReplicaSet.apps"
	kindDeployment      groupKind = "Deployment.apps"
	kindStatefulSet     groupKind = "StatefulSet.apps"
	kindService         groupKind = "Service"
	kindQuota           groupKind = "ResourceQuota"
	kindClusterRole     groupKind = "ClusterRole.rbac.authorization.k8s.io"
	kindAPIService      groupKind = "APIService.apiregistration.k8s.io"
	kindMutatingHooks   groupKind = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
	kindValidatingHooks groupKind = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
)

func kindOf(u *unstructured.Unstructured) groupKind {
	return groupKind(u.GroupVersionKind().GroupKind().String())
}

func isCustom(u *unstructured.Unstructured) bool {
	return !kube.BuiltInGroup(u.GroupVersionKind().Group)
}

// mapsAt finds the maps at a dotted path, in every item of each list on the way. They are not copies.
func mapsAt(object fields, path string) (found []fields) {
	key, rest, deeper := strings.Cut(path, ".")
	items, isList := object[key].([]any)
	if !isList {
		items = []any{object[key]}
	}
	for _, item := range items {
		if child, isMap := item.(fields); isMap && deeper {
			found = append(found, mapsAt(child, rest)...)
		} else if isMap {
			found = append(found, child)
		}
	}
	return found
}

func protected(u *unstructured.Unstructured) bool {
	return kube.Protected(u.GroupVersionKind().GroupKind())
}

// identity is an object's name in its manifest. A cluster-scoped object has the default namespace here.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (o *Object) identity() identity {
	return identity{kind: o.GroupVersionKind().GroupKind(), namespace: o.GetNamespace(), name: o.GetName()}
}

func (o *Object) problem(format string, args ...any) *steps.Problem {
	return &steps.Problem{Path: o.Path, Line: o.Line, Text: o.written + ": " + fmt.Sprintf(format, args...)}
}

func annotate(u *unstructured.Unstructured, key, value string) {
	_ = unstructured.SetNestedField(u.Object, value, "metadata", "annotations", key) // Parsing made sure that these are maps.
}

// hash identifies what an object asks for. Changing how long or how many to keep makes no new version.
func hash(u *unstructured.Unstructured) string {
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
