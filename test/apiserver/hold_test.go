package apiserver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// looks is a script that notes a workload's count.
func looks(s *harness.Site, workload string) string {
	return fmt.Sprintf("kubectl -n %s get %s -o 'jsonpath={.spec.replicas} ' >>trace", s.Namespace, workload)
}

func TestNoStepStartsAWorkloadInsideItsPair(t *testing.T) {
	t.Parallel()
	recreated := strings.NewReplacer("{name: web}", `{name: web, annotations: {step.upgrade/recreate: "true"}}`, "app: a", "app: b")
	for name, c := range map[string]struct{ before, step, after string }{
		"a manifest":              {step: replicated("web", 5), after: "5"},
		"one without a count":     {step: deployment("web", "other"), after: "3"},
		"one that recreates it":   {step: recreated.Replace(deployment("web", "c")), after: "3"},
		"one that follows Delete": {before: action("Delete", "objects: [{kind: deploy, name: web}]"), step: replicated("web", 5), after: "5"},
		"a chart":                 {step: "# step: adopt\n" + helmStep(""), after: "5"},
		"a client-side chart":     {step: "# step: adopt\n" + helmStep(", serverSide: false"), after: "5"},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			s.Binary = harness.PlainBinary()
			applyAs(s, replicated("web", 3))
			s.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
			s.Write("upgrades/v1.1/chart/templates/web.yaml", replicated("web", 5))
			s.Write("upgrades/v1.1/migrate/10-stop.yaml", scale("0"))
			if c.before != "" {
				s.Write("upgrades/v1.1/migrate/20-delete.yaml", c.before)
			}
			s.Write("upgrades/v1.1/apply/10-web.yaml", noWait(c.step))
			s.Write("upgrades/v1.1/apply/20-look.sh", looks(s, "deploy/web"))
			s.Write("upgrades/v1.1/apply/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+scale("previous"))
			s.Step(0, "upgrade", "--to", "v1.1", "--stop-after", "apply/20-look.sh").Says("held")
			s.Ran("0")
			s.Step(0, "upgrade")
			harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), c.after)
			s.Step(0, "verify")
		})
	}
}

func TestAManifestMayStartAWorkloadThatNoPairHolds(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"it is the undo": "# step: undoes migrate/10-stop.yaml\n", "nothing undoes the Scale": ""} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			applyAs(s, replicated("web", 3))
			s.Write("upgrades/v1.1/migrate/10-stop.yaml", scale("0"))
			for patch, count := range []int{5, 6} {
				s.Write("upgrades/v1.1/apply/10-web.yaml", options+replicated("web", count))
				s.Step(0, "upgrade", "--to", fmt.Sprint("v1.1.", patch))
				harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), fmt.Sprint(count))
			}
		})
	}
}

