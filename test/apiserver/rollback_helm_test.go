package apiserver_test

import (
	"fmt"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// charted has version 1 of the chart in v1.1, and version 2 in v1.2. Both have hooks for an upgrade and for a rollback.
func charted(s *harness.Site) *hookRuns {
	s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
	for version, release := range map[int]string{1: "v1.1", 2: "v1.2"} {
		dir := "upgrades/" + release + "/chart"
		writeChart(s, dir, version)
		s.Write(dir+"/templates/up.yaml", hookJob("up", "up", `helm.sh/hook: "pre-upgrade,post-upgrade"`))
		s.Write(dir+"/templates/before.yaml", hookJob(fmt.Sprint("before", version), "before", "helm.sh/hook: pre-rollback"))
		s.Write(dir+"/templates/after.yaml", hookJob(fmt.Sprint("after", version), "after", "helm.sh/hook: post-rollback"))
		s.Write(dir+"/templates/random.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: random}, stringData: {a: '{{ randAlpha 20 }}'}}")
		s.Write("upgrades/"+release+"/apply/10-shop.yaml", helmStep(""))
	}
	runs := completeJobs(s)
	s.Step(0, "upgrade", "--to", "v1.1", "--install")
	return runs
}

func TestAChartIsRolledBackToItsRevision(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	runs := charted(s)
	random := field(s, "secret/random", ".data.a")
	s.Step(0, "upgrade", "--to", "v1.2")
	applyAs(s, fmt.Sprintf("---\n{apiVersion: %s.example.com/v1, kind: Note, metadata: {name: theirs}, new: kept}", s.Namespace))

	s.Step(0, "plan", "--rollback", "--diff").Says("a pre-rollback hook").Omits("would fail", "upgrade hook")
	s.Step(0, "rollback", "--reason", "bad")
	isAt(s, 1)
	harness.Equal(t, "the hooks", runs.String(), "after1=1 before1=1 up=2")
	harness.Equal(t, "what the chart has generated", field(s, "secret/random", ".data.a"), random)
	harness.Equal(t, "a field of the later CRD", field(s, "notes."+s.Namespace+".example.com/theirs", ".new"), "kept")
	harness.Contains(t, s.Helm("helm3", "history", "shop"), "Rollback to 1")
	harness.Equal(t, "the revisions", revisions(s, "helm4"), "superseded superseded deployed")
	s.Step(0, "verify")

	s.Step(0, "upgrade", "--to", "v1.2")
	isAt(s, 2)
	s.Helm("helm4", "upgrade", "shop", "upgrades/v1.2/chart", "--no-hooks")
}

func TestAChartWhoseRevisionIsGoneIsRendered(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	runs := charted(s)
	s.Step(0, "upgrade", "--to", "v1.2")
	s.Kubectl("delete", "secret", "sh.helm.release.v1.shop.v1")
	s.Step(0, "rollback", "--reason", "bad")
	isAt(s, 1)
	harness.Equal(t, "the hooks", runs.String(), "after1=1 before1=1 up=2")
	s.Step(0, "verify")
}

func TestAChartThatTheUpgradeHasNotReachedIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	runs := charted(s)
	s.Write("upgrades/v1.2/apply/05-fails.sh", "false")
	s.Step(1, "upgrade", "--to", "v1.2")
	s.Step(0, "rollback", "--reason", "bad")
	harness.Equal(t, "the hooks", runs.String(), "")
	harness.Equal(t, "the revisions", revisions(s, "helm4"), "deployed")
	s.Step(0, "verify")
}

func TestObjectsGoBackToTheStepThatHadThem(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
	write := func(release, helmRelease, inChart, inManifest string) {
		s.Write("upgrades/"+release+"/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
		s.Write("upgrades/"+release+"/chart/templates/all.yaml", object("ConfigMap", inChart, "", "data: {"+release+": a, in: "+release+"}"))
		s.Write("upgrades/"+release+"/apply/10-chart.yaml", "# step: adopt\n"+action("Helm", "release: "+helmRelease+", chart: ../chart"))
		s.Write("upgrades/"+release+"/apply/20-plain.yaml", object("ConfigMap", inManifest, "", "data: {"+release+": a, in: "+release+"}"))
	}
	write("v1.1", "shop", "one", "two")
	s.Write("upgrades/v1.1/apply/10-chart.yaml", helmStep(""))
	write("v1.2", "shop", "two", "one")
	s.Step(0, "upgrade", "--to", "v1.1", "--install")
	s.Step(0, "upgrade", "--to", "v1.2")
	before := uid(s, "cm/one") + uid(s, "cm/two")

	s.Step(0, "rollback", "--reason", "bad")
	for _, name := range []string{"cm/one", "cm/two"} {
		harness.Equal(t, name, field(s, name, ".data"), `{"in":"v1.1","v1.1":"a"}`)
	}
	harness.Equal(t, "the UIDs", uid(s, "cm/one")+uid(s, "cm/two"), before)
	s.Step(0, "verify")
}

func TestAChartsRollbackSurvivesAKillAfterEachWrite(t *testing.T) {
	var runs *hookRuns
	eachKillOf(t, []string{"rollback", "--reason", "bad"}, func(s *harness.Site) {
		runs = charted(s)
		s.Step(0, "upgrade", "--to", "v1.2")
	}, func(s *harness.Site) {
		isAt(s, 1)
		harness.Equal(s.T, "the hooks", runs.String(), "after1=1 before1=1 up=2")
		s.Step(0, "verify")
	})
}

func TestARollbackUninstallsNoReleaseThatWasThereBefore(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
	s.Write("upgrades/v1.1/apply/05-app.yaml", object("ConfigMap", "other", "", ""))
	s.Step(0, "upgrade", "--to", "v1.1", "--install")
	s.Write("upgrades/v1.2/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.Write("upgrades/v1.2/chart/templates/a.yaml", object("ConfigMap", "charted", "", ""))
	s.Helm("helm4", "install", "shop", "upgrades/v1.2/chart")
	s.Write("upgrades/v1.2/apply/05-app.yaml", object("ConfigMap", "other", "", ""))
	s.Write("upgrades/v1.2/apply/10-shop.yaml", helmStep(""))
	s.Step(0, "upgrade", "--to", "v1.2")
	s.Step(0, "rollback", "--reason", "bad").Says("it was there before")
	harness.Equal(t, "the ConfigMaps", versions(s), "charted other")
}
