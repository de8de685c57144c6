package apiserver_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// traced is a script that notes a word. It fails while there is a file fail-<word>.
func traced(word, options, rest string) string {
	return fmt.Sprintf("%s\necho %s >>trace\ntest ! -e fail-%[2]s || exit 7\n%s\n", options, word, rest)
}

// writeStore writes a release of a service whose data is in files. Every release has the same apply/, with its own name in it.
func writeStore(s *harness.Site, release string, replicas int) {
	dir := "upgrades/" + release + "/apply/"
	s.Write(dir+"10-config.yaml", object("ConfigMap", "app", "", `data: {version: "${upgrade.to}", `+release+": here}")+object("ConfigMap", "only-in-"+release, "", ""))
	s.Write(dir+"20-web.yaml", "# step: no-wait\n"+strings.Replace(replicated("web", replicas), "# step: no-wait\n", "", 1))
	s.Write(dir+"30-seed.sh", traced("seed", "# step: once", ""))
	s.Write(dir+"40-look.sh", traced("look", "", `echo "$STEP_FROM_VERSION $STEP_TO_VERSION $STEP_ROLLBACK" >looked`))
}

// installStore has v1.0 installed. v1.1 has a migration of each sort that needs no word from a person, inside a pair.
func installStore(s *harness.Site) *harness.Site {
	s.Write("upgrades/step.yaml", "prune: true\nvalues: []\nmanifestNamespace: "+s.Namespace+"\n")
	writeStore(s, "v1.0", 3)
	writeStore(s, "v1.1", 5)
	const dir = "upgrades/v1.1/"
	s.Write(dir+"migrate/05-backup.sh", traced("backup", "# step: every-upgrade", `echo backup=before-$STEP_TO_VERSION >>"$STEP_OUTPUT_FILE"`))
	s.Write(dir+"migrate/10-stop.yaml", scale("0"))
	s.Write(dir+"migrate/20-index.sh", traced("index", "# step: rollback keep", "touch index"))
	s.Write(dir+"migrate/30-cents.sh", traced("cents", "# step: rollback _30-euros.sh", "echo cents >prices"))
	s.Write(dir+"migrate/_30-euros.sh", traced("euros", "",
		`echo euros >prices; echo "$STEP_ID $STEP_FROM_VERSION $STEP_TO_VERSION $STEP_OUT_BACKUP $(kubectl -n `+s.Namespace+` get deploy web -o 'jsonpath={.spec.replicas}')" >down-saw`))
	s.Write(dir+"migrate/40-flag.yaml", "# step: rollback _40-unflag.yaml\n"+action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {flag: set}}"))
	s.Write(dir+"migrate/_40-unflag.yaml", action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {flag: null}}"))
	s.Write(dir+"apply/90-start.yaml", "# step: undoes migrate/10-stop.yaml\n"+scale("previous"))
	s.Write("prices", "euros\n")
	s.Step(0, "upgrade", "--to", "v1.0", "--install")
	s.Ran("seed", "look")
	return s
}

func newStore(t *testing.T) *harness.Site {
	t.Parallel()
	return installStore(server.Site(t))
}

func upgradedStore(t *testing.T) *harness.Site {
	s := newStore(t)
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Ran("backup", "index", "cents", "seed", "look")
	return s
}

func isBackAtTheFirst(s *harness.Site) {
	s.T.Helper()
	harness.Equal(s.T, "the ConfigMaps", versions(s), "app only-in-v1.0")
	harness.Equal(s.T, "the data of app", field(s, "cm/app", ".data"), `{"v1.0":"here","version":"v1.0.0"}`)
	harness.Equal(s.T, "the replicas", field(s, "deploy/web", ".spec.replicas"), "3")
	harness.Equal(s.T, "the prices", s.Read("prices"), "euros\n")
	s.Step(0, "check", "--to", "v1.0")
	s.Step(0, "verify")
}

