package cli_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const (
	first  = "migrate/10-a.sh"
	second = "migrate/20-b.sh"
	last   = "apply/10-app.sh"
)

// A change to the tree in mid-upgrade is refused, and each action of resolve settles it.
func TestDriftIsSettledByEachAction(t *testing.T) {
	const inserted = "migrate/5-new.sh"
	for kind, c := range map[string]struct {
		id     string
		change func(*harness.Site)
		runsOn string // the actions after which it runs
	}{
		"changed": {first, func(s *harness.Site) { s.Script("v1.1/"+first, "# edited") }, "redo"},
		"removed": {first, func(s *harness.Site) { s.Remove("upgrades/v1.1/" + first) }, ""},
		"new":     {inserted, func(s *harness.Site) { s.Scripts("v1.1/" + inserted) }, "redo accept"},
	} {
		for _, action := range []string{"done", "skip", "redo", "accept"} {
			t.Run(kind+"/"+action, func(t *testing.T) {
				t.Parallel()
				s := harness.FileSite(t)
				s.Scripts("v1.1/"+first, "v1.1/"+second)
				s.Write("fail-20-b.sh", "")
				s.Shell(1, "step baseline v1.0; step upgrade --to v1.1")
				s.Ran(first, second)
				s.Script("v1.1/"+second, "rm fail-20-b.sh # The failed step may be edited freely.")
				c.change(s)
				s.Step(3, "upgrade").Says(kind, c.id).Omits(second)
				s.Step(0, "resolve", c.id, "--"+action, "--reason", "checked it")
				if s.Step(0, "upgrade"); strings.Contains(c.runsOn, action) {
					s.Ran(c.id, second)
				} else {
					s.Ran(second)
				}

				var history struct {
					Events []struct{ At, Event, By, Step, Detail, Reason string }
				}
				harness.Must(t, json.Unmarshal([]byte(s.Step(0, "history", "-o", "json").Stdout), &history))
				e := history.Events[4] // After baseline, opened, prepared and failed.
				if e.Event != "resolved" || e.Step != c.id || e.Detail != action || e.Reason != "checked it" || e.At == "" || !strings.Contains(e.By, "@") {
					t.Fatalf("%+v", e)
				}
			})
		}
	}
}

func TestOutputsSetByHandReachLaterSteps(t *testing.T) {
	s := harness.FileSite(t)
	s.Write("upgrades/v1.1/"+first, "# step: once\nexit 1\n")
	s.Write("upgrades/v1.1/"+last, "# step: if-ran "+first+"\necho \"restoring $STEP_OUT_BACKUP\"\n")
	s.Shell(1, "step baseline v1.0; step upgrade --to v1.1")
	s.Write("upgrades/v1.1/"+first, "exit 1\n") // Dropping the option does not make the earlier attempt safe.
	s.Step(3, "upgrade").Says("unsafe to repeat")
	s.Elsewhere().Step(0, "resolve", first, "--done", "--set", "backup=by hand", "--reason", "took it myself")
	s.Step(0, "upgrade").Says("restoring by hand")
}

