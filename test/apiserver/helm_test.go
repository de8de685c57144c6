package apiserver_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// shop is a site with the chart's first version in old/, and a step for its second.
func shop(s *harness.Site) *harness.Site {
	writeChart(s, "old", 1)
	writeChart(s, shopChart, 2)
	s.Write(shopStep, helmStep(""))
	return s
}

func TestAStepSharesAReleaseWithTheHelmPrograms(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{{"helm3", "helm3"}, {"helm4", "helm4"}, {"helm3", "helm4"}, {"helm4", "helm3"}} {
		installer, later := c[0], c[1]
		t.Run(installer+" and then "+later, func(t *testing.T) {
			s := shop(manifests(t))
			s.Helm(installer, "install", "shop", "old", "--set", "greeting=theirs", "--labels", "team=web")
			s.Step(0, "plan", "--to", "v1.1", "--diff", "--adopt").Says("Helm release "+s.Namespace+"/shop: revision 2, of the chart shop 2.0.0",
				"/old: deleted", "/new: created", "-  greeting: theirs", "+  greeting: hello", "CustomResourceDefinition notes.")
			s.Step(0, "upgrade", "--to", "v1.1", "--adopt").Says("revision 2 is deployed").Omits("WRN")
			isAt(s, 2)
			harness.Equal(t, "a value that only the installation had", field(s, "cm/app", ".data.greeting"), "hello")
			s.Step(0, "status").Says("Helm release " + s.Namespace + "/shop, revision 2")
			harness.Contains(t, s.Helm(later, "list", "--selector", "team=web"), "shop-2.0.0", "deployed")

			s.Helm(later, "upgrade", "shop", shopChart, "--set", "greeting=later")
			harness.Equal(t, "the greeting", field(s, "cm/app", ".data.greeting"), "later")
			s.Helm(later, "rollback", "shop", "2")
			harness.Equal(t, "the greeting", field(s, "cm/app", ".data.greeting"), "hello")
			s.Helm(later, "rollback", "shop", "1")
			isAt(s, 1)
			s.Step(0, "upgrade", "--to", "v1.1.1")
			isAt(s, 2)
			harness.Equal(t, "the history", revisions(s, later), strings.Repeat("superseded ", 5)+"deployed")
		})
	}
}

func TestAHelmInstallationSurvivesAKill(t *testing.T) {
	var runs *hookRuns
	eachKill(t, func(s *harness.Site) {
		s.Step(0, "baseline", "v1.0")
		writeHooks(shop(s), shopChart)
		runs = completeJobs(s)
	}, func(s *harness.Site) {
		isAt(s, 2)
		harness.Equal(s.T, "the history", strings.TrimPrefix(revisions(s, "helm3"), "failed "), "deployed")
		harness.Equal(s.T, "the hooks that ran", runs.String(), "migrate=1 seed=1")
		harness.Equal(s.T, "what is left of them", s.Kubectl("get", "jobs,serviceaccounts", "-o", "jsonpath={.items[*].metadata.name} {.items[*].spec.ttlSecondsAfterFinished}"), "seed 30")
	})
}

func TestAHelmUpgradeSurvivesAKill(t *testing.T) {
	t.Parallel()
	for _, installer := range []string{"helm3", "helm4"} {
		t.Run(installer, func(t *testing.T) {
			var runs *hookRuns
			eachKill(t, func(s *harness.Site) {
				s.Step(0, "baseline", "v1.0")
				writeHooks(shop(s), shopChart)
				s.Helm(installer, "install", "shop", "old")
				runs = completeJobs(s)
			}, func(s *harness.Site) {
				isAt(s, 2)
				harness.Equal(s.T, "the history", strings.Replace(revisions(s, installer), "failed ", "", 1), "superseded deployed")
				harness.Equal(s.T, "the hooks that ran", runs.String(), "migrate=1 notify=2")
				harness.Equal(s.T, "what is left of them", s.Kubectl("get", "jobs,serviceaccounts", "-o", "jsonpath={.items[*].metadata.name}"), "notify")
			})
		})
	}
}

func TestAHelmUninstallSurvivesAKill(t *testing.T) {
	var runs *hookRuns
	eachKill(t, func(s *harness.Site) {
		s.Step(0, "baseline", "v1.0")
		writeHooks(shop(s), "old")
		s.Helm("helm4", "install", "shop", "old", "--no-hooks")
		s.Kubectl("annotate", "cm/old", "helm.sh/resource-policy=keep")
		s.Write(shopStep, action("Helm", "release: shop, uninstall: true"))
		runs = completeJobs(s)
	}, func(s *harness.Site) {
		harness.Equal(s.T, "ConfigMaps", versions(s), "old")
		harness.Equal(s.T, "what else is left", s.Kubectl("get", "secrets,notes."+s.Namespace+".example.com", "-o", "name"), "")
		harness.Equal(s.T, "the hooks that ran", runs.String(), "notify=2")
	})
}

