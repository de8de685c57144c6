package apply

import (
	"testing"
)

func TestControllersAreToldFromPeopleAndDeployers(t *testing.T) {
	for manager, want := range map[string]bool{
		"kube-controller-manager":   true,
		"horizontal-pod-autoscaler": true,
		"cert-manager-cainjector":   true,
		"keda":                      true,
		"manager":                   true,
		"kubectl-edit":              false,
		"helm":                      false,
		"k9s":                       false,
		"argocd-controller":         false,
		"step-my-operator:action":   false,
	} {
		if got := IsController(manager); got != want {
			t.Errorf("IsController(%q) is %t", manager, got)
		}
	}
}
