package apiserver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func action(kind, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: step.upgrade/v1, kind: %s, %s}\n", kind, fields)
}

func labelled(name, labels string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}}\n", name, labels)
}

func replicated(name string, replicas int) string {
	return "---\n" + strings.Replace(deployment(name, "c"), "\nspec:\n", fmt.Sprintf("\nspec:\n  replicas: %d\n", replicas), 1)
}

func scale(replicas string) string {
	return "# step: no-wait\n" + action("Scale", "objects: [{kind: deploy, name: web}], replicas: "+replicas)
}

func TestDeleteSurvivesAKill(t *testing.T) {
	eachKill(t, func(s *harness.Site) {
		s.Step(0, "baseline", "v1.0")
		applyAs(s, labelled("a", "old: x")+labelled("b", "old: x")+labelled("c", "")+labelled("stays", "old: z"))
		// The patch would fail if it ran again after the deletion.
		s.Write("upgrades/v1.1/migrate/10-delete.yaml", action("Patch", "objects: [{kind: cm, name: c}], patch: {data: {a: b}}")+
			action("Delete", "objects: [{kind: ConfigMap, selector: old=x}, {kind: configmaps, name: c}, {kind: Secret, name: absent}]"))
	}, func(s *harness.Site) { harness.Equal(s.T, "ConfigMaps", versions(s), "stays") })
}

func TestPatchSurvivesAKill(t *testing.T) {
	eachKill(t, func(s *harness.Site) {
		s.Step(0, "baseline", "v1.0")
		applyAs(s, labelled("a", "old: x")+labelled("b", "old: x")+labelled("c", "old: z"))
		s.Write("upgrades/v1.1/migrate/10-relabel.yaml", action("Patch", "objects: [{kind: ConfigMap, selector: {old: x}}], patch: {metadata: {labels: {old: null, new: x}}}"))
	}, func(s *harness.Site) {
		harness.Equal(s.T, "the labels", s.Kubectl("get", "cm/a", "cm/b", "cm/c", "-o", "jsonpath={.items[*].metadata.labels}"), `{"new":"x"} {"new":"x"} {"old":"z"}`)
	})
}

func TestScaleAndWaitSurviveAKill(t *testing.T) {
	eachKill(t, func(s *harness.Site) {
		s.Step(0, "baseline", "v1.0")
		applyAs(s, replicated("web", 3))
		s.Write("upgrades/v1.1/migrate/10-down.yaml", scale("0"))
		s.Write("upgrades/v1.1/migrate/20-down-again.yaml", scale("0"))
		s.Write("upgrades/v1.1/migrate/30-wait.yaml", action("Wait", "objects: [{kind: Deployment, name: web}], until: object.spec.replicas == 0"))
		s.Write("upgrades/v1.1/migrate/40-up.yaml", scale("previous"))
	}, func(s *harness.Site) {
		harness.Equal(s.T, "replicas", field(s, "deployment/web", ".spec.replicas"), "3")
		s.Shell(0, `kubectl -n "$STEP_NAMESPACE" get deployment/web -o yaml`).Omits("replicas-before")
	})
}

func TestScaleKnowsWhoseCountItHas(t *testing.T) {
	s := manifests(t)
	applyAs(s, replicated("web", 3))
	s.Write("upgrades/v1.1/migrate/10-down.yaml", scale("0"))
	s.Scripts("v1.1/migrate/20-work.sh")
	s.Write("upgrades/v1.1/migrate/30-up.yaml", scale("previous"))
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says("/web: scaled from 3 to 0", "/web: scaled back")
	s.Write("fail-20-work.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1")
	s.Step(0, "abort", "--restored", "--reason", "forgot the replicas")
	s.Remove("fail-20-work.sh")
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "replicas after an abort", field(s, "deployment/web", ".spec.replicas"), "3")

	s.Write("upgrades/v1.2/migrate/10-shrink.yaml", scale("2"))
	s.Step(0, "upgrade", "--to", "v1.2")
	s.Write("upgrades/v1.3/migrate/10-down.yaml", scale("0"))
	s.Write("upgrades/v1.3/migrate/30-up.yaml", scale("previous"))
	s.Step(0, "upgrade", "--to", "v1.3")
	harness.Equal(t, "replicas after a lasting change", field(s, "deployment/web", ".spec.replicas"), "2")

	s.Kubectl("scale", "deployment/web", "--replicas=0")
	s.Write("upgrades/v1.4/migrate/30-up.yaml", scale("previous"))
	s.Step(1, "upgrade", "--to", "v1.4").Says("no Scale of this upgrade has kept an earlier count")
}

func TestScaleOfACustomKind(t *testing.T) {
	s := manifests(t)
	definition, widget := widgets(s, "spec: {type: object, properties: {size: {type: integer}}}")
	s.Write("upgrades/v1.1/apply/10-all.yaml", "# step: no-wait\n"+widget+"spec: {size: 4}\n"+
		strings.Replace(definition, "storage: true,", "storage: true, subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}},", 1))
	s.Write("upgrades/v1.1/apply/20-down.yaml", action("Scale", "objects: [{kind: gadgets."+s.Namespace+".example.com, name: g}], replicas: 0"))
	s.Step(0, "upgrade", "--to", "v1.1").Says("scaled from 4 to 0").Omits("would fail")
	harness.Equal(t, "its size", field(s, gadget(s), ".spec.size"), "0")
}