func TestAFinishedUpgradeIsRolledBack(t *testing.T) {
	s := newStore(t)
	s.Step(0, "plan", "--to", "v1.1").Says("Rollback: possible, to v1.0.0.")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Ran("backup", "index", "cents", "seed", "look")

	s.Step(2, "rollback").Says("--reason")
	s.Step(0, "plan", "--rollback", "--diff").Says("rollback v1.1.0 -> v1.0.0", "takes back migrate/30-cents.sh", "v1.0.0 works with its result", "only-in-v1.1", "-  v1.1: here")
	s.Ran()
	s.Shell(0, s.Step(3, "upgrade", "--to", "v1.0").Offer()).Says("v1.0.0 is applied, rolled back from v1.1.0", "kept 1 migration")
	s.Ran("euros", "look")
	isBackAtTheFirst(s)
	harness.Equal(t, "what the down step saw", s.Read("down-saw"), "migrate/30-cents.sh v1.0.0 v1.1.0 before-v1.1.0 0\n")
	harness.Equal(t, "what apply/ saw", s.Read("looked"), "v1.1.0 v1.0.0 true\n")
	s.Step(0, "status", "-o", "json").Says(`"rolledBack"`, `"from": "v1.1.0"`, `"v1.1/migrate/20-index.sh"`)
	s.Step(0, "history").Says("go back to v1.0.0", "BACKUP=before-v1.1.0", "rolled-back")
	s.Step(0, "rollback", "--reason", "twice").Says("Nothing to do")
	s.Step(0, "sync").Says("Nothing changed")

	s.Step(0, "upgrade", "--to", "v1.1").Says("kept when v1.1.0 was rolled back")
	s.Ran("backup", "cents", "seed", "look")
	s.Step(0, "status", "-o", "json").Omits("rolledBack", "keptMigrations")
	s.Step(0, "verify")

	// The migration that the first rollback has kept is still in place after a second.
	s.Step(0, "rollback", "--reason", "again")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Ran("euros", "look", "backup", "cents", "seed", "look")
}

func TestAPartialUpgradeIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fails string
		stop  []string
		back  []string
		again []string
	}{
		"in a kept migration":    {fails: "index", back: []string{"look"}, again: []string{"backup", "index", "cents", "seed", "look"}},
		"in one that has a down": {fails: "cents", back: []string{"euros", "look"}, again: []string{"backup", "cents", "seed", "look"}},
		"in apply":               {fails: "look", back: []string{"euros", "look"}, again: []string{"backup", "cents", "seed", "look"}},
		"with its pair in effect": {
			stop: []string{"--stop-after", "apply/20-web.yaml"}, back: []string{"euros", "look"}, again: []string{"backup", "cents", "seed", "look"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			s.Write("fail-"+c.fails, "")
			s.Start(append([]string{"upgrade", "--to", "v1.1"}, c.stop...)...).Wait()
			s.Remove("fail-" + c.fails)
			s.Ran(strings.Fields(s.Read("trace"))[2:]...)

			s.Step(3, "upgrade", "--to", "v1.0").Says("step rollback")
			offers := harness.Offers(s.Step(3, "abort").Stderr)
			s.Shell(0, offers[slices.IndexFunc(offers, func(offer string) bool { return strings.Contains(offer, "step rollback") })])
			s.Ran(c.back...)
			isBackAtTheFirst(s)
			if slices.Contains(c.back, "euros") {
				harness.Contains(t, s.Read("down-saw"), "before-v1.1.0 0\n")
			}
			s.Step(0, "upgrade", "--to", "v1.1")
			s.Ran(c.again...)
			harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "5")
		})
	}
}

