package apiserver_test

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/step-upgrade/step/test/harness"
)

const migration = "migrate/10-a.sh"

func TestPreflightRefusesWhatMustFail(t *testing.T) {
	t.Parallel()
	for says, manifest := range map[string]string{
		"did you mean ConfigMap?":     object("Configmap", "a", "", ""),
		"it is in apps/v1":            object("Deployment", "a", "", ""),
		"use policy/v1":               "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}}",
		"use networking.k8s.io/v1":    "{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: a}}",
		"duplicate entry with name A": web("", "", "image: a, env: [{name: A}, {name: A}],"),
		"It is not shown":             object("Secret", "a", "", "stringData: {'PASSWORD: hunter2': ''}"),
		"has no object":               "",
		"own record":                  object("ConfigMap", "step-default", "", "data: {record: '{}'}"),
	} {
		t.Run(says, func(t *testing.T) {
			s := manifests(t)
			s.Scripts("v1.1/" + migration)
			s.Write(appStep, manifest)
			s.Step(3, "plan", "--to", "v1.1", "--diff").Says(says).Omits("hunter2", "cannot be checked")
			s.Step(3, "upgrade", "--to", "v1.1").Says(says).Omits("hunter2")
			s.Ran()
			s.Step(0, "check")
		})
	}
}

func TestPreflightRefusesAFieldThatNoKubernetesHas(t *testing.T) {
	s := manifests(t)
	s.Scripts("v1.1/" + migration)
	s.Write(appStep, object("ConfigMap", "a", "", "dtaa: {a: b}"))
	s.Step(3, "upgrade", "--to", "v1.1").Says(".dtaa: field not declared")
	s.Ran()
}

func TestPreflightWarnsOfWhatAStepMightSettle(t *testing.T) {
	t.Parallel()
	for says, c := range map[string]struct{ path, text string }{
		"does not serve this kind": {appStep, "{apiVersion: none.example.com/v1, kind: None, metadata: {name: a}}"},
		"is owned by":              {appStep, object("ConfigMap", "taken", "", "data: {a: ours}")},
		"Required value":           {appStep, web("", "", "")},
		`"nowhere" not found`:      {appStep, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: nowhere}}"},
	} {
		t.Run(says, func(t *testing.T) {
			s := manifests(t)
			takeField(s, object("ConfigMap", "taken", "", "data: {a: theirs}"))
			s.Scripts("v1.1/" + migration)
			s.Write(c.path, c.text)
			s.Step(0, "plan", "--to", "v1.1").Says(says)
			s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
			s.Step(3, "upgrade", "--to", "v1.1").Says(says, "no-preflight")
			s.Ran()
			s.Write(c.path, "# step: no-preflight\n"+c.text)
			s.Step(0, "plan", "--to", "v1.1").Omits(says)
		})
	}
}

func TestPreflightKnowsWhatTheReleaseBrings(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	s.Scripts("v1.1/" + migration)
	definition, widget := widgets(s, "")
	s.Kubectl("label", "namespace", s.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	s.Write(appStep, "# step: force-conflicts\n"+definition+object("Namespace", s.Namespace+"-new", "", "")+
		"---\n{apiVersion: v1, kind: Namespace, metadata: {name: "+s.Namespace+", labels: {pod-security.kubernetes.io/enforce: privileged}}}")
	s.Write("upgrades/v1.1/apply/30-pod.yaml", "# step: no-wait\n# step: retries 2\n"+object("Pod", "a", "", "spec: {containers: [{name: a, image: a}]}"))
	s.Write("upgrades/v1.1/apply/20-more.yaml", widget+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: "+s.Namespace+"-new}}")
	s.Step(0, "upgrade", "--to", "v1.1").Omits("would fail")
}

func TestPreflightNamesAMissingRight(t *testing.T) {
	s := manifests(t)
	user := "user-" + s.Namespace
	server.Grant(t, s.Namespace, rbacv1.Subject{Kind: rbacv1.UserKind, Name: user}, "get", "list", "create", "update", "patch")
	s.Write(appStep, object("ConfigMap", "a", "", "")+object("Secret", "a", "", ""))
	harness.Slowly(t, "the role", func() bool {
		return s.Launch(s.Command("kubectl", "-n", s.Namespace, "auth", "can-i", "patch", "configmaps", "--as", user)).Wait().Code == 0
	})
	as(s, user).Step(0, "plan", "--to", "v1.1").Says("the runner may not patch or create secrets in " + s.Namespace).Omits("configmaps")
}
