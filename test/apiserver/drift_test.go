package apiserver_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

const failsAtFirst = "test -e tried || { touch tried; exit 1; }\n"

// noWait has that option once, at the top of a step.
func noWait(step string) string {
	return "# step: no-wait\n" + strings.ReplaceAll(step, "# step: no-wait\n", "")
}

// stoppedAfter is a site whose upgrade has applied a manifest, and has failed in its last step. That step succeeds from now on.
func stoppedAfter(t *testing.T, manifest string, later ...string) *harness.Site {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-app.yaml", noWait(manifest))
	for pair := range slices.Chunk(later, 2) {
		s.Write("upgrades/v1.1/apply/"+pair[0], strings.ReplaceAll(pair[1], "kubectl", "kubectl -n "+s.Namespace))
	}
	s.Write("upgrades/v1.1/apply/90-smoke.sh", failsAtFirst)
	s.Step(1, "upgrade", "--to", "v1.1").Says("Failed: apply/90-smoke.sh")
	return s
}

func sized(size string) string {
	return object("ConfigMap", "app", "", "data: {size: "+size+", mode: plain}")
}

func TestAResumeNoticesWhatWasTakenBackByHand(t *testing.T) {
	t.Parallel()
	for says, command := range map[string]string{
		"/app is gone":                   "delete cm app",
		`/app was changed by "kubectl-p`: `patch cm app -p {"data":{"size":"small"}}`,
		"/app has lost .data.size":       `patch cm app -p {"data":{"size":null}}`,
		"in .spec.replicas":              "scale deploy web --replicas 0",
		`containers[name="a"].image`:     "set image deploy/web a=old",
	} {
		t.Run(command, func(t *testing.T) {
			s := stoppedAfter(t, sized("large")+replicated("web", 3))
			s.Kubectl(strings.Fields(command)...)
			s.Step(3, "plan").Says(says)
			refusal := s.Step(3, "upgrade").Says("the cluster no longer has what the done steps of v1.1.0 have made", says).Omits("small")
			s.Shell(0, refusal.Offer())
			s.Step(0, "verify")
		})
	}
}

func TestHarmlessChangesDoNotStopAResume(t *testing.T) {
	const spelling = "resources: {limits: {cpu: 0.5}}, args: [], tty: false, envFrom"
	s := stoppedAfter(t, sized("large")+strings.Replace(replicated("web", 3), "envFrom", spelling, 1)+object("Secret", "db", "", "stringData: {a: b}"))
	s.Kubectl("label", "cm/app", "deploy/web", "team=web")
	s.Kubectl("set", "env", "deploy/web", "DEBUG=1")
	s.Kubectl("patch", "deploy/web", "--subresource", "scale", "--field-manager", "kube-controller-manager", "--type", "merge", "-p", `{"spec":{"replicas":7}}`)
	s.Step(0, "upgrade").Omits("WRN")
	s.Step(0, "verify")
}

func TestTheReleasesOwnChangesAreNoDrift(t *testing.T) {
	s := stoppedAfter(t, sized("large")+labelled("demo", "")+labelled("old", "")+replicated("web", 3),
		"20-actions.yaml", action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {mode: null}}")+action("Delete", "objects: [{kind: cm, name: demo}]"),
		"25-scale.yaml", scale("5"),
		"30-script.sh", "kubectl delete cm old --ignore-not-found\nkubectl set image deploy/web a=newer")
	s.Step(0, "upgrade")
	s.Step(0, "verify")
	// The script is no excuse for any other object.
	s.Kubectl("patch", "cm/app", "-p", `{"data":{"size":"small"}}`)
	s.Step(1, "verify").Says("in .data.size").Omits("web", "old", "demo")
}

func TestAnAcceptedChangeDoesNotCoverTheNext(t *testing.T) {
	s := stoppedAfter(t, sized("large")+labelled("demo", ""))
	s.Kubectl("patch", "cm/app", "-p", `{"data":{"size":"small"}}`)
	s.Step(0, "resolve", "apply/10-app.yaml", "--accept", "--reason", "it has to be small tonight")
	s.Step(0, "plan")
	s.Kubectl("delete", "cm/demo")
	s.Step(3, "upgrade").Says("/demo is gone").Omits("/app")
	s.Step(0, "resolve", "apply/10-app.yaml", "--accept", "--reason", "that too")
	s.Step(0, "upgrade")
	s.Step(1, "verify").Says("/demo is gone", "/app was changed")
}

