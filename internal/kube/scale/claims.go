package scale

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
)

// ClaimPolicy is a StatefulSet's whenScaled: what becomes of the claims of the pods that it no longer has.
type ClaimPolicy string

// The policies.
const (
	DeleteClaims ClaimPolicy = "Delete"
	RetainClaims ClaimPolicy = "Retain"
)

func claimPolicyPath() []string {
	return []string{"spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"}
}

// ClaimPolicyOf is empty for an object that has none.
func ClaimPolicyOf(u *unstructured.Unstructured) ClaimPolicy {
	return ClaimPolicy(kube.Text(u.Object, claimPolicyPath()...))
}

// SetClaimPolicy puts a policy in an object, or in a patch of one.
func SetClaimPolicy(content map[string]any, policy ClaimPolicy) error {
	return unstructured.SetNestedField(content, string(policy), claimPolicyPath()...)
}
