package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/version"
)

// This file keeps an upgrade from leaving a migration of an earlier release behind: one that a patch
// of the applied release has brought, or one of a release that the upgrade jumps over.

// ReleasesToRead lists the earlier releases that a decision needs whole. The tree is outlined up to the goal.
func ReleasesToRead(tree *steps.Tree, r *checkpoint.Record, goal version.Release) (list []version.Release) {
	if r.Applied == nil || r.Applied.Version.Release().Compare(goal) >= 0 {
		return nil
	}
	at := r.Applied.Version.Release()
	seen := r.SeenMigrations(r.Applied.Version)
	unseen := func(id steps.ID) bool {
		return !slices.ContainsFunc(seen, func(s checkpoint.AppliedStep) bool { return s.ID == id })
	}
	if folder := tree.Folder(at); folder != nil && (slices.ContainsFunc(folder.Migrations, unseen) || slices.ContainsFunc(seen, r.CameInPatch)) {
		list = append(list, at)
	}
	for _, folder := range tree.Between(at, goal) {
		if len(folder.Migrations) > 0 {
			list = append(list, folder.Version)
		}
	}
	return list
}

// leaving is a move out of the applied release.
type leaving struct {
	tree   *steps.Tree
	record *checkpoint.Record
	target *steps.Release // nil if it has no migrations, and has not been read
}

// unseen lists the migrations in the applied release's folder that the record has not seen, and that a patch would run.
func (l leaving) unseen() []steps.ID {
	applied := l.record.Applied
	release := l.tree.Known(applied.Version.Release())
	if release == nil || applied.StepsUnknown {
		return nil
	}
	return l.dueIn(release, []version.Version{applied.Version})
}

// hasSeen reports whether the record has a release's migration, under any name.
func (l leaving) hasSeen(release *steps.Release, step steps.Step) bool {
	return slices.ContainsFunc(l.record.SeenMigrations(release.Version.First()), func(s checkpoint.AppliedStep) bool {
		_, keepsName := release.Step(s.ID)
		return s.ID == step.ID || (!keepsName && s.Content() == step.Content())
	})
}

// jumped lists the migrations of the releases between.
func (l leaving) jumped() (ids []steps.ID) {
	origins := []version.Version{l.record.Applied.Version}
	for _, folder := range l.tree.Between(origins[0].Release(), l.target.Version) {
		if release := l.tree.Known(folder.Version); release != nil {
			ids = append(ids, l.dueIn(release, origins)...)
		}
		origins = append(origins, folder.Version.First())
	}
	return ids
}

// dueIn lists, with their release, those of its own migrations that would run from one of the origins, and whose work the target does not do.
func (l leaving) dueIn(release *steps.Release, origins []version.Version) (ids []steps.ID) {
	if l.target != nil && replaces(l.target.Folder, release.Version) {
		return nil
	}
	runs := map[steps.ID]bool{"": true}
	for _, step := range release.Steps {
		o := step.Options
		inRange := slices.ContainsFunc(origins, func(from version.Version) bool {
			return release.AllowsFrom(step, from) != expression.No && (o.From.IsZero() || o.From.Contains(from))
		})
		follows := runs[o.IfRan] || l.record.Applied.KeptOf(release.Version).Has(o.IfRan)
		runs[step.ID] = inRange && follows && (!isMigration(step.ID) || o.EveryUpgrade || !l.hasSeen(release, step))
		if runs[step.ID] && runsOnce(step) && !step.Common && !l.targetRuns(release, step) {
			ids = append(ids, step.ID.In(release.Version))
		}
	}
	return ids
}

// runsOnce reports a migration that has a lasting effect, and is not meant for every upgrade.
func runsOnce(step steps.Step) bool {
	return isMigration(step.ID) && !step.Options.EveryUpgrade && !step.InPair()
}

func replaces(target *steps.Folder, earlier version.Release) bool {
	return !target.Replaces.IsZero() && target.Replaces.Contains(earlier.First())
}

func (l leaving) targetRuns(release *steps.Release, step steps.Step) bool {
	return l.target != nil && slices.ContainsFunc(l.target.Steps, func(own steps.Step) bool {
		from := own.Options.From
		if !isMigration(own.ID) || !sameWork(l.target, own, release, step) {
			return false
		}
		return l.target.AllowsFrom(own, l.record.Applied.Version) == expression.Yes && (from.IsZero() || from.Contains(l.record.Applied.Version))
	})
}

// sameWork reports whether migrations of two releases have the same content, and read the same.
func sameWork(ofA *steps.Release, a steps.Step, ofB *steps.Release, b steps.Step) bool {
	return a.SameWork(b) && ofA.Data[a.ID] == ofB.Data[b.ID]
}

// jumpsOverMigrations reports whether a route passes a release by that has migrations which are not replaced.
func jumpsOverMigrations(tree *steps.Tree, from version.Version, stops []version.Version) bool {
	for _, stop := range stops {
		target := tree.Folder(stop.Release())
		for _, folder := range tree.Between(from.Release(), stop.Release()) {
			if len(folder.Migrations) > 0 && (target == nil || !replaces(target, folder.Version)) {
				return true
			}
		}
		from = stop
	}
	return false
}

