package apiserver_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func restart(objects string) string {
	return "# step: no-wait\n" + action("Restart", "objects: ["+objects+"]")
}

// generations says how often the pod template of each of a namespace's Deployments has been written.
func generations(s *harness.Site, namespace string) string {
	return strings.TrimSpace(s.Shell(0, "kubectl -n "+namespace+" get deployments -o 'jsonpath={range .items[*]}{.metadata.name}={.metadata.generation} {end}'").Stdout)
}

// tenant makes a namespace with objects. If it is labelled, the selector mesh=<the site's namespace> matches it.
func tenant(s *harness.Site, labelled bool, objects string) string {
	namespace := server.Namespace(s.T)
	s.Write("tenant.yaml", objects)
	s.Shell(0, "kubectl -n "+namespace+" create -f tenant.yaml")
	if labelled {
		s.Kubectl("label", "namespace", namespace, "mesh="+s.Namespace)
	}
	return namespace
}

func TestRestartSurvivesAKill(t *testing.T) {
	eachKill(t, func(s *harness.Site) {
		s.Step(0, "baseline", "v1.0")
		applyAs(s, replicated("a", 1)+replicated("b", 1))
		s.Write("upgrades/v1.1/apply/10-restart.yaml", restart("{kind: deploy, all: true}, {kind: sts, all: true}"))
	}, func(s *harness.Site) { harness.Equal(s.T, "the generations", generations(s, s.Namespace), "a=2 b=2") })
}

func TestRestartIsOnceForEachUpgradeAndForEachChangeBeforeIt(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/common/apply/10-web.yaml", "# step: adopt\n"+replicated("web", 1))
	s.Write("upgrades/common/apply/20-restart.yaml", restart("{kind: deploy, name: web}")+action("Patch", "objects: [{kind: cm, name: late}], patch: {data: {a: b}}"))
	s.Write("upgrades/v1.1/README.md", "")
	s.Step(1, "upgrade", "--to", "v1.1").Says("/web: restarted")
	s.Step(1, "upgrade")
	harness.Equal(t, "after a resume", generations(s, s.Namespace), "web=2")

	s.Step(0, "resolve", "apply/10-web.yaml", "--redo", "--reason", "again")
	applyAs(s, labelled("late", ""))
	s.Step(0, "upgrade")
	harness.Equal(t, "after an earlier step has run again", generations(s, s.Namespace), "web=3")
	s.Step(0, "sync").Says("Nothing changed")
	s.Step(0, "verify").Omits("restarted")

	s.Step(0, "plan", "--to", "v1.1.1", "--diff").Says("/web: restarted").Omits("step.upgrade/restarted")
	s.Step(0, "upgrade", "--to", "v1.1.1").Omits("arning")
	harness.Equal(t, "after a patch", generations(s, s.Namespace), "web=4")
}

func TestRestartFollowsAFixedActionOfItsOwnStep(t *testing.T) {
	s := manifests(t)
	applyAs(s, replicated("web", 1)+labelled("c", ""))
	write := func(value string) func(timeout string) {
		return s.StepWithTimeout("upgrades/v1.1/apply/10-change.yaml",
			action("Patch", "objects: [{kind: cm, name: c}], patch: {data: {a: "+value+"}}")+action("Restart", "objects: [{kind: deploy, name: web}]"))
	}
	s.TimesOut(write("bad"), "/web", "upgrade", "--to", "v1.1")
	harness.Equal(t, "after the failure", generations(s, s.Namespace), "web=2")
	write("good")("10m")
	s.Write("upgrades/v1.1/apply/10-change.yaml", noWait(s.Read("upgrades/v1.1/apply/10-change.yaml")))
	s.Step(0, "upgrade")
	harness.Equal(t, "after the fix", generations(s, s.Namespace), "web=3")
}

