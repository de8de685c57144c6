package fleet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

func TestAFailedCanaryStopsTheFleet(t *testing.T) {
	s := newFleet(t, "canary", "eu-1", "eu-2", "other")
	s.waves("{name: canary, contexts: [canary]}", `{name: eu, contexts: ["eu-*"]}`)
	s.Write("fail-canary", "")
	s.fleet(1, "canary=failed eu-1=pending eu-2=pending", "upgrade", "--wait", "1h")
	s.Step(1, "fleet", "status", "--to", "v1.1").Says("stopped at apply/10-app.sh", "step upgrade --to v1.1.0", "--context canary")
	s.fleet(1, "canary=failed", "gate", "eu")
	s.fleet(6, "eu-1=pending", "member", "--context", "eu-1")
	s.fleet(0, "canary=failed eu-1=pending eu-2=pending", "plan")

	s.Remove("fail-canary")
	s.fleet(0, "canary=done eu-1=done eu-2=done", "upgrade")
	s.fleet(0, "canary=done eu-1=done eu-2=done", "upgrade")
	harness.Equal(t, "the starts", s.started(), "canary canary eu-1 eu-2")
	s.Step(0, "check", "--to", "v1.0", "--context", "other")

	// A version that is on record is not yet this tree's.
	s.Write("upgrades/v1.1/apply/20-more.sh", marked)
	s.fleet(1, "canary=failed eu-1=failed eu-2=failed", "upgrade")
}

