package apply

import (
	"context"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file tells whether a replacement fits in the room that the old object frees. The server names
// only the first quota that refuses it, so it has to count for no more than the old one does, in any.

var overQuota = regexp.MustCompile(`exceeded quota: \S+ requested: \S+ used: (\S+), limited: (\S+)`)

// fitsOnceDeleted reports a quota that refuses an object only because the one that it replaces still counts.
func fitsOnceDeleted(err error, old, want *unstructured.Unstructured) bool {
	m := overQuota.FindStringSubmatch(err.Error())
	if m == nil || old == nil || !apierrors.IsForbidden(err) || exceeds(amounts(m[1]), amounts(m[2])) {
		return false
	}
	// Pods and Services count by what is in them, and all else by number.
	switch object.KindOf(want) {
	case object.Pod:
		same := func(path string) bool {
			used := func(u *unstructured.Unstructured) []fields {
				return append([]fields{}, slices.DeleteFunc(kube.MapsAt(u.Object, path), func(f fields) bool { return len(f) == 0 })...)
			}
			return reflect.DeepEqual(used(old), used(want))
		}
		return same("spec.containers.resources") && same("spec.initContainers.resources") && same("spec.resources") &&
			kube.Text(old.Object, "spec", "priorityClassName") == kube.Text(want.Object, "spec", "priorityClassName")
	case object.Service:
		kind := corev1.ServiceType(kube.Text(want.Object, "spec", "type"))
		return (kind != corev1.ServiceTypeNodePort && kind != corev1.ServiceTypeLoadBalancer) ||
			(string(kind) == kube.Text(old.Object, "spec", "type") && len(kube.MapsAt(old.Object, "spec.ports")) >= len(kube.MapsAt(want.Object, "spec.ports")))
	}
	return true
}

// amounts reads a list such as "pods=2,requests.cpu=500m".
func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for entry := range strings.SplitSeq(text, ",") {
		name, amount, _ := strings.Cut(entry, "=")
		list[corev1.ResourceName(name)], _ = quantity.ParseQuantity(amount) // The server wrote it.
	}
	return list
}

func exceeds(used, hard corev1.ResourceList) bool {
	for name, limit := range hard {
		if limit.Cmp(used[name]) < 0 {
			return true
		}
	}
	return false
}

// anyQuotaExceeded looks at the other quotas, if the runner may. One that is past its limit admits nothing.
func (p *Pass) anyQuotaExceeded(ctx context.Context, namespace string) bool {
	quotas, _ := p.List(ctx, kube.Quotas(), namespace, "") // Without the right, the server's own answer has to do.
	return slices.ContainsFunc(quotas, func(u unstructured.Unstructured) bool {
		var quota corev1.ResourceQuota
		return runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &quota) == nil && exceeds(quota.Status.Used, quota.Status.Hard)
	})
}