func TestRestartRefusesWhatWouldKeepItsPods(t *testing.T) {
	s := manifests(t)
	const step = "upgrades/v1.1/apply/10-restart.yaml"
	applyAs(s, replicated("web", 1)+strings.Replace(replicated("paused", 1), "\nspec:\n", "\nspec:\n  paused: true\n", 1))
	s.Write(step, restart("{kind: ConfigMap, all: true}"))
	s.Step(3, "upgrade", "--to", "v1.1").Says("only a Deployment, a StatefulSet or a DaemonSet")
	s.Write(step, restart("{kind: deploy, all: true}"))
	s.Step(1, "upgrade", "--to", "v1.1").Says("/paused cannot be restarted: it is paused")
	s.Write(step, restart("{kind: deploy, name: web}, {kind: deploy, name: wbe}"))
	s.Step(1, "upgrade").Says("wbe", "does not exist", "optional: true")
	s.Write(step, restart("{kind: deploy, all: true, namespaceSelector: mesh=none}"))
	s.Step(1, "upgrade").Says("in namespaces with mesh=none does not exist")
	harness.Equal(t, "the generations", generations(s, s.Namespace), "paused=1 web=1")
	s.Write(step, restart("{kind: deploy, name: web}"))
	s.Step(0, "upgrade")
}

func TestEveryActionTakesANamespaceSelector(t *testing.T) {
	s := manifests(t)
	objects := replicated("web", 2) + labelled("old", "old: x") + labelled("note", "")
	first := tenant(s, true, objects)
	second := tenant(s, true, objects)
	other := tenant(s, false, objects)
	in := "namespaceSelector: {mesh: " + s.Namespace + "}"
	s.Write("upgrades/v1.1/migrate/10-stop.yaml", "# step: no-wait\n"+action("Scale", "objects: [{kind: deploy, all: true, "+in+"}], replicas: 0"))
	s.Write("upgrades/v1.1/migrate/20-change.yaml", action("Wait", "objects: [{kind: deploy, name: web, "+in+"}], until: object.spec.replicas == 0")+
		action("Patch", "objects: [{kind: cm, name: note, "+in+"}], patch: {data: {a: b}}")+
		action("Delete", "objects: [{kind: cm, selector: old=x, "+in+"}]")+
		action("Patch", "objects: [{kind: ns, name: "+second+"}], patch: {metadata: {labels: {mesh: null}}}"))
	s.Write("upgrades/v1.1/migrate/30-start.yaml", "# step: undoes 10-stop.yaml\n# step: no-wait\n"+action("Scale", "objects: [{kind: deploy, all: true, "+in+"}], replicas: previous"))
	s.Step(0, "upgrade", "--to", "v1.1")
	state := func(namespace string) string {
		return s.Shell(0, "kubectl -n "+namespace+" get deploy,cm -o 'jsonpath={range .items[*]}{.metadata.name}{.spec.replicas}{.data.a} {end}'").Stdout
	}
	harness.Equal(t, "a selected namespace", state(first), "web2 noteb ")
	harness.Equal(t, "one that has lost its label inside the pair", state(second), "web2 noteb ")
	harness.Equal(t, "another", state(other)+generations(s, other), "web2 note old web=1")

	s.Write("upgrades/v1.2/migrate/10-change.yaml", action("Delete", "objects: [{kind: ClusterRole, selector: old=x, "+in+"}]"))
	s.Step(3, "upgrade", "--to", "v1.2").Says("this kind has no namespace")
	s.Write("upgrades/v1.2/migrate/10-change.yaml", action("Patch", "objects: [{kind: cm, name: note, "+in+"}], patch: {data: {a: c}}"))
	lacking := tenant(s, true, labelled("another", ""))
	s.Step(1, "upgrade", "--to", "v1.2").Says("note in " + lacking + " does not exist")
}

func TestVerifyAllowsForAnActionWithANamespaceSelector(t *testing.T) {
	s := manifests(t)
	s.Kubectl("label", "namespace", s.Namespace, "mesh="+s.Namespace)
	other := tenant(s, false, labelled("unrelated", ""))
	s.Write("upgrades/v1.1/apply/10-all.yaml", object("ConfigMap", "c", "", "data: {a: plain}")+
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: "+other+"}, data: {a: plain}}\n")
	s.Write("upgrades/v1.1/apply/20-tune.yaml", action("Patch", "objects: [{kind: cm, all: true, namespaceSelector: mesh="+s.Namespace+"}], patch: {data: {a: tuned}}"))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Step(0, "verify")
	s.Step(0, "sync").Says("Nothing changed")
}
