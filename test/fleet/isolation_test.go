package fleet_test

import (
	"fmt"
	"strings"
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
			s.Shell(0, fmt.Sprintf("find %s/%s.files-* -type f -exec cat {} +", logs, own)).Says("edited for " + own).Omits("client-key-data")
		}
	}
	harness.Equal(t, "the operator's own file", s.Read("config.txt"), "as it was\n")
	s.Step(0, "history", "--context", "north").Says(s.Shell(0, "git rev-parse HEAD").Stdout[:12])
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