// atMigration is a site whose upgrade has come to its migration hook, which goes on running.
func atMigration(t *testing.T, start func(s *harness.Site) *harness.Process) (*harness.Site, *hookRuns, *harness.Process) {
	s := shop(manifests(t))
	writeHooks(s, shopChart)
	s.Helm("helm4", "install", "shop", "old")
	runs := completeJobs(s)
	runs.held.Store(true)
	p := start(s)
	harness.Eventually(t, "the migration", func() bool { return runs.String() == "migrate=1" })
	runs.held.Store(false)
	return s, runs, p
}

func startUpgrade(s *harness.Site) *harness.Process { return s.Start("upgrade", "--to", "v1.1") }

func endJob(s *harness.Site, name, how string) {
	s.Kubectl("patch", "job", name, "--subresource=status", "--type=merge", "-p", jobStatus(how))
}

func TestARunningHookIsAwaited(t *testing.T) {
	t.Parallel()
	for signal, left := range map[syscall.Signal]string{syscall.SIGKILL: "pending-upgrade", syscall.SIGTERM: "failed"} {
		t.Run(signal.String(), func(t *testing.T) {
			s, runs, p := atMigration(t, startUpgrade)
			p.Signal(signal)
			p.Wait()
			harness.Equal(t, "the history", revisions(s, "helm4"), "deployed "+left)
			// Neither a longer timeout nor another checkout's line endings make it other work.
			s.Write(shopStep, "# step: timeout 20m\n"+s.Read(shopStep))
			s.Write(shopChart+"/values.yaml", "greeting: hello\r\n")
			p = s.Start("upgrade")
			p.AwaitLog("/migrate-2: awaited")
			isAt(s, 1)
			endJob(s, "migrate-2", "Complete")
			p.Exits(0)
			harness.Equal(t, "the hooks that ran", runs.String(), "migrate=1 notify=2")
			harness.Equal(t, "the history", revisions(s, "helm4"), "superseded failed deployed")
		})
	}
}

func TestAHookRunsAgainForOtherValuesOnceItHasFinished(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			s, runs, p := atMigration(t, startUpgrade)
			p.Signal(signal)
			p.Wait()
			s.Write(shopStep, helmStep(", values: {greeting: fixed}"))
			p = s.Start("upgrade")
			p.AwaitLog("migrate-2 to finish its earlier run")
			endJob(s, "migrate-2", "Complete")
			p.Exits(0)
			harness.Equal(t, "the hooks that ran", runs.String(), "migrate=2 notify=2")
		})
	}
}

// failingInstall is a site whose installation has failed on an ordinary Job, after its hooks.
func failingInstall(t *testing.T) (*harness.Site, *hookRuns) {
	s := shop(manifests(t))
	s.Write(shopChart+"/templates/random.yaml", `{{ $key := randAlphaNum 12 }}
{apiVersion: v1, kind: Secret, metadata: {name: early, annotations: {helm.sh/hook: pre-install}}, stringData: {key: {{ $key | quote }}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {key: {{ $key | quote }}}}`)
	s.Write(shopChart+"/templates/claim.yaml", strings.Replace(claim, "ownerReferences: [%s]", "annotations: {helm.sh/hook: pre-install}", 1))
	s.Write(shopChart+"/templates/list.yaml", `{apiVersion: v1, kind: List, metadata: {name: list, annotations: {helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded}}, items: [
  {apiVersion: batch/v1, kind: Job, metadata: {name: listed, labels: {does: listed}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}]}`)
	s.Write(shopChart+"/templates/load.yaml", hookJob("load", "load-{{ .Release.Revision }}", ""))
	runs := completeJobs(s)
	runs.held.Store(true)
	p := startUpgrade(s)
	harness.Eventually(t, "the Job", func() bool { return runs.String() == "load=1" })
	runs.held.Store(false)
	endJob(s, "load-1", "Failed")
	p.Exits(1)
	return s, runs
}

func TestAFailedInstallationGoesOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(s *harness.Site)
		// Whether the pre-install hook's key, and the one that each rendering makes, are still the first.
		sameEarly, sameLate bool
	}{
		"as it is":          {func(*harness.Site) {}, true, true},
		"with other values": {func(s *harness.Site) { s.Write(shopStep, helmStep(", values: {greeting: fixed}")) }, true, false},
		"when redone":       {func(s *harness.Site) { s.Step(0, "resolve", "apply/10-shop.yaml", "--redo", "--reason", "afresh") }, true, false},
		"once uninstalled":  {func(s *harness.Site) { s.Helm("helm3", "uninstall", "shop", "--keep-history") }, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, runs := failingInstall(t)
			key, uid := field(s, "secret/late", ".data.key"), field(s, "pvc/data", ".metadata.uid")
			c.meanwhile(s)
			s.Step(0, "upgrade").Says("/listed: awaited")
			harness.Equal(t, "the Jobs that ran", runs.String(), "listed=1 load=2")
			early := field(s, "secret/early", ".data.key")
			late := field(s, "secret/late", ".data.key")
			harness.Equal(t, "whether the hook's key is the first", early == key, c.sameEarly)
			harness.Equal(t, "whether the other key is the first", late == key, c.sameLate)
			harness.Equal(t, "whether they are of one rendering", early == late, c.sameEarly == c.sameLate)
			harness.Equal(t, "the claim", field(s, "pvc/data", ".metadata.uid}{.metadata.deletionTimestamp"), uid)
		})
	}
}

func TestSomeoneElsesUninstallIsLeftAlone(t *testing.T) {
	s := shop(manifests(t))
	s.Write(shopChart+"/templates/notify.yaml", hookJob("notify", "notify", "helm.sh/hook: pre-delete"))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.StartHelm("helm4", "uninstall", "shop")
	harness.Eventually(t, "the uninstall", func() bool { return revisions(s, "helm4") == "uninstalling" })
	s.Step(1, "upgrade", "--to", "v1.1.1").Says("has been uninstalling for")
}

func TestATemplatedCRD(t *testing.T) {
	s := shop(manifests(t))
	crd := "crd/notes." + s.Namespace + ".example.com"
	definition := s.Read(shopChart + "/crds/notes.yaml")
	s.Remove(shopChart + "/crds/notes.yaml")
	s.Remove(shopChart + "/templates/all.yaml")
	s.Write(shopChart+"/templates/crd.yaml", fmt.Sprintf("{{ if not (.Capabilities.APIVersions.Has \"%s.example.com/v1\") }}\n%s{{ end }}", s.Namespace, definition))
	s.Write(shopChart+"/templates/list.json", `{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "listed"}}]}`)
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "ConfigMaps", versions(s), "listed")
	uid := field(s, crd, ".metadata.uid")

	s.Write("upgrades/v1.2/apply/10-other.yaml", action("Helm", "release: other, chart: ../../../old"))
	s.Step(0, "plan", "--to", "v1.2").Says("is not updated, as it belongs to the Helm release")

	s.Write(shopChart+"/crds/notes.yaml", definition)
	s.Step(0, "upgrade", "--to", "v1.1.1").Omits("would delete")
	harness.Equal(t, "the CRD that has moved to crds/", field(s, crd, ".metadata.uid}{.metadata.deletionTimestamp"), uid)
}

func TestAFailedHookFailsTheRevisionAndRunsAgain(t *testing.T) {
	s, runs, p := atMigration(t, startUpgrade)
	endJob(s, "migrate-2", "Failed")
	p.Exits(1).Says("a pre-upgrade hook did not succeed: Job " + s.Namespace + "/migrate-2: failed")
	isAt(s, 1)
	s.Step(0, "status").Says("shop, revision 2")
	s.Step(0, "upgrade")
	harness.Equal(t, "the hooks that ran", runs.String(), "migrate=2 notify=2")
	harness.Equal(t, "the history", revisions(s, "helm3"), "superseded failed deployed")
}

func TestSomeoneElsesPendingRevisionIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"helm3", "helm4"} {
		t.Run(program, func(t *testing.T) {
			s := shop(manifests(t))
			writeHooks(s, shopChart)
			runs := completeJobs(s)
			// Helm copies our labels to its own revision.
			s.Step(0, "upgrade", "--to", "v1.1")
			runs.held.Store(true)
			helm := s.StartHelm(program, "upgrade", "shop", shopChart)
			harness.Eventually(t, "the migration", func() bool { return runs.String() == "migrate=2 seed=1" })
			runs.held.Store(false)
			before := field(s, "secret/sh.helm.release.v1.shop.v2", ".metadata.resourceVersion")
			said := s.Step(1, "upgrade", "--to", "v1.1.1").Says("Someone may be running helm, so it is left alone", "--adopt").Stderr
			if !regexp.MustCompile(`revision 2 has been pending-upgrade for \d+s`).MatchString(said) {
				t.Fatal(said)
			}
			harness.Equal(t, "their revision", field(s, "secret/sh.helm.release.v1.shop.v2", ".metadata.resourceVersion"), before)

			helm.Signal(syscall.SIGKILL)
			p := s.Start("upgrade", "--adopt")
			p.AwaitLog("migrate-2 to finish its earlier run")
			endJob(s, "migrate-2", "Complete")
			p.Exits(0)
			harness.Equal(t, "the history", revisions(s, program), "superseded failed deployed")
		})
	}
}

func TestARollbackDuringTheStepIsNoSuccess(t *testing.T) {
	s, _, p := atMigration(t, startUpgrade)
	s.Helm("helm4", "rollback", "shop", "1")
	endJob(s, "migrate-2", "Complete")
	p.Exits(1).Says("someone else has changed the release")
}

func TestNothingOfAReleaseIsWrittenOnceTheLockIsLost(t *testing.T) {
	var thawed atomic.Bool
	var late atomic.Int64
	s, _, p := atMigration(t, func(s *harness.Site) *harness.Process {
		watched := s.With()
		server.Intercept(watched, func(_ http.ResponseWriter, r *http.Request) bool {
			if thawed.Load() && r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "/step-default") {
				late.Add(1)
			}
			return false
		})
		return watched.Start("upgrade", "--to", "v1.1", "--lock-ttl", shortTTL.String())
	})
	p.Signal(syscall.SIGSTOP)
	endJob(s, "migrate-2", "Complete")
	s.Step(0, "unlock", "--reason", "it hangs")
	thawed.Store(true)
	p.Signal(syscall.SIGCONT)
	p.Exits(4)
	harness.Equal(t, "its later writes", late.Load(), 0)
	isAt(s, 1)
	s.Step(0, "upgrade")
	isAt(s, 2)
}

func TestAFixUndoesWhatAFailedRevisionHasDone(t *testing.T) {
	t.Parallel()
	for _, installer := range []string{"helm3", "helm4"} {
		t.Run(installer, func(t *testing.T) {
			s := shop(manifests(t))
			s.Helm(installer, "install", "shop", "old")
			s.Write(shopChart+"/templates/never.yaml", replicated("never-ready", 1))
			s.TimesOut(s.StepWithTimeout(shopStep, helmStep("")), "never-ready: not ready", "upgrade", "--to", "v1.1")
			isAt(s, 2)
			s.Remove(shopChart + "/templates/never.yaml")
			s.Write(shopChart+"/templates/all.yaml", s.Read("old/templates/all.yaml"))
			s.Write(shopStep, helmStep(""))
			s.Step(0, "upgrade")
			isAt(s, 1)
			harness.Equal(t, "Deployments", s.Kubectl("get", "deployments", "-o", "name"), "")
		})
	}
}

func TestAChartMeetsOthersObjectsAndFields(t *testing.T) {
	s := shop(manifests(t))
	applyAs(s, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {old: here, greeting: theirs}}", "--server-side")
	s.Step(1, "upgrade", "--to", "v1.1").Says("/app: exists, and is not part of the release", "# step: adopt")
	harness.Equal(t, "revisions", s.Kubectl("get", "secrets", "-o", "name"), "")
	s.Step(0, "upgrade", "--adopt")
	isAt(s, 2)

	s.Write("upgrades/v1.1/migrate/10-patch.yaml", action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {greeting: ours}}"))
	s.Step(0, "upgrade", "--to", "v1.1.1")
	harness.Equal(t, "a field that an action had changed", field(s, "cm/app", ".data.greeting"), "hello")
	s.Kubectl("patch", "cm/app", "-p", `{"data": {"greeting": "by hand"}}`)
	s.Step(1, "upgrade", "--to", "v1.1.2").Says(`.data.greeting is owned by "kubectl-patch"`, "--force-conflicts")
	s.Step(0, "upgrade", "--force-conflicts")
	harness.Equal(t, "a field that was forced", field(s, "cm/app", ".data.greeting"), "hello")
}

