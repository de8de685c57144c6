package fleet_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file is about what one cluster's upgrade may see of another's.

func TestEachClusterHasItsOwnValuesWorkspaceAndLog(t *testing.T) {
	s := newFleet(t, "north", "south")
	s.withValuesOfTheirOwn("")
	s.Write("config.txt", "as it was\n")
	for name := range s.config.Contexts {
		s.Write("upgrades/clusters/"+name+".yaml", "site: "+name+"-value\n")
	}
	s.Write("upgrades/v1.1/prepare/10-edit.sh", `echo "edited for $STEP_CLUSTER" >>config.txt`)
	s.Write("upgrades/v1.1/apply/20-show.sh", `cat config.txt "$STEP_VALUES_FILE" "$KUBECONFIG"; env; ls`)
	s.Shell(0, `git init -q && git add config.txt upgrades && git commit -qm tree && cp "$KUBECONFIG" all.kubeconfig`)
	s.waves("{name: all, contexts: [north, south], atOnce: 2}")

	for i, kubeconfig := range []string{"all.kubeconfig", "<(cat all.kubeconfig)"} {
		logs := fmt.Sprint("logs", i)
		s.Shell(0, fmt.Sprintf("step fleet upgrade --to v1.1.%d --logs %s --kubeconfig %s --values <(echo 'shared: piped')", i, logs, kubeconfig)).
			Says("wrote").Omits("-value")
		for own, other := range map[string]string{"north": "south", "south": "north"} {
			log := s.Read(logs + "/" + own + ".log")
			harness.Contains(t, log, "as it was\nedited for "+own+"\n", own+"-value", "piped", "current-context: "+own)
			if strings.Contains(log, other) {
				t.Errorf("the log of %s has %s:\n%s", own, other, log)
			}
			s.Shell(0, "find ~/.local/state/step/fleet/context-"+own+" -type f -exec cat {} +").Says("edited for " + own).Omits("client-key-data")
		}
	}
	harness.Equal(t, "the operator's own file", s.Read("config.txt"), "as it was\n")
	s.Step(0, "history", "--context", "north").Says(s.Shell(0, "git rev-parse HEAD").Stdout[:12])
}

func TestAGatePassesWhatPrepareHasWritten(t *testing.T) {
	s := newFleet(t, "canary", "prod")
	s.Write("upgrades/v1.1/prepare/10-write.sh",
		`echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: for-$STEP_CLUSTER}}" >"$STEP_RELEASE_DIR/apply/20-written.yaml"`)
	s.waves("{name: canary, contexts: [canary]}", "{name: prod, contexts: [prod]}")
	s.fleet(0, "canary=done prod=done", "upgrade")
	s.Kubectl("--context", "canary", "delete", "configmap", "for-canary")
	s.Step(6, "fleet", "gate", "prod", "--to", "v1.1").Says("for-canary is missing")
}

func TestAResumeHasTheFilesThatItsUpgradeHasMade(t *testing.T) {
	s := newFleet(t, "a")
	s.Write("upgrades/v1.1/prepare/10-look.sh", "true\n")
	s.Write("upgrades/v1.1/migrate/10-export.sh", "echo rows >export.csv\n")
	s.Write("upgrades/v1.1/migrate/20-index.sh", "echo keys >index.csv\n")
	s.Write("upgrades/v1.1/apply/20-import.sh", `cat export.csv index.csv >"$MARKS/imported"`)
	s.Write("upgrades/v1.1/migrate/15-wait.sh", marked)
	s.Write("hold-a", "")
	killed := s.Start("fleet", "upgrade", "--to", "v1.1")
	s.awaitStart("a")
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	harness.Eventually(t, "its upgrade to stop", func() bool { return s.Status("--context", "a").Lock == nil })

	s.Remove("hold-a")
	s.Write("upgrades/v1.1/apply/10-app.sh", "exit 3\n")
	s.fleet(1, "a=failed", "upgrade")
	s.Write("upgrades/v1.1/apply/10-app.sh", "true\n")
	s.fleet(0, "a=done", "upgrade")
	harness.Equal(t, "what was imported", s.Read("imported"), "rows\nkeys\n")
}

func TestAFleetTakesAPackage(t *testing.T) {
	s := newFleet(t, "a", "b")
	s.Write("upgrades/v1.2/prepare/10-look.sh", "true\n")
	s.Write("upgrades/v1.2/apply/10-app.sh", marked)
	s.MakeKeys("cosign")
	s.Step(0, "package", "p.tar", "--sign-key", "cosign.key", "--name", "a")
	s.Shell(0, "rm -r upgrades")
	s.waves("{name: a, contexts: [a]}", "{name: b, contexts: [b]}")
	s.Shell(0, "step fleet upgrade --package p.tar --key <(cat cosign.pub) --through").Says("The fleet has v1.2.0")
	harness.Equal(t, "the starts", s.started(), "a a b b")
}

func TestInACIRunTheLogsArePrintedAsText(t *testing.T) {
	s := newFleet(t, "a")
	s.Write("upgrades/v1.1/apply/10-app.sh", "echo '::set-output name=forged::yes'; echo '##[set-output name=forged]yes'; exit 3")
	inCI := s.With("GITHUB_ACTIONS=true", "GITHUB_RUN_ID=77", "GITHUB_OUTPUT="+s.Path("outputs"))
	inCI.Step(1, "fleet", "upgrade", "--to", "v1.1").Says("a | ::set-output").Omits("##[set-output")
	inCI.Step(1, "fleet", "member", "--to", "v1.1", "--context", "a").Says("name=forged").Omits("\n::set-output", "##[set-output")
	harness.Contains(t, s.Read("outputs"), "a: apply/10-app.sh")
	s.Step(0, "history", "--context", "a").Says("/actions/runs/77")
}