func TestAPatchIsRolledBackFromItsCommit(t *testing.T) {
	s := newStore(t)
	s.Shell(0, "git init -q && git add upgrades && git commit -qm first")
	s.Step(0, "upgrade", "--to", "v1.0.1")
	s.Shell(0, "cp -r upgrades as-it-was")
	s.Write("upgrades/v1.0/apply/10-config.yaml", object("ConfigMap", "app", "", "data: {patched: here}")+object("ConfigMap", "only-in-the-patch", "", ""))
	s.Write("upgrades/v1.0/migrate/10-index.sh", traced("index", "# step: rollback keep", ""))
	s.Write("upgrades/v1.0/migrate/20-cents.sh", traced("cents", "# step: rollback _20-euros.sh", ""))
	s.Write("upgrades/v1.0/migrate/_20-euros.sh", traced("euros", "", ""))
	s.Shell(0, "git add upgrades && git commit -qm patch")
	s.Step(0, "upgrade", "--to", "v1.0.2")
	s.Ran("seed", "look", "index", "cents", "seed", "look")

	refused := s.Step(3, "rollback", "--reason", "bad").Says("these are not the steps", "apply/10-config.yaml", "commit "+s.Shell(0, "git rev-parse HEAD~").Stdout[:12])
	s.Write("fail-euros", "")
	s.Shell(1, refused.Offer())
	s.Remove("fail-euros")
	s.Step(0, "rollback") // The record has the commit.
	s.Ran("euros", "euros", "look")
	harness.Equal(t, "the ConfigMaps", versions(s), "app only-in-v1.0")
	harness.Equal(t, "the data of app", field(s, "cm/app", ".data"), `{"v1.0":"here","version":"v1.0.1"}`)
	s.Step(0, "verify", "--dir", "as-it-was")
	harness.Equal(t, "what is left of the checkout", s.Shell(0, `git status --porcelain upgrades; ls "$TMPDIR" | grep step-previous || true`).Stdout, "")

	s.Step(0, "upgrade", "--to", "v1.0.2")
	s.Ran("cents", "seed", "look")
	s.Step(0, "rollback", "--reason", "bad", "--previous", "as-it-was")
	s.Ran("euros", "look")
}

func TestTheLastHopOfARouteIsRolledBack(t *testing.T) {
	s := newStore(t)
	writeStore(s, "v1.2", 7)
	s.Write("upgrades/v1.2/migrate/10-split.sh", traced("split", "# step: rollback _10-join.sh", ""))
	s.Write("upgrades/v1.2/migrate/_10-join.sh", traced("join", "", ""))
	s.Step(0, "upgrade", "--to", "v1.2", "--through")
	s.Ran("backup", "index", "cents", "seed", "look", "split", "seed", "look")

	s.Shell(0, s.Step(3, "rollback", "--to", "v1.0", "--reason", "bad").Says("one upgrade back").Offer())
	s.Ran("join", "look")
	harness.Equal(t, "the ConfigMaps", versions(s), "app only-in-v1.1")
	harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "5")
	harness.Equal(t, "what status offers", s.Status().Next, "")
	s.Step(0, "verify")
	s.Step(0, "upgrade", "--to", "v1.2", "--through")
	s.Ran("split", "seed", "look")
}

func TestARollbackSurvivesAKillAfterEachWrite(t *testing.T) {
	t.Parallel()
	for name, upgrade := range map[string][]string{
		"of a finished upgrade": {"upgrade", "--to", "v1.1"},
		"of one inside a pair":  {"upgrade", "--to", "v1.1", "--stop-after", "apply/20-web.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			eachKillOf(t, []string{"rollback", "--reason", "bad"}, func(s *harness.Site) { installStore(s).Step(0, upgrade...) }, func(s *harness.Site) {
				isBackAtTheFirst(s)
				harness.Contains(s.T, s.Read("down-saw"), "before-v1.1.0 0\n")
				s.Step(0, "plan", "--to", "v1.1").Says("kept when v1.1.0 was rolled back")
			})
		})
	}
}

