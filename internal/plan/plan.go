// Package plan makes every decision and does no I/O: from a tree, records and a request it
// returns a plan or a refusal. The plan, status and run commands all go through it.
package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/steps"
)

// Fate is what a run does with a step.
type Fate string

// The fates.
const (
	Run   Fate = "run"
	Skip  Fate = "skip"
	Keep  Fate = "done"
	Later Fate = "later" // in a stage that this command does not run
)

// Item is one step of a plan.
type Item struct {
	Step steps.Step
	Fate Fate
	Why  string
}

// Plan is what a run will do.
type Plan struct {
	// Request is what was asked for, with its target filled in.
	Request Request
	Mode    Mode
	Release *steps.Release
	// Upgrade is the record's open upgrade as the run begins. It is nil when no upgrade is run,
	// and has no ID when the run opens it.
	Upgrade    *checkpoint.Upgrade
	Items      []Item
	Operations []Operation
	Events     []checkpoint.Event
	Warnings   []string
	// Caveats are for a person who only plans. The run finds out for itself.
	Caveats []string
	// LaterRefusal is set when the run is bound to be refused once it has prepared.
	LaterRefusal error
	// Registry and Images are set by [Plan.Relocate]. Images is empty if none are moved.
	Registry checkpoint.Registry
	Images   image.List
	// Ahead are the forecasts of the later hops of a route.
	Ahead []*Plan
	// Return is the way back from an upgrade. Verdicts are what a rollback does about the migrations, the newest first.
	Return   *Return
	Verdicts []Verdict
}

// Steps lists the steps that have one of the fates.
func (p *Plan) Steps(fates ...Fate) []steps.Step {
	var list []steps.Step
	for _, item := range p.Items {
		if slices.Contains(fates, item.Fate) {
			list = append(list, item.Step)
		}
	}
	return list
}

// Kept lists the steps whose objects the run takes to be in the cluster, as an earlier run has applied them. A person's word is not checked.
func (p *Plan) Kept() []steps.Step {
	if p.Upgrade == nil {
		return nil
	}
	return slices.DeleteFunc(LastingSteps(p.Upgrade, p.Release), func(s steps.Step) bool { return p.Upgrade.Step(s.ID).ByHand })
}

// Idle reports whether the run has nothing to run or to record.
func (p *Plan) Idle() bool { return len(p.Operations) == 0 }

// Input is all that a decision depends on, beside the request.
type Input struct {
	// Tree has been outlined from the applied release up to the target, and has read the [ReleasesToRead].
	Tree *steps.Tree
	// Release is the target's, or nil if the tree has no folder for it.
	Release   *steps.Release
	Record    *checkpoint.Record
	Workspace steps.Workspace
	Checkout  Checkout
}

// Checkout is what was seen of the folder that the tree lies in.
type Checkout struct {
	Source checkpoint.Source
	// Relation is to the source of the open upgrade.
	Relation checkpoint.Relation
	// Watched has the present digests of the open upgrade's Edits.
	Watched map[checkpoint.Watched]steps.Digest
	// Recommitted are the files that prepare had edited, and that a commit has since given other content.
	Recommitted []checkpoint.Watched
	OtherFiles  map[string]steps.Digest
	// Named has the present digests of the record's [checkpoint.Record.NamedFiles].
	Named map[checkpoint.Watched]steps.Digest
}

type planner struct {
	Plan
	Tree      *steps.Tree
	Record    *checkpoint.Record
	Workspace steps.Workspace
	Checkout  Checkout
	// stepsRun is how many steps the run has behind it, when it plans again after prepare.
	stepsRun int
	// undos have begun in an earlier run, and have to be finished before anything else.
	undos []UndoStep
	// back is set in a rollback, and checksJobs if that must not go on beside Jobs whose steps it does not have.
	back       *WayBack
	checksJobs bool
}

func newPlanner(in Input, request Request) *planner {
	return &planner{
		Plan:      Plan{Request: request, Release: in.Release},
		Tree:      in.Tree,
		Record:    in.Record,
		Workspace: in.Workspace,
		Checkout:  in.Checkout,
	}
}