func TestStepsThatRunOutOfOrderDoNotTakeLaterOnesBack(t *testing.T) {
	s := stoppedAfter(t, sized("large"), "20-tune.yaml", action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {mode: tuned}}"))
	s.Step(0, "resolve", "apply/10-app.yaml", "--redo", "--reason", "again")
	s.Step(0, "upgrade", "--stop-after", "apply/20-tune.yaml")
	harness.Equal(t, "the mode", field(s, "cm/app", ".data.mode"), "tuned")

	s.Write("upgrades/v1.1/migrate/10-clear.yaml", action("Delete", "objects: [{kind: cm, name: app}]"))
	s.Step(0, "resolve", "migrate/10-clear.yaml", "--accept", "--reason", "it was forgotten")
	s.Shell(0, s.Step(3, "upgrade").Says("/app is gone").Offer())
	harness.Equal(t, "the mode", field(s, "cm/app", ".data.mode"), "tuned")
}

func TestAResumeNoticesAHelmRollback(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"helm3", "helm4"} {
		t.Run(program, func(t *testing.T) {
			s := shop(manifests(t))
			s.Helm(program, "install", "shop", "old")
			s.Write("upgrades/v1.1/apply/90-smoke.sh", failsAtFirst)
			s.Step(1, "upgrade", "--to", "v1.1")
			s.Helm(program, "rollback", "shop", "1")
			refusal := s.Step(3, "upgrade").Says("/shop was changed by helm: its revision 3 is deployed (Rollback to 1)")

			// Going forward again by hand is as good as running the step again.
			s.Helm(program, "rollback", "shop", "2")
			s.Step(0, "plan")
			s.Helm(program, "rollback", "shop", "1")
			s.Shell(0, refusal.Offer())
			isAt(s, 2)
			s.Step(0, "verify")

			s.Helm(program, "rollback", "shop", "1")
			s.Step(1, "sync").Says("Only an upgrade makes a revision")
			s.Shell(0, s.Step(1, "verify").Says("Rollback to 1").Offer())
			isAt(s, 2)
		})
	}
}

func TestAManifestDoesNotKeepAnOutputThatHasChanged(t *testing.T) {
	s := valued(t, "")
	s.Write("upgrades/v1.1/migrate/10-copy.sh", `echo "database=copy-$STEP_ATTEMPT" >>"$STEP_OUTPUT_FILE"`)
	s.Write("upgrades/v1.1/apply/10-app.yaml", sized(`"${outputs.database}"`))
	s.Step(0, "upgrade", "--to", "v1.1", "--stop-after", "apply/10-app.yaml")
	s.Step(0, "resolve", "migrate/10-copy.sh", "--redo", "--reason", "the copy was bad")
	s.Shell(0, s.Step(3, "upgrade").Says("apply/10-app.yaml, which has used an earlier value").Offer())
	harness.Equal(t, "the database", field(s, "cm/app", ".data.size"), "copy-2")

	// A patch gets the recorded one. An output that is not on record is refused before the first step.
	s.Kubectl("delete", "cm/app")
	s.Step(0, "upgrade", "--to", "v1.1.1")
	harness.Equal(t, "the database", field(s, "cm/app", ".data.size"), "copy-2")
	s.Write("upgrades/v1.1/apply/10-app.yaml", sized(`"${outputs.other}"`))
	s.Step(3, "upgrade", "--to", "v1.1.2").Says("${outputs.other} is not recorded", "Nothing was run")
}

func TestAnInstallationBesideItsOwnRecordIsRefused(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{"a manifest": sized("large"), "a chart": helmStep("")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := server.Site(t)
			s = s.With("STEP_NAME=" + s.Namespace)
			s.Write("upgrades/step.yaml", "manifestNamespace: ${OBJECTS}\n")
			s.Write("upgrades/common/apply/10-app.yaml", step)
			s.Write("upgrades/common/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
			s.Scripts("v1.0/prepare/10-a.sh", "v1.1/migrate/10-schema.sh")
			here := s.With("OBJECTS=" + s.Namespace)
			here.Step(0, "upgrade", "--install", "--to", "v1.0")
			other := server.Namespace(t)
			refusal := here.Step(3, "upgrade", "--install", "--to", "v1.1", "-n", other).Says("is already installed, with its record in another namespace")
			here.Shell(0, refusal.Offer())
			s.Ran("prepare/10-a.sh", "migrate/10-schema.sh")

			// A second installation with objects of its own is fine.
			s.With("OBJECTS="+other).Step(0, "upgrade", "--install", "--to", "v1.1", "-n", other)
		})
	}
}

func TestAFailedBackupStopsTheMigration(t *testing.T) {
	s := manifests(t)
	applyAs(s, gadgetCRD(s, "status: {type: object, x-kubernetes-preserve-unknown-fields: true}"))
	s.Kubectl("wait", "crd/"+gadgetsName(s), "--for", "condition=Established")
	inPhase := func(phase string) {
		applyAs(s, "---\n{apiVersion: "+s.Namespace+".example.com/v1, kind: Gadget, metadata: {name: g}, status: {phase: "+phase+"}}", "--server-side")
	}
	s.Write("upgrades/v1.1/migrate/10-backup.yaml", action("Wait", "objects: [{kind: "+gadgetsName(s)+", name: g}]"))
	s.Scripts("v1.1/migrate/20-drop.sh")
	inPhase("Failed")
	s.Step(1, "upgrade", "--to", "v1.1").Says("its phase is Failed")
	s.Ran()
	inPhase("Completed")
	s.Step(0, "upgrade")
	s.Ran("migrate/20-drop.sh")
}

