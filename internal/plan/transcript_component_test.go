package plan_test

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
	"github.com/step-upgrade/step/test/harness"
)

// component is a tree and its record.
type component struct {
	*harness.Site
	record   *checkpoint.Record
	checkout plan.Checkout
	world    func() plan.World
}

func (c *component) writeFiles(input string) {
	for line := range strings.SplitSeq(input, "\n") {
		if path, text, _ := strings.Cut(line, ":"); text == " -" {
			c.Remove(path)
		} else {
			c.Write(path, strings.ReplaceAll(strings.TrimSpace(text), " | ", "\n")+"\n")
		}
	}
}

func (c *component) parseTime(text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	harness.Must(c.T, err)
	return at
}

func (c *component) moveTo(folder, how string) {
	relation := map[string]checkpoint.Relation{"same": checkpoint.SameOrLater, "older": checkpoint.Older, "unrelated": checkpoint.Unrelated}[how]
	c.checkout = plan.Checkout{Source: checkpoint.Source{Host: "bastion", Folder: "/" + folder}, Relation: relation}
}

func (c *component) stored() string {
	data, err := checkpoint.Encode(c.record)
	harness.Must(c.T, err)
	return string(data)
}

func (c *component) input(to version.Version) plan.Input {
	path, err := steps.FindSettings(c.Dir)
	harness.Must(c.T, err)
	settings, err := steps.LoadSettings(path, steps.NeedAll, steps.Caller{Env: os.LookupEnv})
	harness.Must(c.T, err)
	in := plan.Input{Record: c.record, Checkout: c.checkout}
	in.Workspace, err = settings.ReadWorkspace()
	harness.Must(c.T, err)
	in.Tree, err = steps.Open(c.Dir, settings)
	harness.Must(c.T, err)
	harness.Must(c.T, in.Tree.Outline(version.Release{}, to.Release()))
	for _, earlier := range plan.ReleasesToRead(in.Tree, c.record, to.Release()) {
		_, err = in.Tree.Read(earlier)
		harness.Must(c.T, err)
	}
	in.Release, err = in.Tree.Read(to.Release())
	harness.Must(c.T, err)
	return in
}

func (c *component) decideRollback(r plan.Request) (*plan.Plan, error) {
	way, err := plan.FindWayBack(c.record, r)
	if err != nil {
		return nil, err
	}
	if way == nil {
		return plan.AlreadyBack(c.record, r), nil
	}
	in := c.input(way.To.Version)
	if way.Earlier == nil {
		way.Trust(in.Release)
	}
	if err := way.CheckEarlier(in.Release, nil, in.Tree.Settings); err != nil {
		return nil, err
	}
	in.Release = way.Join(c.input(way.Abandoned.To.Version).Release, in.Release)
	return plan.DecideRollback(in, way)
}

func (c *component) decide(r plan.Request) (*plan.Plan, error) {
	if r.Verb == plan.Rollback {
		return c.decideRollback(r)
	}
	r, err := plan.ChooseTarget(c.record, c.input(version.Version{}).Workspace, r)
	if err != nil {
		return nil, err
	}
	return plan.Decide(c.input(r.To.Version), r)
}

func (c *component) undo(data *datadriven.TestData) string {
	var asker checkpoint.Actor
	if arg, given := data.Arg("pipeline-run"); given {
		asker.PipelineRun = arg.Vals[0]
	}
	if !(plan.UndoRequest{Owed: data.HasArg("owed")}).Needed(c.record, asker) {
		return "nothing to undo"
	}
	undos, err := plan.Undos(c.input(c.record.Upgrade.To.Version).Release, c.record)
	var text strings.Builder
	for _, undo := range undos {
		fmt.Fprintln(&text, showOperation(undo))
	}
	if err != nil {
		text.WriteString(showError(err))
	}
	return text.String()
}

