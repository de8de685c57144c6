package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/job"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

// Usage finds the versions of objects, and what uses them. It lists each kind and namespace once.
type Usage struct {
	*Driver
	// IgnoresTerminating leaves out the users that are being deleted.
	IgnoresTerminating bool

	versions *versionCache
	listed   map[kube.Key][]unstructured.Unstructured // by their keys without a name
	kinds    *kube.Kinds
}

// Usage starts a new look at the cluster.
func (d *Driver) Usage() *Usage {
	return &Usage{Driver: d, versions: newVersionCache(d.Session.Client), listed: map[kube.Key][]unstructured.Unstructured{}}
}

// Versions lists the versions that this component has made of an object.
func (u *Usage) Versions(ctx context.Context, key kube.Key) ([]kube.Live, error) {
	versions, err := u.versions.at(ctx, key)
	var ours []kube.Live
	for _, v := range versions {
		if u.Session.Applies(v) {
			ours = append(ours, v.Live)
		}
	}
	return ours, err
}

// UserOf names an object that uses a version, or is nil. An object in deleted does not count, nor does what belongs to one, as it is on its way out.
func (u *Usage) UserOf(ctx context.Context, version kube.Live, deleted map[types.UID]bool) (*kube.Ref, error) {
	users, err := u.possibleUsers(ctx, version)
	if err != nil {
		return nil, err
	}
	byUID := map[types.UID]*unstructured.Unstructured{}
	for _, user := range users {
		byUID[user.GetUID()] = user
	}
	for _, user := range users {
		ignored := user.GetUID() == version.UID || (u.IgnoresTerminating && user.GetDeletionTimestamp() != nil)
		if !ignored && !leaving(user, byUID, deleted) && uses(user, version.Name) {
			return new(kube.RefOf(user)), nil
		}
	}
	return nil, nil
}

func leaving(o *unstructured.Unstructured, byUID map[types.UID]*unstructured.Unstructured, deleted map[types.UID]bool) bool {
	if deleted[o.GetUID()] {
		return true
	}
	// Two steps lead from a pod to its Deployment or CronJob.
	for range 2 {
		owner := metav1.GetControllerOf(o)
		if owner == nil {
			return false
		}
		if deleted[owner.UID] || byUID[owner.UID] == nil {
			return deleted[owner.UID]
		}
		o = byUID[owner.UID]
	}
	return false
}

// possibleUsers lists the live objects of every kind that can refer to a version, whoever made them.
func (u *Usage) possibleUsers(ctx context.Context, version kube.Live) ([]*unstructured.Unstructured, error) {
	referrers, err := u.declaredReferrers(ctx, version.Resource.GroupKind())
	if err != nil {
		return nil, err
	}
	var users []*unstructured.Unstructured
	inPods := podReferences()[version.Resource.Kind] != nil
	for _, r := range referrers {
		if w, found := object.WorkloadNamed(r.Kind); found && w.GroupVersion() == r.GroupVersion() {
			inPods = true // Its old pods may outlive its change of reference.
			continue
		}
		// A declared reference may cross namespaces. Who may not look across them cannot have written one.
		more, err := u.list(ctx, r, "")
		if apierrors.IsForbidden(err) {
			more, err = u.list(ctx, r, version.Namespace)
		}
		if err != nil {
			return nil, err
		}
		users = append(users, more...)
	}
	if !inPods {
		return users, nil
	}
	for _, w := range object.Workloads() {
		r, err := u.Session.Resource(ctx, w.GroupVersionKind)
		if err != nil {
			return nil, err
		}
		more, err := u.list(ctx, r, version.Namespace)
		if err != nil {
			return nil, err
		}
		users = append(users, more...)
	}
	return users, nil
}

func (u *Usage) list(ctx context.Context, r kube.Resource, namespace string) ([]*unstructured.Unstructured, error) {
	key := r.Key(namespace, "")
	if _, known := u.listed[key]; !known {
		items, err := u.Session.List(ctx, r, namespace, "")
		if err != nil {
			return nil, err
		}
		u.listed[key] = items
	}
	objects := make([]*unstructured.Unstructured, len(u.listed[key]))
	for i := range objects {
		objects[i] = &u.listed[key][i]
	}
	return objects, nil
}

// declaredReferrers finds the served kinds that the settings say refer to a kind.
func (u *Usage) declaredReferrers(ctx context.Context, to schema.GroupKind) ([]kube.Resource, error) {
	var referrers []kube.Resource
	for _, rule := range u.Settings.References {
		if !rule.To.Matches(to) {
			continue
		}
		if u.kinds == nil {
			kinds, err := u.Session.Kinds(ctx)
			if err != nil {
				return nil, err
			}
			u.kinds = kinds
		}
		found, err := u.kinds.Listable(rule.Kind)
		if errors.Is(err, kube.ErrNotServed) {
			// With a slip in the name, the versions that the real kind uses would go.
			if _, err := u.kinds.Named(rule.Kind); errors.As(err, new(*kube.MisnamedError)) {
				return nil, fmt.Errorf("%s:%d: references: %w", u.Settings.Path, rule.Line, err)
			}
			u.Warnf("%s:%d: references: the cluster serves no kind %q, so nothing of that kind keeps an old version from being pruned", u.Settings.Path, rule.Line, rule.Kind)
		} else if err != nil {
			return nil, err
		}
		referrers = append(referrers, found...)
	}
	return referrers, nil
}

// uses reports whether an object that can still run has the name anywhere outside its metadata.
func uses(u *unstructured.Unstructured, name string) bool {
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(u.Object, path...)
		return n
	}
	kind := object.KindOf(u)
	switch {
	case job.RunsOnce(u.GroupVersionKind().GroupKind()) && job.State(u) != readiness.Waiting,
		kind == object.ReplicaSet && number("spec", "replicas")+number("status", "replicas") == 0:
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
