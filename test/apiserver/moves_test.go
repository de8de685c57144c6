package apiserver_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file has the tests of objects and Helm releases that leave their steps.

func TestAChartKeepsWhatTheGuardKeeps(t *testing.T) {
	t.Parallel()
	for _, next := range []string{"", ", uninstall: true"} {
		t.Run("step"+next, func(t *testing.T) {
			s := manifests(t)
			bareChart(s, "v1.1", "", map[string]string{
				"templates/all.yaml": fmt.Sprintf(claim, "") + gadgetCRD(s, withSize) + labelled("key", "") + labelled("plain", ""),
			})
			s.Step(0, "upgrade", "--to", "v1.1")
			s.Kubectl("annotate", "configmap/key", "step.upgrade/keep=true")
			bareChart(s, "v1.2", next, nil)
			s.Step(0, "upgrade", "--to", "v1.2").Says("/data: kept", gadgetsName(s)+": kept", "/key: kept, as it is annotated step.upgrade/keep")
			harness.Equal(t, "ConfigMaps", versions(s), "key")
			for _, kept := range []string{"pvc/data", "crd/" + gadgetsName(s)} {
				harness.Equal(t, "the deletion of "+kept, field(s, kept, ".metadata.deletionTimestamp"), "")
			}
		})
	}
}

func TestAStrictTreeMayDeleteACRDThatItsChartDrops(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	bareChart(s, "v1.1", "", map[string]string{"templates/crd.yaml": gadgetCRD(s, withSize)})
	s.Step(0, "upgrade", "--to", "v1.1")
	bareChart(s, "v1.2", "", nil)
	s.Write("upgrades/v1.2/migrate/10-drop.yaml", action("Delete", "objects: [{kind: crd, name: "+gadgetsName(s)+"}]"))
	s.Step(0, "upgrade", "--to", "v1.2")
	harness.Equal(t, "the CRD", s.Kubectl("get", "crd", gadgetsName(s), "--ignore-not-found", "-o", "name"), "")
}

func TestAnObjectThatBecomesAHookStays(t *testing.T) {
	s := manifests(t)
	bareChart(s, "v1.1", "", map[string]string{"templates/a.yaml": labelled("settings", "")})
	s.Step(0, "upgrade", "--to", "v1.1")
	bareChart(s, "v1.2", "", map[string]string{
		"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, annotations: {helm.sh/hook: pre-upgrade}}, data: {as: hook}}",
	})
	s.Step(0, "upgrade", "--to", "v1.2")
	harness.Equal(t, "its data", field(s, "configmap/settings", ".data.as"), "hook")
}

func TestAResumedUninstallSparesWhatOnlyAnOlderRevisionHad(t *testing.T) {
	s := manifests(t)
	drain := map[string]string{"values.yaml": "greeting: a", "templates/drain.yaml": hookJob("drain", "drain", "helm.sh/hook: pre-delete")}
	bareChart(s, "v1.1", "", map[string]string{"templates/old.yaml": labelled("old", "")})
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Kubectl("annotate", "configmap/old", "step.upgrade/keep=true")
	bareChart(s, "v1.2", "", drain)
	s.Step(0, "upgrade", "--to", "v1.2")
	s.Kubectl("annotate", "configmap/old", "step.upgrade/keep-")

	bareChart(s, "v1.3", ", uninstall: true", nil)
	p := s.Start("upgrade", "--to", "v1.3")
	p.AwaitLog("drain: awaited")
	p.Signal(syscall.SIGTERM)
	p.Exits(128 + int(syscall.SIGTERM))
	endJob(s, "drain", "Complete")
	s.Step(0, "upgrade")
	harness.Equal(t, "ConfigMaps", versions(s), "old")
}