func TestCRDsFollowTheChartUnlessSkipped(t *testing.T) {
	s := shop(manifests(t))
	crd := "crd/notes." + s.Namespace + ".example.com"
	s.Remove(shopChart + "/templates/all.yaml")
	s.Write(shopChart+"/Chart.yaml", "{apiVersion: v2, name: shop, version: 2.0.0, dependencies: [{name: extra, version: 1.0.0, condition: extra.enabled}]}")
	s.Write(shopChart+"/charts/extra/Chart.yaml", "{apiVersion: v2, name: extra, version: 1.0.0}")
	s.Write(shopChart+"/charts/extra/crds/more.yaml", strings.NewReplacer("notes", "extras", "Note", "Extra").Replace(storedIn(s, "v1")))
	applyAs(s, s.Read("old/crds/notes.yaml"), "--server-side")
	fields := func() string { return field(s, crd, ".spec.versions[0].schema.openAPIV3Schema.properties.*.type") }
	extras := func() string {
		return s.Kubectl("get", "crd/extras."+s.Namespace+".example.com", "--ignore-not-found", "-o", "jsonpath={.kind}")
	}
	for i, c := range []struct{ step, fields, extras string }{
		{", crds: skip", "string", ""},
		{", values: {extra: {enabled: false}}", "string string", ""},
		{", values: {extra: {enabled: true}}", "string string", "CustomResourceDefinition"},
		{", uninstall: true", "string string", "CustomResourceDefinition"},
		{", uninstall: true", "string string", "CustomResourceDefinition"},
	} {
		s.Write(shopStep, helmStep(c.step))
		s.Step(0, "upgrade", "--to", fmt.Sprint("v1.1.", i))
		harness.Equal(t, "the CRD's fields", fields(), c.fields)
		harness.Equal(t, "the subchart's CRD", extras(), c.extras)
	}
}

func TestLaterStepsMayUseWhatAChartBrings(t *testing.T) {
	s := shop(manifests(t))
	own := s.Namespace + "-own"
	s.Write("upgrades/step.yaml", "strict: true\nprune: true\n")
	s.Write(shopStep, helmStep(", createNamespace: true, namespace: "+own))
	s.Write(shopChart+"/templates/sees.yaml", fmt.Sprintf(`{{ if not (.Capabilities.APIVersions.Has "%s.example.com/v1/Note") }}{{ fail "no Note" }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: sees}, data: {uid: {{ (lookup "v1" "Namespace" "" %[1]q).metadata.uid | quote }}}}`, s.Namespace))
	s.Write("upgrades/v1.1/apply/20-note.yaml", fmt.Sprintf("{apiVersion: %s.example.com/v1, kind: Note, metadata: {name: b, namespace: %s}}", s.Namespace, own))
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "what it looked up", s.Kubectl("get", "cm/sees", "-n", own, "-o", "jsonpath={.data.uid}"), field(s, "namespace/"+s.Namespace, ".metadata.uid"))
}

func TestAClaimThatAChartDropsIsKept(t *testing.T) {
	s := shop(manifests(t))
	s.Write("old/templates/claim.yaml", fmt.Sprintf(claim, ""))
	s.Helm("helm3", "install", "shop", "old")
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	kept := "PersistentVolumeClaim " + s.Namespace + "/data: kept, as a PersistentVolumeClaim is never deleted"
	s.Step(0, "plan", "--to", "v1.1", "--diff").Says(kept)
	s.Step(0, "upgrade", "--to", "v1.1").Says(kept)
	harness.Equal(t, "its deletion", field(s, "pvc/data", ".metadata.deletionTimestamp"), "")
}

func TestAChartsSecretsAreMasked(t *testing.T) {
	s := shop(manifests(t))
	s.Write(shopChart+"/templates/secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ .Values.password | quote }}}}")
	s.Helm("helm3", "install", "shop", shopChart, "--set", "password=Old-hunter2")
	s.Write("upgrades/v1.1/shop.yaml", "password: ${values.db}\ngreeting: first\n")
	s.Write("secrets.yaml", "db: New-hunter2")
	s.Write(shopStep, helmStep(`, valuesFiles: [../shop.yaml], values: {greeting: "${upgrade.to}"}`))
	for _, command := range [][]string{{"plan", "--diff"}, {"render"}, {"upgrade"}} {
		s.Step(0, append(command, "--to", "v1.1", "--values", "secrets.yaml")...).Omits("hunter2", "aHVudGVy", "LWh1bnRlcj")
	}
	harness.Equal(t, "the password", field(s, "secret/db", ".data.password"), "TmV3LWh1bnRlcjI=")
	harness.Equal(t, "the greeting", field(s, "cm/app", ".data.greeting"), "v1.1.0")
}