func TestNothingStartsOnAHalfFinishedRollback(t *testing.T) {
	s := upgradedStore(t)
	s.Write("fail-euros", "")
	failed := s.Step(1, "rollback", "--reason", "bad").Says("the rollback to v1.0.0 is not finished")
	harness.Equal(t, "the replicas after the undo", field(s, "deploy/web", ".spec.replicas"), "5")
	s.Step(0, "status", "-o", "json").Says(`"phase": "partial"`, `"rollback": {`, `"to": "v1.0.0"`)
	s.Step(0, "status").Says("rollback v1.1.0 -> v1.0.0 stopped at rollback/", "Resume with: step rollback")
	for _, line := range []string{"upgrade", "upgrade --to v1.0", "upgrade --to v1.1", "prepare --to v1.1 --resume", "apply", "sync", "check", "verify", "abort"} {
		s.Step(3, strings.Fields(line)...).Says("step rollback")
	}
	s.Step(2, "resolve", "rollback/3:30-cents.sh", "--skip", "--reason", "broken").Says("--keep migrate/30-cents.sh")
	s.Step(2, "rollback", "--skip", "rollback/3:30-cents.sh", "--reason", "broken").Says("--keep migrate/30-cents.sh")
	s.Remove("fail-euros")
	s.Shell(0, failed.Offer())
	s.Ran("euros", "euros", "look")
	isBackAtTheFirst(s)
}

func TestKeepingAMigrationWhoseDownStepFails(t *testing.T) {
	s := upgradedStore(t)
	s.Write("fail-euros", "")
	s.Step(1, "rollback", "--reason", "bad")
	s.Step(0, "rollback", "--keep", "migrate/30-cents.sh").Says("its down step has started")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Ran("euros", "look", "backup", "seed", "look")
}

func TestAnUndoIsOwedAfterAKilledRollback(t *testing.T) {
	s := upgradedStore(t)
	s.Write("upgrades/v1.1/migrate/_30-euros.sh", traced("euros", "", "while [ -e hold ]; do sleep 0.05; done; echo euros >prices"))
	s.Write("hold", "")
	runner := s.Start("rollback", "--reason", "bad")
	s.AwaitStep("euros")
	runner.Signal(syscall.SIGKILL)
	runner.Wait()
	s.Remove("hold")
	harness.Equal(t, "the replicas", field(s, "deploy/web", ".spec.replicas"), "0")
	s.Step(0, "undo", "--owed", "--wait", "1m")
	harness.Equal(t, "the replicas after the undo", field(s, "deploy/web", ".spec.replicas"), "5")
	s.Step(0, "rollback")
	isBackAtTheFirst(s)
}

func TestARollbackKeepsTheValuesOfEachSide(t *testing.T) {
	s := newStore(t)
	const password = "a-password-of-the-caller"
	s.Write("given.yaml", "password: "+password+"\nsize: large\n")
	s.Write("upgrades/v1.1/migrate/_30-euros.sh", `echo euros >prices; cp "$STEP_VALUES_FILE" down-saw`+"\n")
	s.Write("upgrades/v1.0/apply/15-size.yaml", object("Secret", "size", "", `stringData: {size: "${values.size}"}`))
	s.Write("upgrades/v1.0/release.yaml", "values: [values.yaml]\n")
	s.Write("upgrades/v1.0/values.yaml", "size: small\n")
	s.Step(0, "upgrade", "--to", "v1.0", "--revision", "sized")
	s.Step(0, "upgrade", "--to", "v1.1", "--values", "given.yaml")

	refused := s.Step(3, "rollback", "--reason", "bad").Says("had --values")
	s.Shell(0, strings.ReplaceAll(refused.Offer(), "YOUR_VALUES_FILE", "given.yaml")).Omits(password)
	harness.Contains(t, s.Read("down-saw"), password)
	harness.Equal(t, "the size", field(s, "secret/size", ".data.size"), base64.StdEncoding.EncodeToString([]byte("small")))
	harness.Equal(t, "the record has the password", strings.Contains(s.Kubectl("get", "cm", "step-default", "-o", "yaml"), password), false)
	s.Step(0, "verify")
}

