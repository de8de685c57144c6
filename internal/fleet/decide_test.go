package fleet_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

var rewrite = flag.Bool("rewrite", false, "write the transcripts anew")

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func target(t *testing.T, text string) version.Target {
	to, err := version.ParseTarget(text)
	if err != nil {
		t.Fatal(err)
	}
	return to
}

// describe makes a cluster from words. All begin at v1.0, and the target is v1.1.
func describe(t *testing.T, in *fleet.Input, context string, words []string) {
	r := checkpoint.New("app")
	stamp := checkpoint.Stamp{By: checkpoint.Actor{PipelineRun: "ci/earlier"}, At: now.Add(-99 * time.Hour)}
	r.Baseline(checkpoint.NewBaseline(nil, target(t, "v1.0"), nil), "", stamp)
	k := fleet.Knowledge{Sight: fleet.Sight{Situation: plan.Situation{Record: r}, Now: now}}
	open := func(state checkpoint.State) {
		r.Open(checkpoint.NewUpgrade(r.Applied, in.To), []checkpoint.Event{{Kind: checkpoint.EventOpened}}, stamp)
		r.Upgrade.Put(checkpoint.Step{ID: "apply/10-app.sh", State: state})
	}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		ago, _ := time.ParseDuration(value)
		switch name {
		case "for": // The runner's clock was days behind.
			stamp.ServerAt = now.Add(-ago)
			r.Baseline(checkpoint.NewBaseline(nil, in.To, nil), "", stamp)
		case "written":
			r.Baseline(checkpoint.NewBaseline(nil, in.To, nil), "", stamp)
			k.Written = now.Add(-ago)
		case "ahead":
			r.Baseline(checkpoint.NewBaseline(nil, target(t, "v1.2"), nil), "", stamp)
		case "in-this-run":
			stamp.By = in.Actor
		case "failed":
			open(checkpoint.Failed)
		case "locked":
			open(checkpoint.Running)
			r.RenewLock(&checkpoint.Lock{})
		case "held":
			open(checkpoint.Pending)
			k.Hold = &plan.Hold{Until: now.Add(time.Hour)}
		case "rolled-back":
			back := checkpoint.NewBaseline(nil, r.Applied.Target, nil)
			back.RolledBack = &checkpoint.RolledBack{From: target(t, cmp.Or(value, "v1.1"))}
			r.Baseline(back, "", stamp)
		case "silent":
			k.Record = nil
			k.Answered = value == "now"
		case "at-work":
			k.Attempt = &fleet.Attempt{Retries: value == "again"}
		case "ended":
			k.Attempt = &fleet.Attempt{Ended: fleet.State(value)}
		case "well", "sick":
			in.Verdicts[fleet.Verified{ForWave: value, Context: context}] = fleet.Verdict{Failure: map[string]string{"sick": "web is missing"}[name]}
		default:
			t.Fatalf("unknown word %q", word)
		}
	}
	in.Known[context] = k
}

func decide(t *testing.T, input string) string {
	wave := func(name string, soak time.Duration, atOnce, mayFail int, contexts ...string) fleet.Wave {
		return fleet.Wave{Wave: steps.Wave{Name: name, Soak: soak, AtOnce: atOnce, MayFail: mayFail}, Contexts: contexts}
	}
	in := fleet.Input{
		Waves:    fleet.Waves{wave("canary", time.Hour, 1, 0, "c"), wave("eu", 0, 2, 1, "e1", "e2", "e3"), wave("us", 0, 1, 0, "u1", "u2")},
		To:       target(t, "v1.1"),
		Actor:    checkpoint.Actor{PipelineRun: "ci/this"},
		Known:    map[string]fleet.Knowledge{},
		Verdicts: map[fleet.Verified]fleet.Verdict{},
	}
	for _, context := range in.Waves.Contexts() {
		describe(t, &in, context, nil)
	}
	for line := range strings.Lines(input) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "upgrade":
			in.Role = fleet.Runner
		case words[0] == "status":
			in.Role = fleet.Observer
		case words[0] == "gate":
			in.Role = fleet.Gate
			in.Waves = in.Waves[:in.Waves.Named(words[1])+1]
			in.Waves[len(in.Waves)-1].Contexts = nil
		case words[0] == "member":
			in.Role = fleet.Member
			in.Own = words[1]
			in.Waves = in.Waves[:in.Waves.Of(in.Own)+1]
		default:
			describe(t, &in, words[0], words[1:])
		}
	}
	return show(fleet.Decide(in))
}

func show(d fleet.Decision) string {
	var states []string
	for _, c := range d.Clusters {
		states = append(states, c.Context+"="+string(c.State))
	}
	text := strings.Join(states, " ") + "\n"
	if d.Start != nil {
		text += "start " + strings.Join(d.Start, " ") + "\n"
	}
	for _, v := range d.Verify {
		text += fmt.Sprintf("verify %s for %s\n", v.Context, v.ForWave)
	}
	if d.Why != "" {
		text += d.Why + "\n"
	}
	return text + fmt.Sprintf("outcome %s, may change %t\n", d.Outcome, d.MayChange)
}

func TestTranscripts(t *testing.T) {
	const path = "testdata/decisions"
	stored, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []string
	for one := range strings.SplitSeq(string(stored), "\n\n") {
		input, want, _ := strings.Cut(one, "----")
		got := strings.TrimSpace(decide(t, input))
		if got != strings.TrimSpace(want) && !*rewrite {
			t.Errorf("%s----\n%s\nwant:%s", input, got, want)
		}
		cases = append(cases, input+"----\n"+got)
	}
	if *rewrite {
		if err := os.WriteFile(path, []byte(strings.Join(cases, "\n\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPatternsTakeWhatIsLeft(t *testing.T) {
	entries := func(texts ...string) (list []steps.FleetEntry) {
		for _, text := range texts {
			list = append(list, steps.FleetEntry{Text: text, Line: 1})
		}
		return list
	}
	file := &steps.Fleet{Waves: []steps.Wave{{Entries: entries("eu-2", "odd[1]")}, {Entries: entries("eu-?")}, {Entries: entries("arn:*")}}}
	waves, err := fleet.Resolve(file, []string{"arn:aws:eks:cluster/prod", "eu-1", "eu-2", "odd[1]", "other"})
	if got := strings.Join(waves.Contexts(), " "); err != nil || got != "eu-2 odd[1] eu-1 arn:aws:eks:cluster/prod" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestADecisionDoesNotCopyAWaveForEachCluster(t *testing.T) {
	const clusters = 1000
	in := fleet.Input{
		Waves: fleet.Waves{{Wave: steps.Wave{Name: "all", AtOnce: 1}}},
		To:    target(t, "v1.1"),
		Role:  fleet.Runner,
		Known: map[string]fleet.Knowledge{},
	}
	for i := range clusters {
		context := fmt.Sprint("c", i)
		in.Waves[0].Contexts = append(in.Waves[0].Contexts, context)
		describe(t, &in, context, nil)
	}
	if allocations := testing.AllocsPerRun(1, func() { fleet.Decide(in) }); allocations > clusters/10 {
		t.Errorf("a decision on %d clusters made %.0f allocations", clusters, allocations)
	}
}