func TestAnActionsFieldsNeitherConflictNorGo(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-web.yaml", replicated("web", 3))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Write("upgrades/v1.2/migrate/10-change.yaml", scale("0")+action("Patch", `type: strategic, objects: [{kind: Deployment, name: web}],
 patch: {metadata: {labels: {added: here}}, spec: {template: {spec: {containers: [{name: a, image: patched}]}}}}`))
	s.Write("upgrades/v1.2/apply/10-web.yaml", "# step: adopt\n"+replicated("web", 5))
	s.Step(0, "plan", "--to", "v1.2", "--diff").Says("+    added: here", "image: patched")
	s.Step(0, "upgrade", "--to", "v1.2")
	harness.Equal(t, "the fields", field(s, "deployment/web", ".spec.replicas} {..containers[0].image} {.metadata.labels.added"), "5 a here")
	s.Step(0, "sync").Says("Nothing changed")
}

func TestActionsThatFail(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		action string
		code   int
		says   string
	}{
		"a finalizer":       {action("Delete", "objects: [{kind: cm, name: held}]"), 1, "it has the finalizer example.com/hold"},
		"a misspelt kind":   {action("Delete", "objects: [{kind: Deploymnt, name: web}]"), 3, "did you mean Deployment?"},
		"a wrong group":     {action("Delete", "objects: [{kind: deployments.extensions, name: web}]"), 3, "did you mean Deployment.apps?"},
		"a kind that went":  {action("Delete", "objects: [{kind: things.gone.example.org, name: a}]"), 0, "there is nothing to delete"},
		"the record":        {action("Delete", "objects: [{kind: cm, name: step-default}]"), 1, "own record"},
		"a missing object":  {action("Patch", "objects: [{kind: cm, name: absent}], patch: {data: {a: b}}"), 1, "does not exist"},
		"an optional one":   {action("Patch", "objects: [{kind: cm, name: absent}], patch: {data: {a: b}}, optional: true"), 0, "there is none to patch"},
		"an unknown field":  {action("Patch", "objects: [{kind: cm, name: held}], patch: {datta: {a: b}}"), 1, `unknown field "datta"`},
		"a status":          {action("Patch", "objects: [{kind: deploy, name: web}], patch: {status: {replicas: 1}}"), 1, "would ignore"},
		"nothing to scale":  {action("Scale", "objects: [{kind: deploy, selector: app=absent}], replicas: 0"), 1, "does not exist"},
		"no scale":          {action("Scale", "objects: [{kind: cm, name: held}], replicas: 0"), 3, "cannot be scaled"},
		"no match":          {action("Wait", "objects: [{kind: cm, selector: a=b}], until: 'true'"), 1, "there is none"},
		"the last state":    {action("Wait", "objects: [{kind: cm, name: held}], until: object.data.state == 'done'"), 1, `data.state is "busy"`},
		"failIf":            {action("Wait", "objects: [{kind: cm, name: held}], failIf: object.data.state == 'busy'"), 1, "failed: object.data.state"},
		"not ready":         {action("Wait", "objects: [{kind: deploy, name: web}]"), 1, "Replicas: 0/3"},
		"a costly rule":     {action("Wait", "objects: [{kind: cm, name: held}], until: '"+strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x, ", 7)+"true)))))))'"), 1, "cost limit"},
		"an unknown output": {action("Scale", "objects: [{kind: deploy, name: web}], replicas: '${outputs.count:number}'"), 3, "${outputs.count:number} is not recorded"},
		"a missing CRD":     {action("MigrateStorage", "crd: things.gone.example.org"), 1, "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			applyAs(s, replicated("web", 3)+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}, data: {state: busy}}")
			setTimeout := s.StepWithTimeout("upgrades/v1.1/migrate/10-act.yaml", c.action)
			if slices.Contains([]string{"a finalizer", "no match", "the last state", "not ready"}, name) {
				s.TimesOut(setTimeout, c.says, "upgrade", "--to", "v1.1")
				return
			}
			setTimeout("2m")
			s.Step(c.code, "upgrade", "--to", "v1.1").Says(c.says)
		})
	}
}

func TestWaitSeesWhatComesLater(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/migrate/10-wait.yaml", action("Wait", "objects: [{kind: cm, selector: job=backup}], until: object.data.state == 'done'"))
	p := s.Start("upgrade", "--to", "v1.1")
	p.AwaitLog("there is none")
	applyAs(s, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {job: backup}}, data: {state: done}}")
	p.Exits(0)
}

func TestAFailedHookHasAllOfAStepsActionsRunAgain(t *testing.T) {
	s := manifests(t)
	applyAs(s, replicated("web", 3))
	s.Write("upgrades/v1.1/migrate/10-both.yaml", scale("0")+action("Patch", "objects: [{kind: cm, name: late}], patch: {data: {a: b}}"))
	s.Step(1, "upgrade", "--to", "v1.1")
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"hooks: {failed: up.sh}\n")
	s.Write("upgrades/up.sh", "kubectl -n $STEP_NAMESPACE scale deployment/web --replicas=1\n")
	s.Step(1, "upgrade").Says("10-both.yaml:3: this action is already done")
	applyAs(s, labelled("late", ""))
	s.Step(0, "upgrade").Says("scaled from 1 to 0")
}

func TestPreflightLeavesToADeleteWhatItSettles(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	applyAs(s, object("ConfigMap", "app", "", "immutable: true\ndata: {a: old}"))
	s.Write("upgrades/v1.1/migrate/10-delete.yaml", action("Delete", "objects: [{kind: ConfigMap, name: app}]"))
	s.Write("upgrades/v1.1/apply/10-app.yaml", object("ConfigMap", "app", "", "data: {a: new}"))
	as(s, "reader", "get", "list", "create", "update", "patch").Step(3, "plan", "--to", "v1.1").Says("10-delete.yaml:2: would fail", "may not delete configmaps")
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the value", field(s, "configmap/app", ".data.a"), "new")
}
