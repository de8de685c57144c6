// Package plan makes every decision and does no I/O: from a tree, records and a request it
// returns a plan or a refusal. The plan, status and run commands all go through it.
package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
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
	To      version.Target
	Release *steps.Release
	// Upgrade is the record's open upgrade as the run begins. It is nil when To is already
	// applied, and has no ID when the run opens it.
	Upgrade  *checkpoint.Upgrade
	Items    []Item
	Prepares bool // the run completes prepare
	Applies  bool // the run records the version
	// Replays is set when prepare runs only to bring its edits to this workspace.
	Replays  bool
	Events   []checkpoint.Event
	Warnings []string
}

// Steps lists the steps to run in the given stages.
func (p *Plan) Steps(stages ...steps.Stage) []steps.Step {
	var list []steps.Step
	for _, item := range p.Items {
		if item.Fate == Run && slices.Contains(stages, item.Step.ID.Stage()) {
			list = append(list, item.Step)
		}
	}
	return list
}

// Departs reports whether the run goes beyond prepare.
func (p *Plan) Departs() bool { return p.Applies || len(p.Steps(steps.Migrate, steps.Apply)) > 0 }

// Idle reports whether the run has nothing to run or to record.
func (p *Plan) Idle() bool { return !p.Prepares && !p.Departs() && len(p.Events) == 0 }

type planner struct {
	tree      *steps.Tree
	record    *checkpoint.Record
	request   Request
	workspace steps.Workspace

	Plan
	moved     bool // the open upgrade's target changes
	reprepare bool // prepare runs from its first step
}

// Decide plans a run. Its errors are [Refusal]s and [UsageError]s. It changes none of its arguments.
func Decide(tree *steps.Tree, r *checkpoint.Record, request Request, workspace steps.Workspace) (*Plan, error) {
	p := &planner{tree: tree, record: r, request: request, workspace: workspace}
	if err := CheckCluster(r, request.ClusterName); err != nil {
		return nil, err
	}
	if err := p.chooseTarget(); err != nil {
		return nil, err
	}
	p.Release = tree.Release(p.To.Version.Release())
	if r.Phase() == checkpoint.Current && p.To.Names(r.Applied.Target) {
		p.To = r.Applied.Target
		p.warnIfChanged()
		return &p.Plan, nil
	}
	enter := p.open
	if r.Upgrade != nil {
		enter = p.resume
	}
	for _, decide := range []func() error{enter, p.adoptTerms, p.judgeWorkspace, p.merge, p.scope} {
		if err := decide(); err != nil {
			return nil, err
		}
	}
	return &p.Plan, nil
}

func (p *planner) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *planner) chooseTarget() error {
	r := p.record
	switch p.To = p.request.To; {
	case !p.To.Version.IsZero():
	case r.Upgrade != nil:
		p.To.Version = r.Upgrade.To.Version
	case !p.workspace.Version.IsZero():
		p.To.Version = p.workspace.Version
	case r.Applied == nil && !p.request.Install:
		return noRecord(r, p.tree, p.To)
	case !p.request.Verb.covers(steps.Prepare):
		return notOpen(r)
	default:
		return Usagef("no upgrade is open, so say where to go with --to VERSION")
	}
	return nil
}

func (p *planner) needRelease() error {
	if p.Release != nil {
		return nil
	}
	return Usagef("%s has no folder for %s", p.tree.Dir, p.To.Version.Release())
}

// open plans a new upgrade.
func (p *planner) open() error {
	r := p.record
	u := &checkpoint.Upgrade{To: p.To}
	if r.Applied == nil && !p.request.Install {
		return noRecord(r, p.tree, p.To)
	}
	if r.Applied != nil {
		if err := checkPath(p.tree, r, p.To); err != nil {
			return err
		}
		if err := p.checkSuperseded(r.Applied.Superseded); err != nil {
			return err
		}
		u.From, u.Superseded = r.Applied.Target, checkpoint.Supersede(r.Applied.Superseded, r.Applied.Target)
	}
	if err := p.needRelease(); err != nil {
		return err
	}
	if !p.request.Verb.covers(steps.Prepare) {
		var install []string
		if r.Applied == nil {
			install = []string{"--install"}
		}
		return &Refusal{
			Cause:    EarlierStage,
			Headline: fmt.Sprintf("the upgrade to %s has not been prepared", p.To),
			Evidence: Standing(r),
			Ways:     []Way{way("Prepare it first", toward(Prepare, p.To, install...))},
		}
	}
	if p.patches() && r.Applied.Unlisted && slices.ContainsFunc(p.Release.IDs(), isMigration) {
		return &Refusal{
			Cause:    Unlisted,
			Headline: fmt.Sprintf("the record cannot tell which migrations of %s have run", p.Release.Name),
			Evidence: append(Standing(r), Fact{Label: "baseline", Text: "was recorded without that release's folder"}),
			Ways: []Way{way("With the tree of the applied version, have its migrations count as seen",
				withRevision(Command{"baseline", r.Applied.Version.String(), "--replace", "--reason", "list the migrations that have run"}, r.Applied.Target))},
		}
	}
	opened := checkpoint.Event{Kind: checkpoint.EventOpened, Detail: "installation", Reason: p.request.Reason}
	if r.Applied != nil {
		opened.Detail = "from " + r.Applied.String()
	}
	p.Upgrade, p.reprepare, p.Events = u, true, append(p.Events, opened)
	return nil
}