func TestAScriptExcusesOnlyWhatItSets(t *testing.T) {
	s := stoppedAfter(t, replicated("web", 3), "30-script.sh", `kubectl patch deploy web -p '{"spec":{"template":{"spec":{"containers":[{"name":"a","image":"newer"}]}}}}'`)
	s.Step(0, "upgrade")
	time.Sleep(3 * time.Second) // Times are on record in whole seconds.
	s.Kubectl("patch", "deploy/web", "-p", `{"metadata":{"labels":{"team":"web"}}}`)
	s.Step(0, "verify")
	s.Kubectl("scale", "deploy/web", "--replicas", "0")
	s.Step(1, "verify").Says("in .spec.replicas").Omits("image")
}

func TestAJobExcusesKubectlOnlyIfItNamesThat(t *testing.T) {
	t.Parallel()
	for image, code := range map[string]int{"migrator": 1, "example.com/kubectl": 0} {
		t.Run(image, func(t *testing.T) {
			s := manifests(t)
			s.Write("upgrades/v1.1/apply/10-app.yaml", sized("large"))
			s.Write("upgrades/v1.1/apply/20-job.yaml", strings.Replace(truthJob("tune", "", ""), "image: c", "image: "+image, 1))
			runner := s.Start("upgrade", "--to", "v1.1")
			awaitNewJob(s, "tune")
			s.Kubectl("patch", "cm/app", "-p", `{"data":{"size":"small"}}`)
			time.Sleep(3 * time.Second) // A change in a step's last seconds may have come after it.
			endJob(s, "tune", "Complete")
			runner.Exits(0)
			s.Step(code, "verify")
		})
	}
}

func TestAFalseThatWasRemovedIsADifference(t *testing.T) {
	s := stoppedAfter(t, object("ServiceAccount", "app", "", "automountServiceAccountToken: false"))
	s.Kubectl("patch", "sa/app", "-p", `{"automountServiceAccountToken":null}`)
	s.Step(3, "upgrade").Says("has lost .automountServiceAccountToken")
}

func TestSyncKeepsWhatASelectorOrAScaleHasDone(t *testing.T) {
	s := stoppedAfter(t, sized("large")+"---\n"+deployment("web", "app"),
		"20-label.sh", "kubectl label cm app used=up",
		"30-clear.yaml", action("Delete", "objects: [{kind: cm, selector: used=up}]"),
		"40-scale.yaml", scale("0"))
	s.Step(0, "upgrade")
	s.Step(0, "verify")
	s.Kubectl("delete", "deploy/web")
	for range 2 {
		s.Step(0, "sync").Omits("/app")
		harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "0")
	}
}

func TestAStoppedStepStartsFromItsFirstActionAfterAnEarlierManifest(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-app.yaml", sized("large"))
	s.Write("upgrades/v1.1/apply/20-tune.yaml", action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {mode: tuned}}")+
		action("Patch", "objects: [{kind: cm, name: other}], patch: {data: {a: b}}"))
	s.Step(1, "upgrade", "--to", "v1.1")
	applyAs(s, labelled("other", ""))
	s.Step(0, "resolve", "apply/10-app.yaml", "--redo", "--reason", "again")
	s.Step(0, "upgrade")
	harness.Equal(t, "the mode", field(s, "cm/app", ".data.mode"), "tuned")
}

func TestAStoppedHelmStepDoesNotKeepAChangeByHand(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{"edited": `patch cm app -p {"data":{"greeting":"by-hand"}}`, "deleted": "delete cm app"} {
		t.Run(name, func(t *testing.T) {
			s := shop(manifests(t))
			writeHooks(s, shopChart)
			s.Helm("helm4", "install", "shop", "old")
			runs := completeJobs(s)
			// The first revision is superseded only once the second is deployed.
			refusing := s.With()
			server.Intercept(refusing, func(w http.ResponseWriter, r *http.Request) bool {
				supersedes := r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "shop.v1")
				if supersedes {
					w.WriteHeader(http.StatusForbidden)
				}
				return supersedes
			})
			refusing.Step(1, "upgrade", "--to", "v1.1")
			harness.Equal(t, "the history", revisions(s, "helm4"), "deployed deployed")

			s.Kubectl(strings.Fields(command)...)
			s.Step(0, "upgrade", "--force-conflicts")
			harness.Equal(t, "the greeting", field(s, "cm/app", ".data.greeting"), "hello")
			harness.Equal(t, "the hooks that ran", runs.String(), "migrate=1 notify=2")
			s.Step(0, "verify")
		})
	}
}
