package object

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/mask"
)

// minJobTTL keeps a finished Job for long enough that its outcome is seen.
const minJobTTL = int64(30)

// normalize checks a parsed object, and brings it to the form in which it is applied.
func (o *Object) normalize(namespace string) []error {
	_, err := schema.ParseGroupVersion(o.GetAPIVersion())
	switch {
	case o.GetKind() == "":
		return []error{errors.New(`is not a Kubernetes object: it has no "kind"`)}
	case o.GetAPIVersion() == "" || err != nil:
		return []error{errors.New(`has no valid "apiVersion"`)}
	case o.GetKind() == "Kustomization" && o.GroupVersionKind().Group == "kustomize.config.k8s.io":
		return []error{errors.New("a kustomization is built only as the kustomization.yaml of a numbered folder")}
	case o.GetName() == "":
		return []error{fmt.Errorf(`the %s has no "metadata.name" that is text; a generated name could not be found again on resume`, o.GetKind())}
	}
	kube.StripServerFields(o.Unstructured)

	metadata := o.Object["metadata"].(fields)
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil })
	if _, text := metadata["namespace"].(string); !text && metadata["namespace"] != nil {
		return []error{errors.New("metadata.namespace must be text; put it in quotes")}
	}
	var errs []error
	for _, name := range []string{"annotations", "labels"} {
		entries, isMap := metadata[name].(fields)
		if !isMap && metadata[name] != nil {
			return []error{fmt.Errorf(`metadata.%s must hold "key: value" entries`, name)}
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			switch _, text := entries[key].(string); {
			case text:
			case entries[key] == nil:
				entries[key] = "" // As kubectl stores it.
			case strings.HasPrefix(key, kube.AnnotationPrefix):
				entries[key] = fmt.Sprint(entries[key]) // A bare true or 5 can only mean one thing.
			default:
				errs = append(errs, fmt.Errorf("metadata.%s.%s must be text; put it in quotes", name, key))
			}
		}
	}
	if o.GetNamespace() == "" {
		o.SetNamespace(namespace)
	}
	switch o.Kind() {
	case Secret:
		errs = append(errs, foldStringData(o.Unstructured)...)
	case Job:
		normalizeJob(o.Unstructured)
	default:
		o.LeavesBundle = dropPlaceholders(o.Unstructured)
	}
	if w, runsPods := WorkloadOf(o.Unstructured); runsPods && o.Kind() != Pod {
		fillBlanks(o.Object, w.PodMetadata()+".labels", w.PodMetadata()+".annotations", "spec.selector.matchLabels")
	}
	if len(errs) > 0 {
		return errs
	}
	o.Policy, errs = readPolicy(o.GetAnnotations())
	if len(errs) > 0 {
		return errs
	}
	return checkTypes(o.Unstructured)
}

func fillBlanks(object fields, paths ...string) {
	for _, path := range paths {
		for _, entries := range kube.MapsAt(object, path) {
			for key, value := range entries {
				if value == nil {
					entries[key] = ""
				}
			}
		}
	}
}

// dropPlaceholders leaves out the empty values that bundles have where a controller fills in the real one. Applying them would conflict, or wipe it.
func dropPlaceholders(u *unstructured.Unstructured) (hadBundle bool) {
	if rules, _ := u.Object["rules"].([]any); KindOf(u) == ClusterRole && u.Object["aggregationRule"] != nil && len(rules) == 0 {
		delete(u.Object, "rules")
	}
	const clientConfig = "webhooks.clientConfig"
	path := map[Kind]string{
		MutatingHooks:   clientConfig,
		ValidatingHooks: clientConfig,
		APIService:      "spec",
		Definition:      "spec.conversion.webhook.clientConfig",
	}[KindOf(u)]
	for _, config := range kube.MapsAt(u.Object, path) {
		if bundle, present := config["caBundle"]; present && (bundle == nil || bundle == "" || bundle == "Cg==") {
			delete(config, "caBundle")
			hadBundle = true
		}
	}
	return hadBundle
}

// foldStringData moves stringData into data. The server does that only after it has tracked
// ownership, so it would neither report a conflict there nor remove a dropped key.
func foldStringData(u *unstructured.Unstructured) (errs []error) {
	data := fields{}
	for _, section := range []string{"data", "stringData"} {
		entries, isMap := u.Object[section].(fields)
		if !isMap && u.Object[section] != nil {
			return []error{fmt.Errorf(`%s must hold "key: value" entries`, section)}
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			value, text := entries[key].(string)
			shown := key
			if validation.IsConfigMapKey(key) != nil {
				shown = mask.Masked // It may be part of a value.
			}
			if !text && entries[key] != nil {
				errs = append(errs, fmt.Errorf("%s.%s must be text; put it in quotes", section, shown))
			} else if section == "stringData" {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			} else if _, err := base64.StdEncoding.DecodeString(value); err != nil {
				errs = append(errs, fmt.Errorf("data.%s is not base64; plain text goes in stringData", shown))
			}
			data[key] = value
		}
	}
	delete(u.Object, "stringData")
	if len(data) > 0 {
		u.Object["data"] = data
	}
	return errs
}

func normalizeJob(u *unstructured.Unstructured) {
	if ttl, found, _ := unstructured.NestedInt64(u.Object, "spec", "ttlSecondsAfterFinished"); found && ttl < minJobTTL {
		_ = unstructured.SetNestedField(u.Object, minJobTTL, "spec", "ttlSecondsAfterFinished")
	}
	if manual, _, _ := unstructured.NestedBool(u.Object, "spec", "manualSelector"); manual {
		return
	}
	// An exported Job carries the selector that was generated for its old UID.
	unstructured.RemoveNestedField(u.Object, "spec", "selector")
	for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
		unstructured.RemoveNestedField(u.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(u.Object, "spec", "template", "metadata", "labels", label)
	}
}

// checkTypes finds values of the wrong type in built-in kinds. Unknown fields are left to the
// server, which may be newer than this build.
func checkTypes(u *unstructured.Unstructured) []error {
	typed, err := scheme.Scheme.New(u.GroupVersionKind())
	if err != nil {
		return nil
	}
	data, err := json.Marshal(u.Object)
	if err == nil {
		err = utiljson.Unmarshal(data, typed)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has a %s where a %s belongs", wrong.Field, wrong.Value, wrong.Type)
	}
	if err != nil {
		return []error{err}
	}
	return nil
}
