package checkpoint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file has the transitions that open, move and close an upgrade.

const maxSuperseded = 50

// NewUpgrade is a move from the applied version, or an installation if that is nil. It has no ID until it is identified.
func NewUpgrade(from *Applied, to version.Target) *Upgrade {
	u := &Upgrade{To: to, Steps: []Step{}}
	if from != nil {
		u.From = from.Target
		u.Superseded = supersede(from.Superseded, from.Target)
	}
	return u
}

// Identify gives a new upgrade its ID and its time of opening. It leaves an open one as it is.
func (u *Upgrade) Identify(stamp Stamp) {
	if u.ID == "" {
		u.ID = UpgradeID(RandomID())
		u.Opened = stamp.At
		if u.RollsBack() {
			u.Prepared = &stamp
		}
	}
}

// MoveTarget aims an open upgrade at another patch or revision.
func (u *Upgrade) MoveTarget(to version.Target) {
	u.Superseded = supersede(u.Superseded, u.To)
	u.To = to
	u.doubtGate()
	for i := range u.Steps {
		if u.Steps[i].ID.Stage() == steps.Apply {
			u.Steps[i].NoteParts(nil)
		}
	}
}

// NoteRoute records where the route ends of which the upgrade is a hop.
func (u *Upgrade) NoteRoute(goal version.Target, limits RouteLimits) {
	u.Through = goal
	u.Limits = limits
}

// NoteGivenValues records what a run has from --values.
func (u *Upgrade) NoteGivenValues(given steps.GivenValues) {
	u.GivenValues = given.Files > 0
	u.Given = given
}

// LeaveOut records a person's word that a migration of an earlier release need not run.
func (u *Upgrade) LeaveOut(id steps.ID) { u.LeftOut = append(u.LeftOut, id) }

// supersede adds a target to a bounded list of those that were left behind.
func supersede(list []version.Target, old version.Target) []version.Target {
	list = append(slices.DeleteFunc(slices.Clone(list), old.Is), old)
	return list[max(0, len(list)-maxSuperseded):]
}

// Forget removes the checkpoints that match.
func (u *Upgrade) Forget(match func(Step) bool) { u.Steps = slices.DeleteFunc(u.Steps, match) }

// Open makes a planned upgrade the open one, and logs what its plan decided.
func (r *Record) Open(u *Upgrade, events []Event, stamp Stamp) {
	r.Upgrade = u
	r.Last = nil
	for _, event := range events {
		r.Log(stamp, event)
	}
}

// Finish closes the open upgrade and moves the applied version. It is the only transition
// of an upgrade that does so, and it refuses while any step is unsettled.
func (r *Record) Finish(stamp Stamp) error {
	u := r.Upgrade
	if s := u.firstUnsettled(); s != nil {
		return fmt.Errorf("cannot record %s as applied: %s is %s", u.To, s.ID, s.State)
	}
	if len(u.Effects) > 0 {
		return fmt.Errorf("cannot record %s as applied: %s is in effect", u.To, u.Effects[0].Step)
	}
	if u.RollsBack() {
		r.finishRollback(stamp)
		return nil
	}
	applied := &Applied{
		Target:     u.To,
		At:         stamp.At,
		Since:      stamp.ServerAt,
		Left:       new(u.From.Version.String()),
		Terms:      u.Terms,
		ReliesOn:   u.ReliesOn,
		Steps:      r.appliedSteps(),
		Given:      r.GivenValues(),
		Source:     u.Source,
		Images:     u.Images,
		Previous:   r.Applied.withoutPrevious(),
		Unfinished: u.unfinishedMigrations(),
		Kept:       r.Applied.keptBeyond(u.To.Version),
	}
	for _, old := range u.Superseded {
		if old.Version.Compare(u.To.Version) == 0 && !old.Is(u.To) {
			applied.Superseded = append(applied.Superseded, old)
		}
	}
	r.Log(stamp, Event{Kind: EventApplied})
	r.Applied = applied
	r.Last = u
	r.Upgrade = nil
	return nil
}

// BeginAbort says that the upgrade is about to be closed, so that no peer starts in reliance on it.
func (u *Upgrade) BeginAbort() { u.Aborting = true }

// CancelAbort lets the upgrade go on after all.
func (u *Upgrade) CancelAbort() { u.Aborting = false }

// Abort closes the open upgrade and leaves the applied version where it is.
func (r *Record) Abort(reason string, stamp Stamp) {
	e := Event{Kind: EventAborted, Reason: reason}
	if r.Upgrade.Started {
		e.Detail = "the cluster was restored"
	}
	r.Log(stamp, e)
	if r.Upgrade.RollsBack() {
		r.abortRollback()
		return
	}
	r.Last = r.Upgrade
	r.Upgrade = nil
}

// NewBaseline is what a person's word makes the applied version. The release is nil if its folder is not at hand.
func NewBaseline(old *Applied, to version.Target, release *steps.Release) *Applied {
	applied := &Applied{Target: to, StepsUnknown: release == nil, Kept: old.keptBeyond(to.Version)}
	if release == nil {
		if old != nil && old.Version.Release() == to.Version.Release() {
			applied.Terms = old.Terms // Peers go on being held to them.
		}
		return applied
	}
	applied.Terms = release.Terms
	for _, s := range release.Steps {
		applied.Steps = append(applied.Steps, AppliedStep{
			ID:      s.ID,
			Digest:  s.Digest,
			Skipped: s.HasCondition(), // Nothing says whether it ever applied here.
			Kind:    s.Kind,
			Why:     Baselined,
			Own:     s.OwnDigest(),
		})
	}
	return applied
}

// Baseline sets the applied version on a person's word, and closes any open upgrade.
func (r *Record) Baseline(applied *Applied, reason string, stamp Stamp) {
	detail := ""
	if r.Applied != nil {
		detail = "replaces " + r.Applied.String()
	}
	if r.Upgrade != nil {
		detail += " and closes the upgrade to " + r.Upgrade.To.String()
	}
	r.baseline(applied, Event{Detail: detail, Reason: reason}, stamp)
}

// BaselineSalvaged is Baseline for a record that [Salvage] made.
func (r *Record) BaselineSalvaged(applied *Applied, reason string, stamp Stamp) {
	r.baseline(applied, Event{Detail: "replaces a corrupt record", Reason: reason}, stamp)
}

func (r *Record) baseline(applied *Applied, e Event, stamp Stamp) {
	e.Kind = EventBaseline
	e.Target = applied.Target
	applied.At = stamp.At
	applied.Since = stamp.ServerAt
	r.Applied = applied
	r.ValuesFor = ""
	r.Upgrade = nil
	r.Last = nil
	r.Log(stamp, e)
}

// RenameCluster corrects the name that every write has to give, on record.
func (r *Record) RenameCluster(name, reason string, stamp Stamp) {
	r.Log(stamp, Event{Kind: EventRenamed, Detail: fmt.Sprintf("the cluster, from %s to %s", cmp.Or(r.ValuesFor, r.ClusterName), name), Reason: reason})
	r.ClusterName = name
	r.ValuesFor = ""
}

// NoteValuesFor records the cluster's name that has chosen a file of values, if any has.
func (r *Record) NoteValuesFor(name string) { r.ValuesFor = cmp.Or(name, r.ValuesFor) }

// NameCluster records the name that every later write has to give.
func (r *Record) NameCluster(name string) { r.ClusterName = name }