// checkLeftBehind refuses an upgrade that would leave such migrations behind, unless a person leaves them out.
func (p *planner) checkLeftBehind() error {
	var unseen, jumped []steps.ID
	if applied := p.Record.Applied; applied != nil && applied.Version.Release() != p.Release.Version {
		l := leaving{tree: p.Tree, record: p.Record, target: p.Release}
		unseen = l.unseen()
		jumped = l.jumped()
	}
	if err := p.leaveOut(slices.Concat(unseen, jumped)); err != nil {
		return err
	}
	leftOut := func(id steps.ID) bool { return slices.Contains(p.Upgrade.LeftOut, id) }
	unseen = slices.DeleteFunc(unseen, leftOut)
	jumped = slices.DeleteFunc(jumped, leftOut)
	if len(unseen)+len(jumped) == 0 {
		return nil
	}
	return p.refuseLeftBehind(unseen, jumped)
}

// leaveOut records those of --skip that name a migration which would be left behind.
func (p *planner) leaveOut(behind []steps.ID) error {
	for _, typed := range p.Request.Skip {
		release, own, earlier := p.ofEarlierRelease(typed)
		id := own.In(release)
		_, targetHasIt := p.Release.Step(own)
		switch {
		case !earlier || slices.Contains(p.Upgrade.LeftOut, id):
		case slices.Contains(behind, id):
			p.Upgrade.LeaveOut(id)
			p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventSkipped, Step: id, Reason: p.Request.Reason})
		case p.Request.Whole != nil: // The same command resumes in mid-route, and serves clusters at different releases.
		case targetHasIt:
			return Usagef("--skip %s: this upgrade leaves no such migration behind; did you mean %s?", typed, own)
		default:
			p.warnf("this upgrade leaves no migration %s behind, so --skip does not apply to it", typed)
		}
	}
	return nil
}

func (p *planner) ofEarlierRelease(id steps.ID) (release version.Release, own steps.ID, earlier bool) {
	release, own, qualified := splitID(id)
	return release, own, qualified && release.Compare(p.Release.Version) < 0
}

func (p *planner) refuseLeftBehind(unseen, jumped []steps.ID) *Refusal {
	refusal := &Refusal{
		Cause:    LeftBehind,
		Headline: fmt.Sprintf("the upgrade to %s would leave migrations behind that have never run here", p.Request.To),
		Evidence: Standing(p.Record)[:1],
	}
	refusal.Evidence = append(refusal.Evidence, factsOf("not run yet", unseen)...)
	refusal.Evidence = append(refusal.Evidence, factsOf("jumped over", jumped)...)

	through := p.then(Upgrade).overRoute()
	visits, _ := everyStop(p.Tree, p.Record.Applied.Version, p.Request.To.Version)
	unreachable := slices.ContainsFunc(jumped, func(id steps.ID) bool {
		release, _, _ := splitID(id)
		return !slices.ContainsFunc(visits, func(v version.Version) bool { return v.Release() == release })
	})
	switch open := p.Record.Upgrade; {
	case unreachable:
	case open == nil:
		refusal.Offers = []Offer{Advise("Run them first", through)}
	case !open.Started:
		refusal.Offers = []Offer{Advise("Close the open upgrade, and run them first", AbortRequest{}, through)}
	}
	refusal.Offers = append(refusal.Offers,
		Advise("If this cluster does not need them, or you have run them by hand", p.skipping("not needed on this cluster", slices.Concat(unseen, jumped)...)))
	if len(jumped) > 0 {
		refusal.Offers = append(refusal.Offers,
			Advise(fmt.Sprintf(`If the migrations of %s do their work, say so with "replaces" in its release.yaml`, p.Release.Name)))
	}
	return refusal
}

// skipping is the run to offer that leaves some more steps out.
func (p *planner) skipping(reason string, ids ...steps.ID) Request {
	request := p.then(Upgrade)
	request.Reason = cmp.Or(request.Reason, reason)
	request.Skip = slices.Concat(request.Skip, ids)
	if request.Through {
		request = request.qualified(p.Release.Version)
	}
	return request
}

func factsOf(label string, ids []steps.ID) []Fact {
	const shown = 20
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = string(id)
	}
	return firstFacts(label, texts, shown)
}

// catchUp is the revision of the applied release that a route begins with, if that has migrations to run before the first stop.
func catchUp(tree *steps.Tree, r *checkpoint.Record, request Request, firstStop version.Release) (version.Target, bool) {
	at := r.Applied.Version.Release()
	if at.Compare(firstStop) >= 0 {
		return version.Target{}, false
	}
	unseen := leaving{tree: tree, record: r, target: tree.Known(firstStop)}.unseen()
	for _, typed := range request.Skip {
		release, own, _ := splitID(typed)
		unseen = slices.DeleteFunc(unseen, func(id steps.ID) bool { return id == own.In(release) })
	}
	if len(unseen) == 0 {
		return version.Target{}, false
	}
	return newRevision(r.Applied, tree.Known(at)), true
}