func TestACanaryThatTurnsSickInItsSoakHoldsTheFleet(t *testing.T) {
	s := newFleet(t, "canary", "prod")
	s.Write("upgrades/v1.1/apply/20-config.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "app-${upgrade.cluster}"}}`)
	s.waves("{name: canary, contexts: [canary], soak: 1h}", "{name: prod, contexts: [prod]}")
	s.fleet(6, "canary=done prod=pending", "upgrade", "--wait", "30m")
	s.Step(6, "fleet", "gate", "prod", "--to", "v1.1").Says("prod waits for the soak of canary")
	s.Kubectl("--context", "canary", "delete", "configmap", "app-canary")

	s.waves("{name: canary, contexts: [canary], soak: 1s}", "{name: prod, contexts: [prod]}")
	waiting := s.Start("fleet", "upgrade", "--to", "v1.1", "--wait", "1h")
	waiting.AwaitLog("prod waits, as step verify fails on canary")
	harness.Contains(t, s.fleet(6, "canary=held", "gate", "prod")["canary"].Detail, "does not pass step verify")
	harness.Equal(t, "the starts", s.started(), "canary")
	s.Step(0, "sync", "--context", "canary")
	waiting.Exits(0)
	harness.Equal(t, "the starts", s.started(), "canary prod")
}

func TestTheWaysOfNotGoingOnAreToldApart(t *testing.T) {
	s := newFleet(t, "back", "closed", "dead", "fine", "last")
	s.Step(0, "upgrade", "--to", "v1.1", "--context", "back")
	s.Step(0, "rollback", "--reason", "bad", "--context", "back")
	opens := time.Now().UTC().Add(3 * time.Hour)
	s.withValuesOfTheirOwn("window: ${values.window}\n")
	for name := range s.config.Contexts {
		s.Write("upgrades/clusters/"+name+".yaml", "window: {}\n")
	}
	s.Write("upgrades/clusters/closed.yaml", fmt.Sprintf("window: {from: %q, to: %q}\n", opens.Format("15:04"), opens.Add(time.Hour).Format("15:04")))
	s.cut("dead")

	s.waves("{name: first, contexts: [closed, fine]}", "{name: last, contexts: [last]}")
	harness.Contains(t, s.fleet(6, "closed=held fine=done last=pending", "upgrade")["closed"].Detail, "window")
	s.waves("{name: first, contexts: [dead, last]}")
	s.fleet(5, "dead=unreachable last=pending", "upgrade", "--wait", "1h")
	s.waves("{name: first, contexts: [back, dead], mayFail: 2}", "{name: last, contexts: [last]}")
	s.fleet(1, "back=rolled-back dead=unreachable last=done", "upgrade")
	s.fleet(1, "back=rolled-back", "member", "--context", "back")
	harness.Equal(t, "the starts", s.started(), "back fine last")

	// Nor does a route lead through what was rolled back.
	s.Write("upgrades/v1.2/apply/10-app.sh", marked)
	s.waves("{name: first, contexts: [back, fine], mayFail: 1}")
	s.fleet(1, "back=rolled-back fine=done", "upgrade", "--to", "v1.2", "--through")
	s.waves("{name: first, contexts: [back]}")
	s.fleet(0, "back=done", "upgrade", "--revision", "mended")
	s.Step(0, "fleet", "status", "--to", "v1.1").Says("v1.1.0 (mended)")
}

func TestARollbackStandsUntilItsVersionIsAppliedAgain(t *testing.T) {
	s := newFleet(t, "canary", "one", "two")
	s.waves("{name: canary, contexts: [canary]}", "{name: rest, contexts: [one, two]}")
	s.Write("hold-one", "")
	s.Write("upgrades/v1.1/apply/20-slow.sh", "sleep 0.6\n")
	run := s.Start("fleet", "upgrade", "--to", "v1.1")
	s.awaitStart("one")
	s.Step(0, "rollback", "--reason", "bad", "--context", "canary")
	s.Remove("hold-one")
	run.Exits(1).Says("canary was rolled back")

	s.Step(0, "upgrade", "--to", "v1.0", "--revision", "hotfix", "--context", "canary")
	s.fleet(1, "canary=rolled-back one=done two=pending", "upgrade")
	s.Step(0, "upgrade", "--to", "v1.1.1", "--context", "canary")
	s.fleet(1, "canary=rolled-back one=done two=pending", "upgrade")
	s.fleet(0, "canary=done one=done two=done", "upgrade", "--to", "v1.1.1")
}

func TestAnApprovalLetsAWaitingFleetGoOn(t *testing.T) {
	s := newFleet(t, "a", "b")
	s.Write("upgrades/v1.1/apply/20-switch.sh", "# step: approve it looks well\ntrue\n")
	s.waves("{name: all, contexts: [a, b]}")
	waiting := s.Start("fleet", "upgrade", "--to", "v1.1", "--wait", "1h")
	waiting.AwaitLog("b: held")
	s.Step(0, "approve", "--context", "a", "--reason", "seen")
	s.Step(0, "approve", "--context", "b", "--reason", "seen")
	waiting.Exits(0).Says("The fleet has v1.1.0, on 2 clusters")
}

func TestPastMayFailThoseThatRunFinish(t *testing.T) {
	s := newFleet(t, "a", "b", "c")
	s.waves("{name: all, contexts: [a, b, c], atOnce: 2}")
	s.Write("fail-a", "")
	s.Write("hold-b", "")
	run := s.Start("fleet", "upgrade", "--to", "v1.1")
	run.AwaitLog("a: failed")
	s.awaitStart("b")
	s.fleet(1, "a=failed b=running c=pending", "status")
	s.Remove("hold-b")
	run.Exits(1).Says("no more clusters start")
	s.fleet(1, "a=failed b=done c=pending", "status")
}

func TestMistakesInTheFileAreNamedWithTheirLines(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t)
	config := servers[0].Kubeconfig("staging")
	harness.Merge(config, servers[0].Kubeconfig("eu-1"))
	s.UseKubeconfig(config)
	s.Scripts("v1.1/apply/10-app.sh")
	s.Step(2, "fleet", "upgrade", "--to", "v1.1").Says("upgrades has no fleet.yaml")
	for second, says := range map[string]string{
		"{name: b, contexts: [eu1]}":               `the kubeconfig has no context "eu1"`,
		`{name: b, contexts: ["us-*"]}`:            `"us-*" matches no context`,
		`{name: b, contexts: ["stag*"]}`:           "matches only contexts that an earlier entry has",
		`{name: b, contexts: ["eu-*", eu-1]}`:      `"eu-1" is named twice`,
		"{name: b, contexts: [staging]}":           `"staging" is named twice; the first time is on line 2`,
		"{name: A, contexts: [eu-1]}":              "the wave on line 2 is called A too",
		"{name: b, contexts: []}":                  "needs at least one entry",
		"{name: b}":                                `key "contexts" is missing`,
		"{name: b, contexts: [eu-1], atOnce: 0}":   "atOnce must be at least 1",
		"{name: b, contexts: [eu-1], soke: 1h}":    `unknown key "soke"`,
		"{name: $(b), contexts: [eu-1], soak: 1h}": "a wave's name",
	} {
		s.Write("upgrades/fleet.yaml", "waves:\n  - {name: a, contexts: [staging]}\n  - "+second+"\n")
		s.Step(2, "fleet", "upgrade", "--to", "v1.1", "--install").Says("fleet.yaml:3: ", says)
	}
	s.Write("upgrades/fleet.yaml", "waves: [{name: a, contexts: [staging], soak: long}]")
	s.Step(2, "validate").Says("fleet.yaml:1: ")
	s.Write("upgrades/fleet.yaml", "waves: [{name: a, contexts: [staging]}]")
	s.Step(2, "fleet", "gate", "b", "--to", "v1.1").Says(`has no wave "b"`)
	s.Step(2, "fleet", "upgrade").Says("needs the version")
	s.With("STEP_CONTEXT=staging").Step(2, "fleet", "upgrade", "--to", "v1.1").Says("takes no --context")
	s.Step(2, "fleet", "upgrade", "--to", "v1.1", "--cluster-name", "one").Says("would give all clusters one name")
	s.Ran()
}

func TestThePageOnWaves(t *testing.T) {
	s := newFleet(t, "staging", "eu-1", "eu-2", "us-1")
	page := s.Page("docs/tasks/waves.md", "clusterName:", "name: ${STEP_CONTEXT}\nclusterName:")
	s.Follow(page[:len(page)-1]...)
	s.Write("upgrades/fleet.yaml", strings.Replace(s.Read("upgrades/fleet.yaml"), "1h", "3s", 1))
	s.Follow(page[len(page)-1])
}
