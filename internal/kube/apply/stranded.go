package apply

import (
	"context"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/remove"
)

// This file looks after the pods of a StatefulSet that was replaced.

// endStrandedPods deletes the pods of a replaced StatefulSet that the new one cannot take over as they are.
func (p *Pass) endStrandedPods(ctx context.Context, out *Outcome) error {
	var set appsv1.StatefulSet
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(out.After.Object, &set); err != nil {
		return err
	}
	members, err := p.List(ctx, kube.Pods(), set.Namespace, appsv1.StatefulSetPodNameLabel)
	if apierrors.IsForbidden(err) {
		if out.Verb == change.Replaced {
			p.Warnf("%s keeps its old pods, as the runner may not list them; delete them if its selector, service or claim templates have changed", out.Ref)
		}
		return nil
	} else if err != nil {
		return err
	}
	memberName := regexp.MustCompile(`^` + regexp.QuoteMeta(set.Name) + `-[0-9]+$`)
	var stranded []remove.Decision
	for _, member := range members {
		var pod corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(member.Object, &pod); err != nil {
			return err
		}
		ours := memberName.MatchString(pod.Name) && (pod.OwnerReferences == nil || metav1.IsControlledBy(&pod, &set))
		if ours && !fits(&pod, &set) {
			decision := p.guard.Decide(ctx, remove.Candidate{Live: kube.LiveOf(kube.Pods(), &pod), Cause: remove.Rerun})
			decision.Why = "it does not fit its new StatefulSet"
			stranded = append(stranded, decision)
		}
	}
	return remove.All(ctx, p.Session, stranded)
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
	return err == nil && selector.Matches(labels.Set(pod.Labels)) &&
		pod.Spec.Subdomain == set.Spec.ServiceName &&
		len(claims) == len(set.Spec.VolumeClaimTemplates) &&
		!slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(c corev1.PersistentVolumeClaim) bool { return !claims[c.Name] })
}
