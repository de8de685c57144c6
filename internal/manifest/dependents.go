package manifest

import (
	"cmp"
	"context"
	"regexp"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/step-upgrade/step/internal/progress"
)

// This file looks after what belongs to an object that is deleted.

func (c *client) core(resource, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
}

// sparingClaims is how to delete an object: as usual, unless that could take a volume claim with it.
func (a *Applier) sparingClaims(ctx context.Context, kind schema.GroupKind, doomed metav1.Object, usual metav1.DeletionPropagation) metav1.DeletionPropagation {
	if groupKind(kind.String()) == kindStatefulSet {
		return metav1.DeletePropagationOrphan
	}
	owners, err := a.claimOwners(ctx, doomed.GetNamespace())
	switch {
	case owners[doomed.GetUID()]:
		a.warnf("%s %s owns a volume claim, so what belongs to it is left behind", kind.Kind, doomed.GetName())
	case err != nil && !builtInGroup(kind.Group):
		a.warnf("what belongs to a deleted %s is left behind, as it may include a volume claim: %v", kind.Kind, err)
	default:
		return usual
	}
	return metav1.DeletePropagationOrphan
}

// claimOwners finds whatever owns a claim, directly or through others. A pod's own ephemeral claims do not count.
func (a *Applier) claimOwners(ctx context.Context, namespace string) (map[types.UID]bool, error) {
	known, _ := a.owners.LoadOrStore(namespace, sync.OnceValues(func() (map[types.UID]bool, error) {
		owners := map[types.UID]bool{}
		owned, err := listObjects(ctx, a.client.core("persistentvolumeclaims", namespace), "")
		for i := 0; i < len(owned); i++ {
			for _, ref := range owned[i].GetOwnerReferences() {
				if owners[ref.UID] || ref.Kind == string(kindPod) {
					continue
				}
				owners[ref.UID] = true
				var owner *unstructured.Unstructured
				r, failure := a.client.resource(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
				if failure == nil {
					owner, failure = get(ctx, a.client.objects(r, owned[i].GetNamespace()), ref.Name)
				}
				if err = cmp.Or(err, failure); owner != nil {
					owned = append(owned, *owner)
				}
			}
		}
		return owners, err
	}))
	return known.(func() (map[types.UID]bool, error))()
}

// endStrandedPods deletes the pods of a replaced StatefulSet that its new selector does not take. They hold the names that it needs.
func (p *pass) endStrandedPods(ctx context.Context, live *unstructured.Unstructured) {
	var set appsv1.StatefulSet
	if runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &set) != nil {
		return
	}
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	if err != nil {
		return
	}
	api, member := p.client.core("pods", set.Namespace), regexp.MustCompile(`^`+regexp.QuoteMeta(set.Name)+`-[0-9]+$`)
	pods, _ := listObjects(ctx, api, appsv1.StatefulSetPodNameLabel) // If it may not look, the wait for readiness tells.
	for _, pod := range pods {
		if !member.MatchString(pod.GetName()) || pod.GetOwnerReferences() != nil || selector.Matches(labels.Set(pod.GetLabels())) {
			continue
		}
		if err := remove(ctx, api, &pod, metav1.DeletePropagationBackground); err != nil {
			p.warnf("pod %s is left from the old StatefulSet, and holds up the new one until it is deleted: %v", pod.GetName(), err)
		} else {
			p.sink.Emit(progress.ObjectChanged{Object: refOf(&pod), Change: "deleted, as its StatefulSet has a new selector"})
		}
	}
}
