package plan_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
	"github.com/step-upgrade/step/test/harness"
)

// TestTranscripts runs testdata/*. With -rewrite it writes what the planner says into them. The commands are:
//
//	files                  below it, "PATH: LINE | LINE" writes a file of the tree, and "PATH: -" removes one
//	record                 below it, the lines that [desk.change] knows; they replace the record
//	checkout NAME HOW      names the tree's folder, and says that it is the same, older or unrelated
//	upgrade, prepare, ...  plan that verb, with to=, revision=, skip=, reason=, install, resume and force-conflicts
//	sync, status           plan a sync, or show what status offers
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		d := &desk{Site: harness.NewSite(t), record: checkpoint.New("app")}
		d.moveTo("first", "same")
		datadriven.RunTest(t, path, func(t *testing.T, data *datadriven.TestData) string {
			d.T = t
			return strings.ReplaceAll(d.run(data), d.Dir, "upgrades")
		})
	})
}

// desk is a tree and a record.
type desk struct {
	*harness.Site
	record   *checkpoint.Record
	checkout plan.Checkout
}

func (d *desk) run(data *datadriven.TestData) string {
	switch data.Cmd {
	case "files":
		for line := range strings.SplitSeq(data.Input, "\n") {
			if path, text, _ := strings.Cut(line, ":"); text == " -" {
				d.Remove(path)
			} else {
				d.Write(path, strings.ReplaceAll(strings.TrimSpace(text), " | ", "\n")+"\n")
			}
		}
		return ""
	case "record":
		d.record = checkpoint.New("app")
		for line := range strings.SplitSeq(data.Input, "\n") {
			d.change(strings.Fields(line))
		}
		return ""
	case "checkout":
		d.moveTo(data.CmdArgs[0].Key, data.CmdArgs[1].Key)
		return ""
	case "status":
		return showOffers(plan.NewSituation(d.record, "", nil).Offers())
	}

	before := d.stored()
	var p *plan.Plan
	var err error
	if data.Cmd == "sync" {
		p, err = plan.DecideSync(d.input(d.record.Applied.Version), plan.SyncRequest{})
	} else {
		p, err = d.decide(request(data))
	}
	harness.Equal(d.T, "the record after planning", d.stored(), before)
	return show(p, err)
}

func (d *desk) moveTo(folder, how string) {
	relation := map[string]checkpoint.Relation{"same": checkpoint.SameOrLater, "older": checkpoint.Older, "unrelated": checkpoint.Unrelated}[how]
	d.checkout = plan.Checkout{Source: checkpoint.Source{Host: "bastion", Folder: "/" + folder}, Relation: relation}
}

func (d *desk) stored() string {
	data, err := checkpoint.Encode(d.record)
	harness.Must(d.T, err)
	return string(data)
}

func request(data *datadriven.TestData) plan.Request {
	r := plan.Request{Verb: plan.Verb(data.Cmd), Install: data.HasArg("install"), Resume: data.HasArg("resume"), ForceConflicts: data.HasArg("force-conflicts"), GoBack: data.HasArg("go-back")}
	for _, arg := range data.CmdArgs {
		switch arg.Key {
		case "to":
			r.To = target(arg.Vals[0])
		case "revision":
			r.To.Revision = arg.Vals[0]
		case "skip":
			r.Skip = append(r.Skip, steps.ID(arg.Vals[0]))
		case "reason":
			r.Reason = arg.Vals[0]
		}
	}
	return r
}

func (d *desk) input(to version.Version) plan.Input {
	path, err := steps.FindSettings(d.Dir)
	harness.Must(d.T, err)
	settings, err := steps.LoadSettings(path, steps.NeedAll, steps.Caller{Env: os.LookupEnv})
	harness.Must(d.T, err)
	in := plan.Input{Record: d.record, Checkout: d.checkout}
	in.Workspace, err = settings.ReadWorkspace()
	harness.Must(d.T, err)
	in.Tree, err = steps.Open(d.Dir, settings)
	harness.Must(d.T, err)
	harness.Must(d.T, in.Tree.Outline(version.Release{}, to.Release()))
	in.Release, err = in.Tree.Read(to.Release())
	harness.Must(d.T, err)
	return in
}

func (d *desk) decide(r plan.Request) (*plan.Plan, error) {
	r, err := plan.ChooseTarget(d.record, d.input(version.Version{}).Workspace, r)
	if err != nil {
		return nil, err
	}
	return plan.Decide(d.input(r.To.Version), r)
}

