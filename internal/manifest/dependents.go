package manifest

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// endStrandedPods deletes the pods of a replaced StatefulSet that the new one cannot take over as they are.
func (p *pass) endStrandedPods(ctx context.Context, out *Outcome) error {
	var set appsv1.StatefulSet
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(out.after.Object, &set); err != nil {
		return err
	}
	api, member := p.client.core("pods", set.Namespace), regexp.MustCompile(`^`+regexp.QuoteMeta(set.Name)+`-[0-9]+$`)
	pods, err := listObjects(ctx, api, appsv1.StatefulSetPodNameLabel)
	if apierrors.IsForbidden(err) {
		if out.Change == Replaced {
			p.warnf("%s keeps its old pods, as the runner may not list them; delete them if its selector, service or claim templates have changed", out.Ref)
		}
		return nil
	}
	for i := 0; err == nil && i < len(pods); i++ {
		var pod corev1.Pod
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(pods[i].Object, &pod)
		if err != nil || !member.MatchString(pod.Name) || (pod.OwnerReferences != nil && !metav1.IsControlledBy(&pod, &set)) || fits(&pod, &set) {
			continue
		}
		if err = remove(ctx, api, &pod, metav1.DeletePropagationBackground); err == nil {
			p.sink.Emit(progress.ObjectChanged{Object: refOf(&pods[i]), Change: "deleted, as it does not fit its new StatefulSet"})
		}
	}
	return err
}

// fits compares a pod with those parts of a StatefulSet that no rollout brings to it.
func fits(pod *corev1.Pod, set *appsv1.StatefulSet) bool {
	if pod.CreationTimestamp.After(set.CreationTimestamp.Time) {
		return true // It is this set's own, however a webhook has changed it.
	}
	claims := map[string]bool{}
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == v.Name+"-"+pod.Name {
			claims[v.Name] = true
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels)) && pod.Spec.Subdomain == set.Spec.ServiceName && len(claims) == len(set.Spec.VolumeClaimTemplates) &&
		!slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(c corev1.PersistentVolumeClaim) bool { return !claims[c.Name] })
}
