package plan

import (
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Cause names a kind of refusal, for programs.
type Cause string

// The causes.
const (
	NoRecord      Cause = "no-record"
	HasRecord     Cause = "has-record"
	WrongCluster  Cause = "wrong-cluster"
	Unfinished    Cause = "unfinished"
	NotOpen       Cause = "not-open"
	EarlierStage  Cause = "earlier-stage"
	Downgrade     Cause = "downgrade"
	NoPath        Cause = "no-path"
	Superseded    Cause = "superseded"
	Unlisted      Cause = "unlisted"
	Drift         Cause = "drift"
	NeedsResolve  Cause = "needs-resolve"
	ConfigVersion Cause = "config-version"
	Unprepared    Cause = "unprepared-workspace"
	NotApplied    Cause = "not-applied"
	NotRestored   Cause = "not-restored"
	ReliedOn      Cause = "relied-on"
)

// Refusal is a request that the recorded state does not allow.
type Refusal struct {
	Cause    Cause
	Headline string
	Evidence []Fact
	Ways     []Way
}

func (r *Refusal) Error() string { return r.Headline }

// Fact is one line of evidence. At is set when its age is worth showing.
type Fact struct {
	Label string    `json:"label"`
	Text  string    `json:"text"`
	At    time.Time `json:"at,omitzero"`
}

// Way is one way forward: a sentence, and commands to run in order.
type Way struct {
	Advice   string
	Commands []Command
}

// Command is the arguments of a step command, without the flags that say which tree and cluster.
type Command []string

func way(advice string, commands ...Command) Way { return Way{Advice: advice, Commands: commands} }

// UsageError is a request that makes no sense, whatever the record says.
type UsageError struct{ Text string }

func (e *UsageError) Error() string { return e.Text }

// Usagef makes a [UsageError].
func Usagef(format string, args ...any) error { return &UsageError{Text: fmt.Sprintf(format, args...)} }

func toward(verb Verb, t version.Target, more ...string) Command {
	return append(withRevision(Command{string(verb), "--to", t.Version.String()}, t), more...)
}

func withRevision(c Command, t version.Target) Command {
	if t.Revision != "" {
		return append(c, "--revision", t.Revision)
	}
	return c
}

func resolving(id steps.ID, action Action, reason string) Command {
	return Command{"resolve", string(id), "--" + string(action), "--reason", reason}
}

// Next is the ways forward from a record, best first. It is empty when no upgrade is open.
func Next(r *checkpoint.Record) []Way {
	u := r.Upgrade
	if u == nil {
		return nil
	}
	resume := toward(Upgrade, u.To)
	for _, s := range u.Steps {
		if s.Once && s.State.Stopped() {
			return settleOnce(s.ID, resume)
		}
	}
	return []Way{way("Resume with", resume)}
}

// AfterHolder is the ways forward while another runner holds the lock.
func AfterHolder(r *checkpoint.Record) []Way {
	stop := way("To stop it", Command{"unlock"})
	if r.Upgrade == nil {
		return []Way{way("Run this again with --wait to wait for it"), stop}
	}
	return []Way{way("To wait for it, and finish what it leaves", toward(Upgrade, r.Upgrade.To, "--wait", "1h")), stop}
}

func settleOnce(id steps.ID, resume Command) []Way {
	return []Way{
		way(fmt.Sprintf("Look at what %s did. If it is safe to run again", id), resolving(id, Redo, "checked; safe to run again"), resume),
		way("If its work is complete", resolving(id, MarkDone, "checked; its work is complete"), resume),
	}
}

// Standing is the evidence of where a record stands.
func Standing(r *checkpoint.Record) []Fact {
	facts := []Fact{{Label: "applied", Text: "nothing yet"}}
	if r.Applied != nil {
		facts[0].Text = r.Applied.String()
	}
	u := r.Upgrade
	if u == nil {
		return facts
	}
	if s := u.First(checkpoint.State.Stopped); s != nil {
		fact := Fact{Label: "stopped", Text: fmt.Sprintf("%s, %s", s.ID, s.Detail)}
		if s.Stamp != nil {
			fact.At = s.Stamp.At
		}
		return append(facts, fact)
	}
	facts = append(facts, Fact{Label: string(r.Phase()), Text: u.To.String(), At: u.Opened})
	if s := u.First(func(s checkpoint.State) bool { return !s.Settled() }); s != nil {
		facts = append(facts, Fact{Label: string(s.State), Text: string(s.ID)})
	}
	return facts
}

func unfinished(r *checkpoint.Record) *Refusal {
	ways := Next(r)
	if len(ways) == 1 {
		ways[0].Advice = "Finish that upgrade first"
	}
	if !r.Upgrade.Started {
		ways = append(ways, way("Or, as it has not changed the cluster, close it", Command{"abort"}))
	}
	return &Refusal{
		Cause:    Unfinished,
		Headline: fmt.Sprintf("the upgrade to %s is not finished", r.Upgrade.To),
		Evidence: Standing(r),
		Ways:     ways,
	}
}

func noRecord(r *checkpoint.Record, tree *steps.Tree, to version.Target) *Refusal {
	guess := "VERSION"
	if tree != nil && !to.Version.IsZero() {
		release := to.Version.Release()
		if release.Minor > 0 {
			guess = version.Release{Major: release.Major, Minor: release.Minor - 1}.String()
		} else if earlier := between(tree, version.Release{}, release); len(earlier) > 0 {
			guess = earlier[len(earlier)-1].String()
		}
	}
	install := Command{string(Upgrade), "--to", "VERSION", "--install"}
	if !to.Version.IsZero() {
		install = toward(Upgrade, to, "--install")
	}
	return &Refusal{
		Cause:    NoRecord,
		Headline: fmt.Sprintf("there is no record of the version of %s", r.Name),
		Ways: []Way{
			way("If it is installed, record the version that really runs, for example", Command{"baseline", guess}),
			way("For a first installation", install),
		},
	}
}

func notOpen(r *checkpoint.Record) *Refusal {
	return &Refusal{Cause: NotOpen, Headline: "no upgrade is open", Evidence: Standing(r), Ways: []Way{way("See where things stand", Command{"status"})}}
}

// CheckCluster refuses a write that does not give the recorded cluster name.
func CheckCluster(r *checkpoint.Record, given string) error {
	if r.ClusterName == "" || r.ClusterName == given {
		return nil
	}
	refusal := &Refusal{
		Cause:    WrongCluster,
		Headline: "this is not the cluster that you named",
		Evidence: []Fact{{Label: "recorded", Text: r.ClusterName}, {Label: "given", Text: given}},
		Ways:     []Way{way("Check --kubeconfig and --context, then give the name with --cluster-name or clusterName. To look at this cluster", Command{"status"})},
	}
	if given == "" {
		refusal.Headline, refusal.Evidence[1].Text = "this cluster's record has a name, and every write must give it", "none"
	}
	return refusal
}

// Vouch is the way to record a step that succeeded without its checkpoint being saved.
func Vouch(id steps.ID) Way {
	return way("To keep it from running again, first", resolving(id, MarkDone, "it succeeded, but its checkpoint was lost"))
}