func TestAManifestInsideAPairDoesNotCostAStatefulSetItsClaims(t *testing.T) {
	s := manifests(t)
	set := strings.NewReplacer("Deployment", "StatefulSet", "  selector:", "  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}\n  selector:").Replace(replicated("web", 3))
	applyAs(s, set)
	s.Write("upgrades/v1.1/migrate/10-stop.yaml", strings.Replace(scale("0"), "deploy", "sts", 1))
	s.Write("upgrades/v1.1/apply/10-web.yaml", set)
	s.Write("upgrades/v1.1/apply/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+strings.Replace(scale("previous"), "deploy", "sts", 1))
	const both = ".spec.replicas} {.spec.persistentVolumeClaimRetentionPolicy.whenScaled"
	s.Step(0, "upgrade", "--to", "v1.1", "--stop-after", "apply/10-web.yaml")
	harness.Equal(t, "the count and the policy", field(s, "sts/web", both), "0 Retain")
	s.Step(0, "upgrade")
	harness.Equal(t, "the count and the policy", field(s, "sts/web", both), "3 Delete")
}

func TestAfterAnUndoTheStoppedStepStartsFromItsFirstAction(t *testing.T) {
	s := manifests(t)
	applyAs(s, replicated("web", 3)+replicated("worker", 2))
	worker := func(count string) string {
		return action("Scale", "objects: [{kind: deploy, name: worker}], replicas: "+count)
	}
	s.Write("upgrades/v1.1/migrate/10-stop.yaml", scale("0"))
	s.Write("upgrades/v1.1/migrate/20-drain.yaml", "# step: no-wait\n"+worker("0")+action("Patch", "objects: [{kind: cm, name: drained}], patch: {data: {a: b}}"))
	s.Write("upgrades/v1.1/migrate/30-look.sh", looks(s, "deploy/worker"))
	s.Write("upgrades/v1.1/migrate/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+scale("previous")+worker("previous"))
	s.Step(1, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the workers", field(s, "deploy/worker", ".spec.replicas"), "2")
	applyAs(s, labelled("drained", ""))
	s.Step(0, "upgrade")
	s.Ran("0")
}

func TestAPairMeansTheSameWorkloadsThroughout(t *testing.T) {
	t.Parallel()
	tier := func(name, manifest string) string {
		return strings.Replace(manifest, "{name: web", "{labels: {tier: "+name+"}, name: web", 1)
	}
	selected := func(count string) string {
		return noWait(action("Scale", "objects: [{kind: deploy, selector: tier=old}], replicas: "+count))
	}
	for name, inside := range map[string][]string{
		"it gets other labels": {tier("new", deployment("web", "other")), tier("new", deployment("web", "third"))},
		"it is made anew":      {action("Delete", "objects: [{kind: deploy, name: web}]"), tier("old", deployment("web", "other"))},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			s.Write("upgrades/v1.1/apply/10-web.yaml", noWait(tier("old", deployment("web", "first"))))
			s.Step(0, "upgrade", "--to", "v1.1")
			s.Kubectl("scale", "deploy/web", "--replicas", "6")
			s.Write("upgrades/v1.2/migrate/10-stop.yaml", selected("0"))
			s.Write("upgrades/v1.2/apply/10-first.yaml", noWait(inside[0]))
			s.Write("upgrades/v1.2/apply/15-second.yaml", noWait(inside[1]))
			s.Write("upgrades/v1.2/apply/20-look.sh", looks(s, "deploy/web"))
			s.Write("upgrades/v1.2/apply/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+selected("previous"))
			s.Step(0, "upgrade", "--to", "v1.2", "--stop-after", "apply/10-first.yaml")
			s.Step(0, "upgrade")
			s.Ran("0")
			harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "6")
		})
	}
}

func TestAnUndoneScaleExcusesNothingButTheCount(t *testing.T) {
	t.Parallel()
	for says, command := range map[string]string{".image": "set image deploy/web a=old", "/web is gone": "delete deploy/web"} {
		t.Run(command, func(t *testing.T) {
			s := manifests(t)
			applyAs(s, replicated("web", 3))
			s.Write("upgrades/v1.1/migrate/10-stop.yaml", scale("0"))
			s.Write("upgrades/v1.1/apply/10-web.yaml", noWait(replicated("web", 5)))
			s.Write("upgrades/v1.1/apply/20-smoke.sh", failsAtFirst)
			s.Write("upgrades/v1.1/apply/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+scale("previous"))
			s.Step(1, "upgrade", "--to", "v1.1")
			s.Step(0, "plan")
			s.Kubectl(strings.Fields(command)...)
			s.Shell(0, s.Step(3, "upgrade").Says(says, "No step was run").Offer())
			harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "5")
			s.Step(0, "verify")
		})
	}
}

func TestOnlyAnEarlyUndoGetsPastAWorkloadThatIsGone(t *testing.T) {
	s := manifests(t)
	applyAs(s, replicated("web", 3))
	s.Write("upgrades/v1.1/migrate/10-stop.yaml", scale("0"))
	s.Write("upgrades/v1.1/migrate/20-delete.yaml", action("Delete", "objects: [{kind: deploy, name: web}]"))
	s.Write("upgrades/v1.1/migrate/30-convert.sh", failsAtFirst)
	s.Write("upgrades/v1.1/apply/10-web.yaml", deployment("web", "other"))
	s.Write("upgrades/v1.1/apply/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+scale("previous"))
	s.Step(1, "upgrade", "--to", "v1.1").Says("stays down until the upgrade is resumed")
	s.Step(0, "upgrade")
	harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "3")

	s.Write("upgrades/v1.2/migrate/10-stop.yaml", scale("0"))
	s.Write("upgrades/v1.2/migrate/20-delete.yaml", s.Read("upgrades/v1.1/migrate/20-delete.yaml"))
	s.Write("upgrades/v1.2/migrate/90-start.yaml", s.Read("upgrades/v1.1/apply/90-start.yaml"))
	s.Step(1, "upgrade", "--to", "v1.2").Says("Failed: migrate/90-start.yaml", "does not exist")
}

func TestAHeldWorkloadSurvivesAKillAfterEachWrite(t *testing.T) {
	eachKill(t, func(s *harness.Site) {
		applyAs(s, replicated("web", 3), "--server-side", "--field-manager=step-default")
		s.Write("upgrades/v1.1/migrate/10-stop.yaml", scale("0"))
		s.Write("upgrades/v1.1/apply/10-web.yaml", replicated("web", 5))
		s.Write("upgrades/v1.1/apply/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+scale("previous"))
		s.Step(0, "baseline", "v1.0")
	}, func(s *harness.Site) {
		harness.Equal(s.T, "the replicas", field(s, "deploy/web", ".spec.replicas"), "5")
	})
}
