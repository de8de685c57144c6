package plan

import (
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/prose"
)

// Cause names a kind of refusal, for programs.
type Cause string

// The causes.
const (
	NoRecord          Cause = "no-record"
	HasRecord         Cause = "has-record"
	WrongCluster      Cause = "wrong-cluster"
	Unfinished        Cause = "unfinished"
	NotRight          Cause = "not-right"
	Stuck             Cause = "stuck"
	NotOpen           Cause = "not-open"
	EarlierStage      Cause = "earlier-stage"
	Downgrade         Cause = "downgrade"
	NoPath            Cause = "no-path"
	Superseded        Cause = "superseded"
	MigrationsUnknown Cause = "unlisted"
	Drift             Cause = "drift"
	OtherCheckout     Cause = "other-checkout"
	NeedsResolve      Cause = "needs-resolve"
	ConfigVersion     Cause = "config-version"
	Unprepared        Cause = "unprepared-workspace"
	FailedPreflight   Cause = "preflight"
	NotApplied        Cause = "not-applied"
	NotRestored       Cause = "not-restored"
	InEffect          Cause = "in-effect"
	ReliedOn          Cause = "relied-on"
	LeftBehind        Cause = "left-behind"
	Repeated          Cause = "repeated-migration"
	LacksValues       Cause = "lacks-values"
	JobAtWork         Cause = "job-at-work"
	NoWayBack         Cause = "no-way-back"
	Unanswered        Cause = "unanswered-migration"
	NoReturn          Cause = "no-return"
	OtherTree         Cause = "other-tree"
)

// The causes with which a command ends that only has to wait.
const (
	Locked          Cause = "locked"
	Held            Cause = "held"
	HeldForApproval Cause = "approval"
	HeldForWindow   Cause = "window"
)

// Refusal is a request that the recorded state does not allow.
type Refusal struct {
	Cause    Cause
	Headline string
	Evidence []Fact
	Offers   []Offer
}

func (r *Refusal) Error() string { return r.Headline }

// Fact is one line of evidence. At is set when its age is worth showing.
type Fact struct {
	Label string    `json:"label"`
	Text  string    `json:"text"`
	At    time.Time `json:"at,omitzero"`
}

// firstFacts makes evidence of the first few of some texts, and says how many are left out.
func firstFacts(label string, texts []string, shown int) (facts []Fact) {
	for _, text := range prose.FirstFew(texts, shown) {
		facts = append(facts, Fact{Label: label, Text: text})
	}
	return facts
}

// UsageError is a request that makes no sense, whatever the record says.
type UsageError struct{ Text string }

func (e *UsageError) Error() string { return e.Text }

// Usagef makes a [UsageError].
func Usagef(format string, args ...any) error { return &UsageError{Text: fmt.Sprintf(format, args...)} }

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
	if u.RollsBack() {
		facts = append(facts, Fact{Label: "rollback", Text: fmt.Sprintf("from %s to %s", u.From, u.To)})
	}
	facts = append(facts, Effects(u)...)
	if s := u.First(checkpoint.State.Stopped); s != nil {
		fact := Fact{Label: "stopped", Text: fmt.Sprintf("%s, %s", s.ID, s.Detail)}
		if s.Stamp != nil {
			fact.At = s.Stamp.At
		}
		return append(facts, fact)
	}
	facts = append(facts, Fact{Label: string(r.Phase()), Text: u.To.String(), At: u.Opened})
	if s := u.Next(); s != nil {
		facts = append(facts, Fact{Label: string(s.State), Text: string(s.ID)})
	}
	return facts
}

// Effects is the evidence of what is in effect. The upgrade may be nil.
func Effects(u *checkpoint.Upgrade) (facts []Fact) {
	for _, id := range u.InEffect() {
		text := fmt.Sprintf("%s, until %s is done", id, u.Effect(id).Undo)
		if u.Effect(id).Begun {
			text += "; it may be half undone"
		}
		facts = append(facts, Fact{Label: "in effect", Text: text})
	}
	return facts
}

func unfinished(r *checkpoint.Record, asked Request) *Refusal {
	offers := next(r, asked, "Finish that "+r.Upgrade.Noun()+" first")
	switch {
	case r.Upgrade.Started:
		offers = append(rollbackOffer(r, asked.To, "To go back instead"), offers...)
	case r.Upgrade.RollsBack():
		offers = append(offers, Advise("Or, as it has run no step, close it", AbortRequest{}))
	default:
		offers = append(offers, Advise("Or, as it has not changed the cluster, close it", AbortRequest{}))
	}
	return &Refusal{
		Cause:    Unfinished,
		Headline: r.Upgrade.Title() + " is not finished",
		Evidence: Standing(r),
		Offers:   offers,
	}
}

func noRecord(r *checkpoint.Record, asked Request) *Refusal {
	install := asked.followUp(r, Upgrade, asked.To)
	install.Install = true
	return &Refusal{
		Cause:    NoRecord,
		Headline: fmt.Sprintf("there is no record of the version of %s", r.Name),
		Offers: []Offer{
			Advise("If it is installed, record it, with the version that really runs in place of "+SomeVersion, BaselineRequest{}),
			Advise("For a first installation", install),
		},
	}
}

func notOpen(r *checkpoint.Record) *Refusal {
	return &Refusal{
		Cause:    NotOpen,
		Headline: "no upgrade is open",
		Evidence: Standing(r),
		Offers:   []Offer{Advise("See where things stand", Words{"status"})},
	}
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
		Offers: []Offer{
			Advise("Check --kubeconfig and --context, then give the name with --cluster-name or clusterName. To look at this cluster", Words{"status"}),
		},
	}
	if given == "" {
		refusal.Headline = "this cluster's record has a name, and every write must give it"
		refusal.Evidence[1].Text = "none"
		return refusal
	}
	const advice = "Only if this is the right cluster, and its recorded name is wrong, with the version that it runs in place of " + SomeVersion
	rename := BaselineRequest{Replace: true, Reason: "correct the cluster's name", ClusterName: given}
	refusal.Offers = append(refusal.Offers, Advise(advice, rename))
	return refusal
}