// ChooseTarget fills in a request's target, which says what has to be read of the tree.
func ChooseTarget(r *checkpoint.Record, workspace steps.Workspace, request Request) (Request, error) {
	switch {
	case !request.To.Version.IsZero():
	case request.Through && r.Upgrade != nil && !r.Upgrade.Through.Version.IsZero():
		request.To = r.Upgrade.Through
	case request.Through && !UnfinishedRoute(r).Version.IsZero():
		request.To = UnfinishedRoute(r)
	case r.Upgrade != nil:
		request.To.Version = r.Upgrade.To.Version
		request.To.Build = r.Upgrade.To.Build
	case !workspace.Target.Version.IsZero():
		request.To = workspace.Target.AtRevision(request.To.Revision)
	case r.Applied == nil && !request.Install:
		return request, noRecord(r, request)
	case !request.Verb.covers(steps.Prepare):
		return request, notOpen(r)
	default:
		return request, Usagef("no upgrade is open, so say where to go with --to VERSION")
	}
	return request, nil
}

// Decide plans a run that has a target. Its errors are [Refusal]s and [UsageError]s. It changes none of its arguments.
func Decide(in Input, request Request) (*Plan, error) {
	p := newPlanner(in, request)
	r := in.Record
	switch {
	case r.Upgrade.RollsBack():
		return nil, unfinished(r, Request{})
	case r.Upgrade != nil:
		return p.decide(p.resume)
	case r.Applied == nil || !request.To.Names(r.Applied.Target):
		return p.decide(p.start)
	}
	return p.alreadyApplied()
}

// AfterPrepare plans the rest of a run, from the release as prepare has left it. The input's record has prepare as complete.
func AfterPrepare(in Input, sofar *Plan) (*Plan, error) {
	request := sofar.Request
	request.Skip = nil // They are recorded by now.
	p := newPlanner(in, request)
	for _, item := range sofar.Items {
		if item.Fate == Run && item.Step.ID.Stage() == steps.Prepare {
			p.stepsRun++
		}
	}
	return p.decide(func() error {
		p.Mode = Continue
		p.Upgrade = in.Record.Upgrade.Clone()
		return p.needRelease()
	})
}

func (p *planner) decide(enter func() error) (*Plan, error) {
	decisions := []func() error{
		enter,
		p.checkValues,
		p.checkLeftBehind,
		p.adoptTerms,
		p.checkWorkspace,
		p.merge,
		p.checkBackports,
		p.noteCheckout,
		p.noteApprovals,
		p.stopAfter,
		p.limitToVerb,
		p.listOperations,
		p.checkConfigVersion,
		p.forecastReturn,
	}
	for _, decide := range decisions {
		if err := decide(); err != nil {
			return nil, err
		}
	}
	p.warnOfLoneSteps()
	p.noteRoute()
	if !Has[EndPrepare](&p.Plan) {
		p.Warnings = append(p.Warnings, p.Workspace.Warnings...) // Until prepare has run, it may yet write those files.
	}
	p.Warnings = append(p.Warnings, p.Release.Warnings()...)
	return &p.Plan, nil
}

func (p *planner) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// then is the run to offer for the same target.
func (p *planner) then(verb Verb) Request {
	if p.back != nil {
		return p.back.again()
	}
	return p.Request.followUp(p.Record, verb, p.Request.To)
}

// limitToVerb leaves other stages' steps for later, and refuses while an earlier stage is incomplete.
func (p *planner) limitToVerb() error {
	verb := p.Request.Verb
	u := p.Upgrade
	var missing steps.Stage
	if u.Prepared == nil && p.Request.StopAfter.Stage() != steps.Prepare {
		missing = steps.Prepare
	}
	for i, item := range p.Items {
		stage := item.Step.ID.Stage()
		if item.Fate != Run || verb.covers(stage) {
			continue
		}
		p.Items[i].Fate = Later
		if missing == "" && stage.Compare(steps.Stage(verb)) < 0 {
			missing = stage
		}
	}
	if missing == "" || verb.covers(steps.Prepare) {
		return nil
	}
	first := p.then(Verb(missing))
	first.Resume = missing == steps.Prepare && u.Started
	return &Refusal{
		Cause:    EarlierStage,
		Headline: fmt.Sprintf("%s is not complete for %s, so %s cannot start", missing, p.Request.To, verb),
		Evidence: Standing(p.Record),
		Offers:   []Offer{Advise("Complete it first", first), Advise("Or run all that is left", p.then(Upgrade))},
	}
}
