package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file decides whether a run may open or resume an upgrade, and in which mode.

func (p *planner) needRelease() error {
	if p.Release != nil {
		return nil
	}
	return Usagef("%s has no folder for %s", p.Tree.Dir, p.Request.To.Version.Release())
}

// start plans a new upgrade.
func (p *planner) start() error {
	r := p.Record
	to := p.Request.To
	opened := checkpoint.Event{Kind: checkpoint.EventOpened, Detail: "installation", Reason: p.Request.Reason}
	if r.Applied == nil && !p.Request.Install {
		return noRecord(r, p.Request)
	}
	if r.Applied != nil {
		if err := p.checkPath(); err != nil {
			return err
		}
		if err := p.checkSuperseded(r.Applied.Superseded); err != nil {
			return err
		}
		opened.Detail = "from " + r.Applied.String()
	}
	if err := p.needRelease(); err != nil {
		return err
	}
	if !p.Request.Verb.covers(steps.Prepare) {
		return &Refusal{
			Cause:    EarlierStage,
			Headline: fmt.Sprintf("the upgrade to %s has not been prepared", to),
			Evidence: Standing(r),
			Offers:   []Offer{Advise("Prepare it first", p.then(Prepare))},
		}
	}
	onceInARelease := func(s steps.Step) bool { return isMigration(s.ID) && !s.Options.EveryUpgrade }
	isPatch := r.Applied != nil && r.Applied.Version.Release() == to.Version.Release()
	if isPatch && r.Applied.StepsUnknown && slices.ContainsFunc(p.Release.Steps, onceInARelease) {
		return &Refusal{
			Cause:    MigrationsUnknown,
			Headline: fmt.Sprintf("the record cannot tell which migrations of %s have run", p.Release.Name),
			Evidence: append(Standing(r), Fact{Label: "baseline", Text: "was recorded without that release's folder"}),
			Offers:   []Offer{baselineAgain(r.Applied)},
		}
	}
	p.Mode = Start
	p.Upgrade = checkpoint.NewUpgrade(r.Applied, to)
	p.Events = append(p.Events, opened)
	return nil
}

// baselineAgain asks for the tree of that time. The one at hand may have migrations that are new in a patch, and a baseline with it would count those as run.
func baselineAgain(applied *checkpoint.Applied) Offer {
	return Advise(fmt.Sprintf("Record it again with the tree as it was at %s, in place of %s", applied, SomeTree),
		BaselineRequest{To: applied.Target, Replace: true, Reason: "list its migrations", Dir: SomeTree})
}

func isMigration(id steps.ID) bool { return id.Stage() == steps.Migrate }

// resume plans the rest of the open upgrade.
func (p *planner) resume() (err error) {
	u := p.Record.Upgrade.Clone()
	if p.Request.To.Names(u.To) {
		p.Request.To = u.To
		p.Mode, err = p.sameTargetMode(u)
	} else {
		p.Mode, err = p.movedTargetMode(u)
	}
	if err != nil {
		return err
	}
	if p.Mode.movesTarget() {
		p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventMoved, Detail: "from " + u.To.String(), Reason: p.Request.Reason})
		u.MoveTarget(p.Request.To)
	}
	if u.Aborting {
		u.CancelAbort()
		p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventInterrupted, Detail: "an abort did not finish; the upgrade goes on"})
	}
	p.Upgrade = u
	return nil
}

// acceptsPartial reports whether the request may run prepare on an upgrade that has changed the cluster.
func (r Request) acceptsPartial() bool { return r.Resume || r.Verb == Upgrade }

func (p *planner) sameTargetMode(u *checkpoint.Upgrade) (Mode, error) {
	prepares := p.Request.Verb.covers(steps.Prepare)
	lacksEdits := len(p.Checkout.unedited(u, p.Workspace)) > 0
	if prepares && u.Started && !lacksEdits && !p.Request.acceptsPartial() {
		return "", unfinished(p.Record, p.Request)
	}
	if err := p.needRelease(); err != nil {
		return "", err
	}
	switch {
	case !prepares:
		return Resume, nil
	case lacksEdits || (u.Prepared != nil && len(p.Checkout.Recommitted) > 0):
		return Replay, nil
	case u.Prepared == nil && (!u.Started || p.hasEdits(u)):
		// A pass of prepare that stopped starts over: its edits may have gone with its workspace.
		return PrepareAgain, nil
	case !u.Started && (!p.Request.acceptsPartial() || prepareChanged(u, p.Release)):
		return PrepareAgain, nil
	}
	return Resume, nil
}

func (p *planner) movedTargetMode(u *checkpoint.Upgrade) (Mode, error) {
	to := p.Request.To.Version
	if to.Release() != u.To.Version.Release() || to.Compare(u.To.Version) < 0 {
		return "", unfinished(p.Record, p.Request)
	}
	if !p.Request.Verb.covers(steps.Prepare) || (u.Started && !p.Request.acceptsPartial()) {
		refusal := unfinished(p.Record, p.Request)
		refusal.Offers = append(refusal.Offers, Advise("Or move its target", p.then(Upgrade)))
		return "", refusal
	}
	if err := p.needRelease(); err != nil {
		return "", err
	}
	// Once the cluster has changed, prepare's checks may no longer pass. It runs again only for its edits.
	if u.Started && !p.hasEdits(u) {
		return Move, p.checkSuperseded(u.Superseded)
	}
	return MoveAndPrepare, p.checkSuperseded(u.Superseded)
}

// hasEdits reports whether prepare edits the workspace, as far as is declared or has been seen.
func (p *planner) hasEdits(u *checkpoint.Upgrade) bool {
	return p.Workspace.Files != nil || len(u.Edits) > 0
}

// checkSuperseded refuses a target that a later revision has replaced, unless the request asks to go back, and says why.
func (p *planner) checkSuperseded(superseded []version.Target) error {
	allowed := p.Request.GoBack && p.Request.Reason != ""
	if allowed || !slices.ContainsFunc(superseded, p.Request.To.Is) {
		return nil
	}
	back := p.then(Upgrade)
	back.GoBack = true
	back.Reason = cmp.Or(back.Reason, "going back to an earlier revision")
	return &Refusal{
		Cause:    Superseded,
		Headline: fmt.Sprintf("%s has been superseded by a later revision", p.Request.To),
		Evidence: Standing(p.Record),
		Offers:   []Offer{Advise("If you mean to go back to it, say why", back)},
	}
}

func prepareChanged(u *checkpoint.Upgrade, release *steps.Release) bool {
	for _, s := range release.Steps {
		if s.ID.Stage() == steps.Prepare && u.Step(s.ID) == nil {
			return true
		}
	}
	return slices.ContainsFunc(u.Steps, func(recorded checkpoint.Step) bool {
		s, _ := release.Step(recorded.ID)
		return recorded.ID.Stage() == steps.Prepare && drifted(recorded, s.Digest)
	})
}