func isMigration(id steps.ID) bool { return id.Stage() == steps.Migrate }

// patches reports whether the upgrade stays within the applied release.
func (p *planner) patches() bool {
	return p.record.Applied != nil && p.record.Applied.Version.Release() == p.To.Version.Release()
}

// resume plans the rest of the open upgrade.
func (p *planner) resume() error {
	u := p.record.Upgrade.Clone()
	prepares := p.request.Verb.covers(steps.Prepare)
	resumes := p.request.Resume || p.request.Verb == Upgrade
	lacking := len(unprepared(u, p.workspace)) > 0

	if p.To.Names(u.To) {
		p.To = u.To
	} else {
		if p.To.Version.Release() != u.To.Version.Release() || p.To.Version.Compare(u.To.Version) < 0 {
			return unfinished(p.record)
		}
		p.moved = true
	}
	if (prepares && u.Started && !resumes && (p.moved || !lacking)) || (p.moved && !prepares) {
		refusal := unfinished(p.record)
		if p.moved {
			refusal.Ways = append(refusal.Ways, way("Or move its target", toward(Upgrade, p.To)))
		}
		return refusal
	}
	if err := p.needRelease(); err != nil {
		return err
	}
	if p.moved {
		if err := p.checkSuperseded(u.Superseded); err != nil {
			return err
		}
		p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventMoved, Detail: "from " + u.To.String(), Reason: p.request.Reason})
		u.To, u.Superseded = p.To, checkpoint.Supersede(u.Superseded, u.To)
	}

	switch {
	case !prepares:
	case lacking:
		p.reprepare, p.Replays = true, !p.moved
	case u.Started:
		p.reprepare = p.moved && p.workspace.Files != nil
	default:
		p.reprepare = u.Prepared == nil || !resumes || p.moved || prepareChanged(u, p.Release)
	}
	// A pass of prepare that stopped starts over: its edits may have gone with its workspace.
	p.reprepare = p.reprepare || (prepares && u.Prepared == nil && p.workspace.Files != nil)
	if u.Aborting {
		u.Aborting = false
		p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventInterrupted, Detail: "an abort did not finish; the upgrade goes on"})
	}
	p.Upgrade = u
	return nil
}

func (p *planner) checkSuperseded(superseded []version.Target) error {
	if p.request.Reason != "" || !slices.ContainsFunc(superseded, p.To.Is) {
		return nil
	}
	return &Refusal{
		Cause:    Superseded,
		Headline: fmt.Sprintf("%s has been superseded by a later revision", p.To),
		Evidence: Standing(p.record),
		Ways:     []Way{way("If you mean to go back to it, say why", toward(Upgrade, p.To, "--reason", "going back to an earlier revision"))},
	}
}

// scope limits the plan to the command's stages, and refuses while an earlier one is incomplete.
func (p *planner) scope() error {
	verb, u := p.request.Verb, p.Upgrade
	var missing steps.Stage
	if u.Prepared == nil {
		missing = steps.Prepare
	}
	for i, item := range p.Items {
		stage := item.Step.ID.Stage()
		if item.Fate != Run || verb.covers(stage) {
			continue
		}
		if p.Items[i].Fate = Later; missing == "" && stage.Compare(steps.Stage(verb)) < 0 {
			missing = stage
		}
	}
	if missing != "" && !verb.covers(steps.Prepare) {
		first := toward(Verb(missing), p.To)
		if missing == steps.Prepare && u.Started {
			first = append(first, "--resume")
		}
		return &Refusal{
			Cause:    EarlierStage,
			Headline: fmt.Sprintf("%s is not complete for %s, so %s cannot start", missing, p.To, verb),
			Evidence: Standing(p.record),
			Ways:     []Way{way("Complete it first", first), way("Or run all that is left", toward(Upgrade, p.To))},
		}
	}
	p.Prepares = verb.covers(steps.Prepare) && (p.reprepare || u.Prepared == nil || len(p.Steps(steps.Prepare)) > 0)
	p.Applies = verb.covers(steps.Apply)
	return p.judgeConfigVersion()
}

func (p *planner) warnIfChanged() {
	if p.Release == nil || p.record.Applied.Unlisted {
		return
	}
	if changes := changesSince(p.record.Applied, p.Release, func(steps.ID) bool { return true }); len(changes) > 0 {
		p.warnf("the tree has changed since %s was applied (%s); a later patch or --revision would run it", p.To, summarize(changes))
	}
}