// In every phase and step state, every command that status or a refusal offers works when pasted
// into a bare shell.
func TestEveryOfferWorks(t *testing.T) {
	harness.SkipIfShort(t, "hundreds of runs of the binary")
	failing := func(name, args string) func(*harness.Site) {
		return func(s *harness.Site) {
			s.Write("fail-"+name, "")
			s.Shell(1, "step upgrade --to v1.1 "+args)
			s.Remove("fail-" + name)
		}
	}
	during := func(id string, then func(*harness.Site, *harness.Process)) func(*harness.Site) {
		return func(s *harness.Site) {
			hold := "hold-" + strings.Split(id, "/")[1]
			s.Write(hold, "")
			runner := s.Start("upgrade", "--to", "v1.1", "--lock-ttl", "10s")
			s.AwaitStep(id)
			then(s, runner)
			s.Remove(hold)
		}
	}
	signalled := func(sig syscall.Signal) func(*harness.Site, *harness.Process) {
		return func(s *harness.Site, runner *harness.Process) {
			runner.Signal(sig)
			runner.Wait()
			harness.Eventually(s.T, "the step to end", func() bool { return !strings.Contains(fmt.Sprint(s.Status().Steps), "running") })
		}
	}
	run := func(line string) func(*harness.Site) { return func(s *harness.Site) { s.Shell(0, line) } }

	for name, c := range map[string]struct {
		reach            func(*harness.Site)
		phase, id, state string
		refused          string
	}{
		"unknown":               {run(`rm "$STEP_STATE_FILE"`), "unknown", "", "", "upgrade --to v1.1"},
		"current":               {run("true"), "current", "", "", "check --to v1.1"},
		"current, a route":      {run("true"), "current", "", "", "upgrade --to v1.2"},
		"current, a baseline":   {run("true"), "current", "", "", "baseline v1.1"},
		"preparing, failed":     {failing("10-p.sh", ""), "preparing", "prepare/10-p.sh", "failed", "migrate"},
		"preparing, killed":     {during("prepare/10-p.sh", signalled(syscall.SIGKILL)), "preparing", "prepare/10-p.sh", "interrupted", "prepare --to v1.2"},
		"prepared, pending":     {run("step prepare --to v1.1"), "prepared", first, "pending", "prepare --to v1.2"},
		"prepared, skipped":     {run("step prepare --to v1.1 --skip " + first + " --reason no"), "prepared", first, "skipped", "apply"},
		"partial, done":         {run("step prepare --to v1.1; step migrate"), "partial", second, "done", "abort"},
		"partial, failed":       {failing("10-a.sh", "--revision abc1234"), "partial", first, "failed", "prepare --to v1.1.1"},
		"partial, once":         {failing("20-b.sh", ""), "partial", second, "failed", "upgrade"},
		"partial, interrupted":  {during(last, signalled(syscall.SIGTERM)), "partial", last, "interrupted", "check"},
		"partial, once, killed": {during(second, signalled(syscall.SIGKILL)), "partial", second, "interrupted", "plan"},
		"partial, drifted": {func(s *harness.Site) {
			failing("10-app.sh", "")(s)
			s.Shell(0, `echo '#' >>"$STEP_DIR/v1.1/`+first+`"`)
		}, "partial", first, "done", "upgrade"},
		"partial, running": {func(s *harness.Site) {
			s.Write("hold-10-a.sh", "")
			s.Start("upgrade", "--to", "v1.1", "--lock-ttl", "10s")
			s.AwaitStep(first)
		}, "partial", first, "running", "upgrade"},
	} {
		// Each offer is pasted into a state of its own. There are more to try for as long as n names one.
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for n, offers := 0, []string{""}; n < len(offers); n++ {
				bare := harness.NewSite(t)
				bare.Scripts("v1.1/prepare/10-p.sh", "v1.1/"+last, "v1.2/"+last)
				bare.Write("upgrades/v1.0/"+last, "true\n")
				bare.Script("v1.1/"+first, "# step: rollback keep")
				bare.Script("v1.1/"+second, "# step: once\n# step: rollback keep")
				bare.Shell(0, `mv upgrades "it's a tree"`)
				s := bare.With("STEP_DIR=it's a tree", "STEP_NAME=shop", "STEP_CLUSTER_NAME=$(prod)", "STEP_STATE_FILE=the state.json")
				s.Step(0, "baseline", "v1.0")
				c.reach(s)
				status := s.Status()
				harness.Equal(t, "phase and state", status.Phase+" "+status.Step(c.id).State, c.phase+" "+c.state)

				code := 3
				if c.state == "running" {
					code = 4
				}
				offers = harness.Offers(s.Step(code, strings.Fields(c.refused)...).Stderr)
				if len(offers) == 0 {
					t.Fatal("the refusal offers nothing")
				}
				// status reads no tree, so it cannot know of a drift.
				if name != "partial, drifted" && status.Next != "" {
					offers = append(append(offers, status.Next), harness.Offers(s.Step(0, "status").Stdout)...)
				}
				if c.state == "running" && !strings.Contains(offers[n], "unlock") {
					s.Remove("hold-10-a.sh")
				}
				ran := bare.Read("trace")
				if filled := strings.NewReplacer("VERSION", "v1.0", "WHAT YOU RESTORED", "the snapshot").Replace(offers[n]); filled != offers[n] {
					bare.Shell(2, offers[n]).Says("in place of")
					offers[n] = filled
				}
				bare.Shell(0, offers[n])
				checkPasted(s, offers[n], status, strings.Fields(strings.TrimPrefix(bare.Read("trace"), ran)))
			}
		})
	}
}

// checkPasted holds the record, and the steps that ran, to what an offer's last command promises.
func checkPasted(s *harness.Site, offer string, before harness.Status, ran []string) {
	s.T.Helper()
	commands := regexp.MustCompile(`step (\w+)(?: --to)? ?(v[\d.]+)?`).FindAllStringSubmatch(offer, -1)
	verb, named := commands[len(commands)-1][1], commands[len(commands)-1][2]
	if strings.Count(named, ".") == 1 {
		named += ".0"
	}
	after := s.Status()
	want, known := map[string]string{
		"upgrade":  "current " + named + " ",
		"baseline": "current " + named + " ",
		"abort":    "current " + before.Applied + " ",
		"rollback": "current " + before.Applied + " ",
		"prepare":  "prepared " + before.Applied + " " + named,
		"migrate":  "partial " + before.Applied + " " + named,
		"unlock":   "partial " + before.Applied + " " + before.Target,
	}[verb]
	if !known {
		want = before.Phase + " " + before.Applied + " " + before.Target
	}
	harness.Equal(s.T, "the state after "+offer, after.Phase+" "+after.Applied+" "+after.Target, want)
	harness.Equal(s.T, "whether it is locked after "+offer, after.Lock != nil, false)

	for _, id := range []string{first, second} {
		was, count := before.Step(id).State, strings.Count(strings.Join(ran, " "), id)
		// A running step is finished by its own runner, and an installation runs no migrations.
		runs := (verb == "upgrade" || verb == "migrate") && was != "done" && was != "skipped" && was != "running" &&
			!strings.Contains(offer, id+" --done") && !strings.Contains(offer, "--install")
		runs = runs || strings.Contains(offer, id+" --redo")
		if count > 1 || (count == 1) != runs && before.Step(first).State != "running" {
			s.T.Fatalf("%s was %q, and ran %d times after: %s", id, was, count, offer)
		}
	}
}
