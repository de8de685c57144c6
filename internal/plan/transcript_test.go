package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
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

// TestTranscripts runs testdata/*. With -rewrite it writes what the planner says into them. These commands set the scene:
//
//	files                  below it, "PATH: LINE | LINE" writes a file of the tree, and "PATH: -" removes one
//	record                 below it, the lines that [component.change] knows; they replace the record
//	then                   the same lines, which change the record that there is
//	checkout NAME HOW      names the tree's folder, and says that it is the same, older or unrelated
//	component NAME         turns to the tree and the record of another component; the first is app
//	kubernetes VERSION     gives the cluster's version
//	clock TIME             sets the time
//
// These ask the planner:
//
//	upgrade, prepare, ...  plan that verb, with to=, revision=, skip=, reason=, stop-after=, install, resume,
//	                       force-conflicts, go-back and now; with why, also give the reason for each step's fate
//	rollback               plan one, also with keep=, restored and previous=
//	sync, status           plan a sync, or show what status offers
//	undo                   list the undos, with owed and pipeline-run=
//	approve [ID]           find the step to approve
//	abort [restored]       say whether the upgrade may be closed
//	window, gate           say whether the window, or the other components, hold up the upgrade to to=
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &transcript{file: t, components: map[steps.Component]*component{}}
		s.turnTo("app")
		datadriven.RunTest(t, path, func(t *testing.T, data *datadriven.TestData) string {
			s.current.T = t
			if s.set(data) {
				return ""
			}
			before := s.current.stored()
			answer := s.ask(data)
			harness.Equal(t, "the record after planning", s.current.stored(), before)
			return strings.ReplaceAll(answer, s.current.Dir, "upgrades")
		})
	})
}

// transcript is the state that one file builds up.
type transcript struct {
	file       *testing.T
	components map[steps.Component]*component
	current    *component
	kubernetes version.Version
	now        time.Time
}

func (s *transcript) turnTo(name steps.Component) {
	if s.components[name] == nil {
		c := &component{Site: harness.NewSite(s.file), record: checkpoint.New(name), world: s.world}
		c.moveTo("first", "same")
		s.components[name] = c
	}
	s.current = s.components[name]
}

func (s *transcript) world() plan.World {
	world := plan.World{Kubernetes: s.kubernetes}
	for _, name := range slices.Sorted(maps.Keys(s.components)) {
		world.Peers = append(world.Peers, s.components[name].record)
	}
	return world
}

// set carries out a command that sets the scene, and reports whether it was one.
func (s *transcript) set(data *datadriven.TestData) bool {
	c := s.current
	switch data.Cmd {
	case "files":
		c.writeFiles(data.Input)
	case "record":
		c.record = checkpoint.New(c.record.Name)
		fallthrough
	case "then":
		for line := range strings.SplitSeq(data.Input, "\n") {
			c.change(strings.Fields(line))
		}
	case "checkout":
		c.moveTo(data.CmdArgs[0].Key, data.CmdArgs[1].Key)
	case "component":
		s.turnTo(steps.Component(data.CmdArgs[0].Key))
	case "kubernetes":
		s.kubernetes = target(data.CmdArgs[0].Key).Version
	case "clock":
		s.now = c.parseTime(data.CmdArgs[0].Key)
	default:
		return false
	}
	return true
}

func (s *transcript) ask(data *datadriven.TestData) string {
	c := s.current
	switch data.Cmd {
	case "status":
		return s.status()
	case "sync":
		return show(plan.DecideSync(c.input(c.record.Applied.Version), plan.SyncRequest{}))
	case "undo":
		return c.undo(data)
	case "approve":
		return c.approve(data)
	case "abort":
		if err := cmp.Or(plan.CheckAbort(c.record, data.HasArg("restored")), plan.CheckReliance(c.record, s.world().Peers)); err != nil {
			return showError(err)
		}
		return "it may be closed"
	case "window", "gate":
		return s.hold(data)
	}
	p, err := c.decide(request(data))
	if err == nil && data.HasArg("why") {
		return show(p, nil) + showReasons(p)
	}
	return show(p, err)
}

func (s *transcript) status() string {
	r := s.current.record
	var hold *plan.Hold
	if r.Upgrade != nil {
		hold = plan.OwnHold(r, s.now)
	}
	offers := showOffers(plan.NewSituation(r, "", hold).Offers())
	if hold == nil {
		return offers
	}
	return showHold(hold) + offers
}

func (s *transcript) hold(data *datadriven.TestData) string {
	c := s.current
	asked := request(data)
	asked.Verb = plan.Upgrade
	p, err := c.decide(asked)
	if err != nil {
		return showError(err)
	}
	var hold *plan.Hold
	var relies []checkpoint.UpgradeID
	if data.Cmd == "gate" {
		relies, hold = plan.Judge(c.record, p.Upgrade, s.world())
	} else if opens := p.Release.Window.Opens(s.now); !opens.IsZero() {
		hold = plan.HoldUntil(c.record, p.Request.To, opens, s.now)
	}
	if hold != nil {
		return showHold(hold) + showOffers(plan.AfterHold(c.record, hold, p.Request))
	}
	answer := "not held\n"
	for _, peer := range s.world().Peers {
		if peer.Upgrade != nil && slices.Contains(relies, peer.Upgrade.ID) {
			answer += fmt.Sprintf("relies on %s reaching %s\n", peer.Name, peer.Upgrade.To)
		}
	}
	return answer
}

func request(data *datadriven.TestData) plan.Request {
	r := plan.Request{
		Verb:           plan.Verb(data.Cmd),
		Install:        data.HasArg("install"),
		Resume:         data.HasArg("resume"),
		ForceConflicts: data.HasArg("force-conflicts"),
		GoBack:         data.HasArg("go-back"),
		Now:            data.HasArg("now"),
		Restored:       data.HasArg("restored"),
	}
	for _, arg := range data.CmdArgs {
		switch arg.Key {
		case "to":
			r.To = target(arg.Vals[0])
		case "revision":
			r.To.Revision = arg.Vals[0]
		case "skip":
			r.Skip = append(r.Skip, steps.ID(arg.Vals[0]))
		case "keep":
			r.Keep = append(r.Keep, steps.ID(arg.Vals[0]))
		case "previous":
			r.Previous = arg.Vals[0]
		case "stop-after":
			r.StopAfter = steps.ID(arg.Vals[0])
		case "reason":
			r.Reason = arg.Vals[0]
		}
	}
	return r
}