func (c *component) approve(data *datadriven.TestData) string {
	var request plan.ApproveRequest
	if len(data.CmdArgs) > 0 {
		request.ID = steps.ID(data.CmdArgs[0].Key)
	}
	id, needed, err := plan.Approve(c.record, request)
	switch {
	case err != nil:
		return showError(err)
	case needed:
		return "approves " + string(id)
	}
	return string(id) + " is approved already"
}

// change makes one change to the record, as the engine would with the tree as it is now.
func (c *component) change(words []string) {
	r := c.record
	stamp := checkpoint.Stamp{By: checkpoint.Actor{User: "ops"}, At: time.Unix(1, 0)}
	argument := append(words, "")[1]
	switch words[0] {
	case "baseline":
		r.Baseline(checkpoint.NewBaseline(nil, target(argument), c.input(target(argument).Version).Release), "", stamp)
	case "open": // VERSION [REVISION]
		p, err := c.decide(plan.Request{Verb: plan.Upgrade, To: target(argument).AtRevision(append(words, "")[2]), Install: true})
		harness.Must(c.T, err)
		p.Upgrade.Identify(stamp)
		r.Open(p.Upgrade, p.Events, stamp)
		r.Upgrade.BeginPrepare(c.input(r.Upgrade.To.Version).Workspace.Files)
	case "rollback": // [KEEP]
		request := plan.Request{Verb: plan.Rollback, Reason: "bad"}
		if argument != "" {
			request.Keep = []steps.ID{steps.ID(argument)}
		}
		p, err := c.decide(request)
		harness.Must(c.T, err)
		p.Upgrade.Identify(stamp)
		r.Open(p.Upgrade, p.Events, stamp)
	case "rest": // runs all that is left
		for s := r.Upgrade.Next(); s != nil; s = r.Upgrade.Next() {
			c.change([]string{"done", string(s.ID)})
		}
	case "edit": // PATH TEXT, as a prepare step does
		c.Write(argument, strings.Join(words[2:], " ")+"\n")
	case "prepared":
		r.EndPrepare(c.input(r.Upgrade.To.Version).Workspace.Files, stamp)
	case "done", "failed", "interrupted":
		for _, id := range words[1:] {
			r.Begin(steps.ID(id), stamp)
			detail := map[string]string{"failed": "exit 7", "interrupted": "stopped"}[words[0]]
			r.End(steps.ID(id), checkpoint.Outcome{State: checkpoint.State(words[0]), Detail: detail}, stamp)
		}
	case "resolve": // ID CHOICE
		request := plan.ResolveRequest{IDs: []steps.ID{steps.ID(argument)}, Choice: plan.Choice(words[2]), Reason: "checked"}
		s, err := plan.Resolve(c.input(r.Upgrade.To.Version).Release, r, request)
		harness.Must(c.T, err)
		r.Resolve(s[0], words[2], "checked", stamp)
	case "running": // ID
		r.Begin(steps.ID(argument), stamp)
	case "approved": // ID
		r.Approve(steps.ID(argument), "checked", stamp)
	case "paused": // KIND [PIPELINERUN]
		by := checkpoint.Actor{PipelineRun: append(words, "")[2]}
		r.Upgrade.Rest(checkpoint.Pause{Kind: checkpoint.PauseKind(argument), By: by})
	case "held-until": // TIME
		r.Upgrade.Rest(checkpoint.Pause{Kind: checkpoint.Held, Until: c.parseTime(argument)})
	case "passed-gate":
		relies, hold := plan.Judge(r, r.Upgrade, c.world())
		if hold != nil {
			c.T.Fatal(hold)
		}
		r.Upgrade.ClaimGate(relies)
		r.Upgrade.PassGate()
	case "aborting":
		r.Upgrade.BeginAbort()
	case "finish":
		harness.Must(c.T, r.Finish(stamp))
	case "none":
	default:
		c.T.Fatalf("no such change: %q", words)
	}
}
