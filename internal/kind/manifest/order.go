package manifest

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
)

// group is an object's place in its step. No object shares one with an object that it needs, or that would block it.
type group int

const (
	containers group = iota // what others live in
	rules                   // what governs pods, and what bindings and claims name
	inputs                  // what pods read as they start, and their rights
	claims
	others
	oneOffs
	interceptors // what would lock out the workloads that serve it
	intercepted  // what has to pass through those
	blocked      // what waits for a versioned object
)

func groupOf(u *unstructured.Unstructured) group {
	if object.IsCustom(u) {
		return others
	}
	switch u.GetKind() {
	case "Namespace", "CustomResourceDefinition":
		return containers
	case "NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget", "PodSecurityPolicy", "ServiceAccount", "Role", "ClusterRole",
		"StorageClass", "VolumeAttributesClass", "PriorityClass", "RuntimeClass", "IngressClass", "DeviceClass", "CSIDriver",
		"PriorityLevelConfiguration", "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy":
		return rules
	case "ConfigMap", "Secret", "RoleBinding", "ClusterRoleBinding", "PersistentVolume", "Service", "Endpoints", "EndpointSlice":
		return inputs
	case "PersistentVolumeClaim", "ResourceClaim", "ResourceClaimTemplate":
		return claims
	case "Job", "Pod":
		return oneOffs
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService", "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding":
		return interceptors
	case "Ingress":
		return intercepted // Its controller's webhook may be in the step, and no workload needs it to start.
	}
	return others
}

// NextWave takes the objects of the first group that wait for no versioned object.
func (r *rollout) NextWave(ctx context.Context, left []*object.Object, applied []*apply.Outcome) (wave, rest []*object.Object, err error) {
	groups := r.groupsOf(left)
	first := slices.Min(groups)
	if first == blocked {
		return nil, nil, errors.New("waits for versioned objects that refer to each other in a cycle")
	}
	for i, o := range left {
		if groups[i] == first {
			wave = append(wave, o)
		} else {
			rest = append(rest, o)
		}
	}
	if first == intercepted && !r.pass.Dry() {
		r.awaitBackends(ctx, wave, applied)
	}
	return wave, rest, nil
}

func (r *rollout) groupsOf(left []*object.Object) []group {
	waiting := map[kube.ID]bool{}
	for _, o := range left {
		if o.Policy.Versioned {
			waiting[o.ID()] = true
		}
	}
	groups := make([]group, len(left))
	for i, o := range left {
		groups[i] = groupOf(o.Unstructured)
		if object.IsCustom(o.Unstructured) && r.backends.of(o) != nil {
			groups[i] = intercepted
		}
		for _, ref := range r.references(o.Unstructured, r.versioned) {
			if waiting[ref.to.ID()] && ref.to.ID() != o.ID() {
				groups[i] = blocked
			}
		}
	}
	return groups
}

// DeletionRank orders the deletion of kinds: the reverse of applying them, but with custom resources first, whose finalizers need their operators.
func DeletionRank(kind schema.GroupKind) int {
	if !kube.BuiltInGroup(kind.Group) {
		return 0
	}
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind.WithVersion("v1"))
	return int(blocked - groupOf(u))
}