func TestARollbackLeavesForwardWhatHoldsData(t *testing.T) {
	s := manifests(t)
	claim := func(size string) string {
		return object("PersistentVolumeClaim", "data", "", "spec: {storageClassName: "+s.Namespace+", accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}")
	}
	applyAs(s, "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "+s.Namespace+"}, provisioner: a.example.com, allowVolumeExpansion: true}")
	s.Write("upgrades/v1.1/apply/10-all.yaml", "# step: no-wait\n"+gadgetCRD(s, withSize)+claim("1Gi")+object("ConfigMap", "fixed", "", "immutable: true\ndata: {a: old}"))
	s.Write("upgrades/v1.2/apply/10-all.yaml",
		"# step: no-wait\n"+gadgetCRD(s, withSize+", "+withColour)+claim("2Gi")+object("ConfigMap", "fixed", "recreate: true", "immutable: true\ndata: {a: new}"))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Kubectl("patch", "pvc", "data", "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Bound"}}`)
	s.Step(0, "upgrade", "--to", "v1.2")
	storeGadget(s, "colour: red")

	s.Step(0, "rollback", "--reason", "bad").Says("keeps its size of 2Gi")
	s.Step(0, "verify")
	s.Step(0, "sync").Says("Nothing changed")
	harness.Equal(t, "the colour", field(s, gadget(s), ".colour"), "red")
	harness.Equal(t, "the immutable key", field(s, "cm/fixed", ".data.a"), "old")
}

func TestOtherComponentsHoldARollback(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Write("db/v1.0/apply/10-db.sh", harness.Traced)
	db := component(s, "db", "", "")
	app := component(s, "app", "", "requires: {db: '>=1.1'}")
	db.Step(0, "upgrade", "--to", "v1.1")
	app.Step(0, "upgrade", "--to", "v1.1")
	db.Step(6, "rollback", "--reason", "bad").Says("the rollback to v1.0.0 waits for other components", "requires db")
	db.Step(0, "abort").Says("the rollback to v1.0.0 is aborted")
	db.Step(0, "check", "--to", "v1.1")

	waiting := db.Start("rollback", "--reason", "bad", "--wait", "5m")
	waiting.AwaitLog("is held")
	app.Step(0, "baseline", "v1.0", "--replace", "--reason", "taken back")
	waiting.Exits(0)
	db.Step(0, "check", "--to", "v1.0")
}

func TestARollbackDeletesOnlyWhatTheAbandonedApplyHasMade(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string][]string{"finished": nil, "stopped before apply": {"--stop-after", "migrate/20-made.yaml"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := server.Site(t)
			s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
			s.Write("upgrades/v1.0/apply/10-app.yaml", object("ConfigMap", "app", "", ""))
			s.Step(0, "upgrade", "--to", "v1.0", "--install")
			s.Kubectl("-n", s.Namespace, "create", "configmap", "older", "--from-literal=key=old")

			s.Write("upgrades/v1.1/migrate/10-key.sh", "# step: rollback keep\nkubectl -n "+s.Namespace+" create configmap generated --from-literal=key=new\n")
			s.Write("upgrades/v1.1/migrate/20-made.yaml", "# step: rollback keep\n"+object("ConfigMap", "made", "", "data: {a: b}"))
			var all string
			for _, name := range []string{"app", "fresh", "generated", "made", "older"} {
				all += object("ConfigMap", name, "", "data: {a: b}")
			}
			s.Write("upgrades/v1.1/apply/10-app.yaml", all)
			s.Step(0, append([]string{"upgrade", "--to", "v1.1"}, stop...)...)
			s.Step(0, "rollback", "--reason", "bad").Says("it was there before")
			harness.Equal(t, "the ConfigMaps", versions(s), "app generated made older")
			harness.Equal(t, "the keys", field(s, "cm/older", ".data.key")+field(s, "cm/generated", ".data.key"), "oldnew")
		})
	}
}

func TestARollbackNamesTheActionsThatItCannotTakeBack(t *testing.T) {
	s := newStore(t)
	s.Write("upgrades/v1.1/apply/25-feature.yaml", action("Patch", "objects: [{kind: cm, name: app}], patch: {data: {feature: set}}"))
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Step(0, "rollback", "--reason", "bad").Says("what apply/25-feature.yaml has done stays").Omits("what apply/90-start.yaml")
}
