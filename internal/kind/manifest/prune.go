package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Prune deletes the versions of these steps' objects that are past their number and unused,
// and returns their names. If it cannot tell whether one is used, it keeps it.
func (a *Applier) Prune(ctx context.Context, release *steps.Release, facts steps.Facts, list []steps.Step) ([]string, error) {
	if err := a.Check(release, facts); err != nil {
		return nil, err
	}
	a.claims = a.Claims()
	p := a.Usage()
	var pruned []string
	var errs []error
	for _, step := range list {
		for _, o := range a.parsed[keyOf(step)] {
			if !o.policy.versioned || protected(o.Unstructured) {
				continue
			}
			names, err := p.pruneOne(a.About(ctx, kube.RefOf(o.Unstructured), true), o)
			if pruned = append(pruned, names...); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", kube.RefOf(o.Unstructured), err))
			}
		}
	}
	return pruned, errors.Join(errs...)
}

// Usage finds versions, and what uses them. It lists each kind and namespace once.
type Usage struct {
	*Applier
	versions *versionCache
	listed   map[listKey][]unstructured.Unstructured
	served   []*metav1.APIResourceList
	// unserved is why some groups are missing from served.
	unserved error
}

// Usage starts a new look at the cluster.
func (a *Applier) Usage() *Usage {
	return &Usage{Applier: a, versions: newVersionCache(a.Client), listed: map[listKey][]unstructured.Unstructured{}}
}

func standIn(r kube.Resource, namespace, name string) *Object {
	o := &Object{Unstructured: &unstructured.Unstructured{}}
	o.SetGroupVersionKind(r.GroupVersion().WithKind(r.Kind))
	o.SetNamespace(namespace)
	o.SetName(name)
	return o
}

// Versions lists the versions that this component has made of an object.
func (a *Usage) Versions(ctx context.Context, r kube.Resource, namespace, name string) (ours []kube.Live, err error) {
	versions, err := a.versions.live(ctx, standIn(r, namespace, name))
	for _, v := range versions {
		if a.Applies(v) {
			ours = append(ours, kube.Live{Resource: r, Metadata: v.PartialObjectMetadata})
		}
	}
	return ours, err
}

// UserOf names an object that uses a version, or is nil. What belongs to a deleted object is on its way out, and does not count.
func (a *Usage) UserOf(ctx context.Context, version kube.Live, deleted map[types.UID]bool) (*kube.Ref, error) {
	users, err := a.possibleUsers(ctx, standIn(version.Resource, version.Namespace, version.Name), version.Namespace)
	byUID := map[types.UID]*unstructured.Unstructured{}
	for _, u := range users {
		byUID[u.GetUID()] = u
	}
	for _, u := range users {
		leaving := u.GetUID() == version.UID || u.GetDeletionTimestamp() != nil
		// Two steps lead from a pod to its Deployment or CronJob.
		for at, depth := u, 0; !leaving && at != nil && metav1.GetControllerOf(at) != nil && depth < 2; depth++ {
			owner := metav1.GetControllerOf(at).UID
			at, leaving = byUID[owner], deleted[owner]
		}
		if !leaving && uses(u, version.Name) {
			return new(kube.RefOf(u)), nil
		}
	}
	return nil, err
}

func (a *Usage) pruneOne(ctx context.Context, o *Object) (pruned []string, err error) {
	versions, err := a.versions.live(ctx, o)
	if versions = slices.DeleteFunc(versions, func(v liveVersion) bool { return v.DeletionTimestamp != nil }); err != nil || len(versions) <= o.policy.keep {
		return nil, err
	}
	r, err := a.Resource(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	users, err := a.possibleUsers(ctx, o, r.Scope(o.GetNamespace()))
	if err != nil {
		return nil, fmt.Errorf("cannot tell which are in use: %w", err)
	}
	for _, old := range versions[o.policy.keep:] {
		if !a.Applies(old) {
			continue
		}
		if i := slices.IndexFunc(users, func(u *unstructured.Unstructured) bool { return u.GetUID() != old.UID && uses(u, old.Name) }); i >= 0 {
			a.Emit(progress.ObjectKept{Object: kube.Ref{Kind: o.GetKind(), Name: old.Name}, User: kube.RefOf(users[i])})
			continue
		}
		if err := kube.Remove(ctx, a.Client.Objects(r, o.GetNamespace()), old, a.claims.Sparing(ctx, r, old, metav1.DeletePropagationBackground)); err != nil {
			return pruned, err
		}
		for key, items := range a.listed {
			if key.resource == r {
				a.listed[key] = slices.DeleteFunc(slices.Clone(items), func(u unstructured.Unstructured) bool { return u.GetUID() == old.UID })
			}
		}
		a.Emit(progress.ObjectChanged{Object: kube.Ref{Kind: o.GetKind(), Name: old.Name}, Change: "pruned"})
		pruned = append(pruned, old.Name)
	}
	return pruned, nil
}

// possibleUsers lists the live objects of every kind that can refer to o, whoever made them.
func (a *Usage) possibleUsers(ctx context.Context, o *Object, namespace string) ([]*unstructured.Unstructured, error) {
	var users []*unstructured.Unstructured
	add := func(kind schema.GroupVersionKind, namespace string) error {
		r, err := a.Resource(ctx, kind)
		if err != nil {
			return err
		}
		key := listKey{resource: r, namespace: r.Scope(namespace)}
		items, known := a.listed[key]
		if !known {
			if items, err = kube.List(ctx, a.Client.Objects(r, namespace), ""); err != nil {
				return err
			}
			a.listed[key] = items
		}
		for i := range items {
			users = append(users, &items[i])
		}
		return nil
	}

	kinds, err := a.declaredReferrers(o.GroupVersionKind().GroupKind())
	if err != nil {
		return nil, err
	}
	inPods := podReferences()[o.GetKind()] != nil
	for _, kind := range kinds {
		if w, found := workloadNamed(kind.Kind); found && w.apiVersion == kind.GroupVersion().String() {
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
		if err := add(w.gvk(), namespace); err != nil {
			return nil, err
		}
	}
	return users, nil
}

// declaredReferrers finds the served kinds that the settings say refer to a kind.
func (a *Usage) declaredReferrers(to schema.GroupKind) ([]schema.GroupVersionKind, error) {
	rules := slices.DeleteFunc(slices.Clone(a.settings.References), func(r steps.Reference) bool { return !r.To.Matches(to) })
	if len(rules) == 0 {
		return nil, nil
	}
	// Some group being down matters only if a kind is then not found.
	if a.served == nil {
		a.served, a.unserved = a.Discovery.ServerPreferredResources()
	}
	lists, failure := a.served, a.unserved
	if failure != nil && !discovery.IsGroupDiscoveryFailedError(failure) {
		return nil, failure
	}
	var kinds []schema.GroupVersionKind
	for _, rule := range rules {
		known := len(kinds)
		for _, list := range lists {
			for _, r := range list.APIResources {
				if kind := schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind); rule.Kind.Matches(kind.GroupKind()) && slices.Contains(r.Verbs, "list") {
					kinds = append(kinds, kind)
				}
			}
		}
		if len(kinds) == known && failure != nil {
			return nil, failure
		} else if len(kinds) == known {
			a.Warnf("%s:%d: references: the cluster serves no kind %q, so nothing of that kind keeps an old version from being pruned", a.settings.Path, rule.Line, rule.Kind)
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