// change makes one change to the record, as the engine would with the tree as it is now.
func (d *desk) change(words []string) {
	r, stamp := d.record, checkpoint.Stamp{By: checkpoint.Actor{User: "ops"}, At: time.Unix(1, 0)}
	argument := append(words, "")[1]
	switch words[0] {
	case "baseline":
		r.Baseline(checkpoint.NewBaseline(nil, target(argument), d.input(target(argument).Version).Release), "", stamp)
	case "open": // VERSION [REVISION]
		p, err := d.decide(plan.Request{Verb: plan.Upgrade, To: target(argument).AtRevision(append(words, "")[2]), Install: true})
		harness.Must(d.T, err)
		p.Upgrade.Identify(stamp)
		r.Open(p.Upgrade, p.Events, stamp)
		r.Upgrade.BeginPrepare(d.input(r.Upgrade.To.Version).Workspace.Files)
	case "edit": // PATH TEXT, as a prepare step does
		d.Write(argument, strings.Join(words[2:], " ")+"\n")
	case "prepared":
		r.EndPrepare(d.input(r.Upgrade.To.Version).Workspace.Files, stamp)
	case "done", "failed", "interrupted":
		for _, id := range words[1:] {
			r.Begin(steps.ID(id), stamp)
			r.End(steps.ID(id), checkpoint.Outcome{State: checkpoint.State(words[0]), Detail: map[string]string{"failed": "exit 7", "interrupted": "stopped"}[words[0]]}, stamp)
		}
	case "resolve": // ID CHOICE
		s, err := plan.Resolve(d.input(r.Upgrade.To.Version).Release, r, plan.ResolveRequest{ID: steps.ID(argument), Choice: plan.Choice(words[2]), Reason: "checked"})
		harness.Must(d.T, err)
		r.Resolve(s, words[2], "checked", stamp)
	case "aborting":
		r.Upgrade.BeginAbort()
	case "finish":
		harness.Must(d.T, r.Finish(stamp))
	case "none":
	default:
		d.T.Fatalf("no such change: %q", words)
	}
}

func show(p *plan.Plan, err error) string {
	var text strings.Builder
	if refusal, refused := errors.AsType[*plan.Refusal](err); refused {
		fmt.Fprintf(&text, "refused (%s): %s\n", refusal.Cause, refusal.Headline)
		for _, fact := range refusal.Evidence {
			fmt.Fprintf(&text, "  %s: %s\n", fact.Label, fact.Text)
		}
		return text.String() + showOffers(refusal.Offers)
	} else if err != nil {
		return "error: " + err.Error()
	}
	fmt.Fprintf(&text, "%s: %s\n", p.Mode, p.Request.To)
	for _, action := range p.Operations {
		fmt.Fprintf(&text, "  %s\n", showAction(action))
	}
	for _, event := range p.Events {
		fmt.Fprintln(&text, strings.Join(strings.Fields(fmt.Sprintln("history:", event.Kind, event.Step, event.Detail, event.Reason)), " "))
	}
	for _, warning := range append(p.Warnings, p.Caveats...) {
		fmt.Fprintln(&text, "warning:", warning)
	}
	if p.LaterRefusal != nil {
		fmt.Fprintln(&text, "then refused:", p.LaterRefusal)
	}
	return text.String()
}

func showAction(action plan.Operation) string {
	name := strings.TrimPrefix(fmt.Sprintf("%T", action), "plan.")
	switch a := action.(type) {
	case plan.RunHook:
		return name + " " + string(a.Hook)
	case plan.RunStep:
		return name + " " + a.Task.String()
	case plan.SyncStep:
		return name + " " + a.Task.String()
	case plan.SkipStep:
		return fmt.Sprintf("%s %s: %s", name, a.ID, a.Why)
	case plan.CleanUp:
		return fmt.Sprint(name, " ", (&steps.Release{Steps: a.Steps}).IDs())
	}
	return name
}

func showOffers(offers []plan.Offer) string {
	var text strings.Builder
	for _, offer := range offers {
		fmt.Fprintln(&text, offer.Advice+":")
		for _, command := range offer.Commands {
			fmt.Fprintln(&text, "  step", strings.Join(command.Args(), " "))
		}
	}
	return text.String()
}
