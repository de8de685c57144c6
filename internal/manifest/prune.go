package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Prune deletes the versions of these steps' objects that are past their number and unused,
// and returns their names. If it cannot tell whether one is used, it keeps it.
func (a *Applier) Prune(ctx context.Context, release *steps.Release, list []steps.Step) ([]string, error) {
	if err := a.Check(release); err != nil {
		return nil, err
	}
	cache := newVersionCache(a.client)
	var pruned []string
	var errs []error
	for _, step := range list {
		for _, o := range a.parsed[keyOf(step)] {
			if !o.policy.versioned || protected(o.Unstructured) {
				continue
			}
			names, err := a.pruneOne(ctx, o, cache)
			if pruned = append(pruned, names...); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", refOf(o.Unstructured), err))
			}
		}
	}
	return pruned, errors.Join(errs...)
}

func (a *Applier) pruneOne(ctx context.Context, o *Object, cache *versionCache) (pruned []string, err error) {
	versions, err := cache.live(ctx, o)
	if versions = slices.DeleteFunc(versions, func(v liveVersion) bool { return v.DeletionTimestamp != nil }); err != nil || len(versions) <= o.policy.keep {
		return nil, err
	}
	r, err := a.client.resource(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	users, err := a.possibleUsers(ctx, o, r.scope(o.GetNamespace()))
	if err != nil {
		return nil, fmt.Errorf("cannot tell which are in use: %w", err)
	}
	for _, old := range versions[o.policy.keep:] {
		if !slices.ContainsFunc(old.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == a.manager }) {
			continue
		}
		if i := slices.IndexFunc(users, func(u *unstructured.Unstructured) bool { return u.GetUID() != old.UID && uses(u, old.Name) }); i >= 0 {
			a.progress.Emit(progress.ObjectKept{Object: Ref{Kind: o.GetKind(), Name: old.Name}, User: refOf(users[i])})
			continue
		}
		if err := remove(ctx, a.client.objects(r, o.GetNamespace()), old, metav1.DeletePropagationBackground); err != nil {
			return pruned, err
		}
		a.progress.Emit(progress.ObjectChanged{Object: Ref{Kind: o.GetKind(), Name: old.Name}, Change: "pruned"})
		pruned = append(pruned, old.Name)
	}
	return pruned, nil
}

// possibleUsers lists the live objects of every kind that can refer to o, whoever made them.
func (a *Applier) possibleUsers(ctx context.Context, o *Object, namespace string) ([]*unstructured.Unstructured, error) {
	var users []*unstructured.Unstructured
	add := func(kind schema.GroupVersionKind, namespace string) error {
		r, err := a.client.resource(ctx, kind)
		if err != nil {
			return err
		}
		list, err := call(ctx, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
			return a.client.objects(r, namespace).List(ctx, metav1.ListOptions{})
		})
		for i := 0; err == nil && i < len(list.Items); i++ {
			users = append(users, &list.Items[i])
		}
		return err
	}

	kinds, err := a.declaredReferrers(o.GetKind())
	if err != nil {
		return nil, err
	}
	inPods := podReferences()[o.GetKind()] != nil
	for _, kind := range kinds {
		if w, found := workloadOf(kind.Kind); found && w.apiVersion == kind.GroupVersion().String() {
			inPods = true // Its old pods may outlive its change of reference.
			continue
		}
		// A declared reference may cross namespaces. Who may not look across them cannot have written one.
		if err = add(kind, ""); apierrors.IsForbidden(err) {
			err = add(kind, namespace)
		}
		if err != nil {
			return nil, err
		}
	}
	if !inPods {
		return users, nil
	}
	for _, w := range workloads() {
		if err := add(schema.FromAPIVersionAndKind(w.apiVersion, w.kind), namespace); err != nil {
			return nil, err
		}
	}
	return users, nil
}

// declaredReferrers finds the served kinds that the settings say refer to a kind.
func (a *Applier) declaredReferrers(to string) ([]schema.GroupVersionKind, error) {
	rules := slices.DeleteFunc(slices.Clone(a.settings.References), func(r steps.Reference) bool { return !strings.EqualFold(r.To, to) })
	if len(rules) == 0 {
		return nil, nil
	}
	// Some group being down matters only if a kind is then not found.
	lists, failure := a.client.discovery.ServerPreferredResources()
	if failure != nil && !discovery.IsGroupDiscoveryFailedError(failure) {
		return nil, failure
	}
	var kinds []schema.GroupVersionKind
	for _, rule := range rules {
		known := len(kinds)
		for _, list := range lists {
			for _, r := range list.APIResources {
				if strings.EqualFold(r.Kind, rule.Kind) && slices.Contains(r.Verbs, "list") {
					kinds = append(kinds, schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind))
				}
			}
		}
		if len(kinds) == known && failure != nil {
			return nil, failure
		}
	}
	return kinds, nil
}

// uses reports whether an object that can still run has the name anywhere outside its metadata.
func uses(u *unstructured.Unstructured, name string) bool {
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(u.Object, path...)
		return n
	}
	phase, _, _ := unstructured.NestedString(u.Object, "status", "phase")
	switch kind := kindOf(u); {
	case kind == kindJob && jobFinished(u),
		kind == kindPod && (phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)),
		kind == kindReplicaSet && number("spec", "replicas")+number("status", "replicas") == 0:
		return false
	}
	for key, value := range u.Object {
		if key != "metadata" && holds(value, name) {
			return true
		}
	}
	return false
}

func holds(value any, name string) bool {
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return holds(item, name) })
	case fields:
		for _, item := range v {
			if holds(item, name) {
				return true
			}
		}
		return false
	}
	return value == name
}