func TestAnObjectMovesFromAChartToALaterStep(t *testing.T) {
	t.Parallel()
	moved := object("ConfigMap", "moved", "", "data: {kept: new}")
	for name, heir := range map[string]func(s *harness.Site){
		"a manifest": func(s *harness.Site) { s.Write("upgrades/v1.2/apply/20-heir.yaml", moved) },
		"another chart": func(s *harness.Site) {
			s.Write("upgrades/v1.2/heir/Chart.yaml", "{apiVersion: v2, name: heir, version: 1.0.0}")
			s.Write("upgrades/v1.2/heir/templates/a.yaml", moved)
			s.Write("upgrades/v1.2/apply/20-heir.yaml", action("Helm", "release: heir, chart: ../heir"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
			bareChart(s, "v1.1", "", map[string]string{"templates/a.yaml": object("ConfigMap", "moved", "", "data: {kept: old, dropped: old}")})
			s.Step(0, "upgrade", "--to", "v1.1")
			before := uid(s, "configmap/moved")
			bareChart(s, "v1.2", "", nil)
			heir(s)
			s.Step(0, "upgrade", "--to", "v1.2").Says("/moved: kept, as apply/20-heir.yaml has it now")
			harness.Equal(t, "the object", field(s, "configmap/moved", ".metadata.uid} {.data"), before+` {"kept":"new"}`)
		})
	}
}

func TestADroppedHelmStepIsNamedAndPruned(t *testing.T) {
	s := manifests(t)
	settings := s.Read("upgrades/step.yaml")
	bareChart(s, "v1.1", "", map[string]string{"templates/a.yaml": labelled("of-the-chart", "") + fmt.Sprintf(claim, "")})
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Write("upgrades/v1.2/apply/10-app.yaml", labelled("app", ""))
	release := "Helm release " + s.Namespace + "/shop"
	s.Step(0, "plan", "--to", "v1.2").Says(release)
	s.Step(0, "upgrade", "--to", "v1.2").Says(release + " has left the manifests, and is kept")

	s.Write("upgrades/step.yaml", settings+"prune: true\n")
	s.Step(0, "upgrade", "--to", "v1.2.1").Says(release+": uninstalled", "/data: kept")
	harness.Equal(t, "ConfigMaps", versions(s), "app")
	harness.Equal(t, "revisions", s.Kubectl("get", "secrets", "-o", "name"), "")
	s.Step(0, "upgrade", "--to", "v1.2.2").Omits(release)
}

func TestAHelmReleaseIsNotPrunedWhileSomeoneWantsIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(s *harness.Site)
		says      string
	}{
		"its step is renamed": {func(s *harness.Site) {
			s.Write("upgrades/v1.2/apply/30-renamed.yaml", action("Helm", "release: shop, chart: ../../v1.1/chart"))
		}, "revision 2 is deployed"},
		"its step is an empty file": {func(s *harness.Site) {
			s.Write("upgrades/v1.2/apply/10-shop.yaml", "# step: no-preflight\n")
		}, "nothing is pruned while apply/10-shop.yaml has no object"},
		"someone has upgraded it": {func(s *harness.Site) {
			s.Helm("helm4", "upgrade", "shop", "upgrades/v1.1/chart")
		}, "is kept: its last revision is not this component's"},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"prune: true\n")
			bareChart(s, "v1.1", "", map[string]string{"templates/a.yaml": labelled("of-the-chart", "")})
			s.Step(0, "upgrade", "--to", "v1.1")
			s.Write("upgrades/v1.2/apply/10-app.yaml", labelled("app", ""))
			c.meanwhile(s)
			s.Step(0, "upgrade", "--to", "v1.2").Says(c.says)
			harness.Equal(t, "ConfigMaps", versions(s), "app of-the-chart")
		})
	}
}

func TestAResumePrunesAfterADeleteOfAManifestsObject(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"prune: true\n")
	s.Write(appStep, labelled("app", "")+labelled("demo", "")+labelled("old", ""))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Write("upgrades/v1.2/apply/10-app.yaml", labelled("app", "")+labelled("demo", ""))
	s.Write("upgrades/v1.2/apply/20-no-demo.yaml", action("Delete", "objects: [{kind: cm, name: demo}]"))
	s.Scripts("v1.2/apply/30-check.sh")
	s.Write("fail-30-check.sh", "")
	s.Step(1, "upgrade", "--to", "v1.2")
	s.Remove("fail-30-check.sh")
	s.Step(0, "upgrade")
	harness.Equal(t, "ConfigMaps", versions(s), "app")
}

func TestACompletedJobRunsAgainOnlyIfItOrItsInputIsEdited(t *testing.T) {
	s := manifests(t)
	runs := completeJobs(s)
	write := func(setting, image string) {
		s.Write(appStep, object("ConfigMap", "conf", "versioned: true, max-duration: 1s", "data: {a: "+setting+"}")+fmt.Sprintf(`---
{apiVersion: batch/v1, kind: Job, metadata: {name: job, labels: {does: work}},
 spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: %s, envFrom: [{configMapRef: {name: conf}}]}]}}}}
`, image)+"---\n{apiVersion: v1, kind: Pod, metadata: {name: invalid}, spec: {}}\n")
		s.Step(1, "upgrade", "--to", "v1.1")
		harness.Eventually(t, "the Job to complete", func() bool { return field(s, "job/job", ".status.succeeded") == "1" })
	}
	write("one", "old")
	harness.Eventually(t, "the ConfigMap to be renewed for its age", func() bool {
		write("one", "old")
		return strings.Contains(versions(s), "conf-ver-2")
	})
	harness.Equal(t, "its runs with a renewed ConfigMap", runs.String(), "work=1")
	write("two", "old")
	harness.Equal(t, "its runs with an edited ConfigMap", runs.String(), "work=2")
	write("two", "fixed")
	harness.Equal(t, "its runs with a new image", runs.String(), "work=3")
}
