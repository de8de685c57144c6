package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file decides from the record alone whether there is a way back, and where it leads.

// WayBack is a rollback that is being planned. [FindWayBack] begins it, [WayBack.Join] gives it its steps, and [DecideRollback] ends it.
type WayBack struct {
	Abandoned *checkpoint.Upgrade
	To        version.Target
	// Earlier is nil until [WayBack.Trust] if the record does not have that version's steps.
	Earlier *checkpoint.Applied
	// Previous says where the earlier release is, if not in the tree at hand.
	Previous string

	record   *checkpoint.Record
	request  Request
	recorded checkpoint.Rollback
	keep     []steps.ID
	restored bool

	abandoned, earlier *steps.Release
	migrations         []Verdict
	pairs              []borrowedPair
	// skips says why steps of the earlier release are left out.
	skips    map[steps.ID]string
	warnings []string
}

// PreviousValues are the files of that flag.
func (w *WayBack) PreviousValues() []string { return w.request.PreviousValues }

// open is the rollback that is resumed, or nil.
func (w *WayBack) open() *checkpoint.Upgrade {
	if w.record.Upgrade.RollsBack() {
		return w.record.Upgrade
	}
	return nil
}

// FindWayBack returns nil if the cluster is where the request leads.
func FindWayBack(r *checkpoint.Record, request Request) (*WayBack, error) {
	if r.Phase() == checkpoint.Unknown {
		return nil, noRecord(r, Request{})
	}
	back := r.WayBack()
	if request.Restored && !back.Restored {
		back.Keep = nil // What earlier runs have kept has gone with the data.
	}
	w := &WayBack{
		Abandoned: back.Abandoned,
		Previous:  cmp.Or(request.Previous, back.Previous),
		record:    r,
		request:   request,
		recorded:  back,
		keep:      slices.Clone(back.Keep),
		restored:  back.Restored || request.Restored,
	}
	if back.Abandoned != nil {
		w.To = back.Abandoned.From
	}
	if back.Earlier != nil && !back.Earlier.StepsUnknown {
		w.Earlier = back.Earlier
	}
	if w.isThere() {
		return nil, nil
	}
	if err := cmp.Or(w.checkTarget(), w.checkOpening()); err != nil {
		return nil, err
	}
	return w, w.addKept(request.Keep)
}

// isThere makes a rollback safe to repeat: without a target, a second one does not go further back.
func (w *WayBack) isThere() bool {
	r := w.record
	to := w.request.To
	switch {
	case r.Upgrade != nil:
		return false
	case r.Applied.RolledBack != nil:
		return to.Version.IsZero() || to.Names(r.Applied.Target)
	}
	return to.Names(r.Applied.Target) && !to.Names(w.To)
}

func (w *WayBack) refuse(headline string, offers ...Offer) *Refusal {
	return &Refusal{Cause: NoWayBack, Headline: headline, Evidence: Standing(w.record), Offers: offers}
}

// again is the request, to be offered.
func (w *WayBack) again() Request {
	again := w.request
	if w.open() == nil {
		again.Reason = cmp.Or(again.Reason, goingBack(w.To).Reason)
	}
	return again
}

// goingBack is the rollback to offer to a person who has asked for something else.
func goingBack(to version.Target) Request {
	return Request{Verb: Rollback, Reason: "go back to " + to.String()}
}

func (w *WayBack) checkTarget() error {
	r := w.record
	u := r.Upgrade
	byHand := []Offer{
		Advise("See how the cluster got here", Words{"history"}),
		Advise("Only once you have brought it back by hand, with the version that really runs in place of "+SomeVersion,
			BaselineRequest{Replace: true, Reason: "brought back by hand"}),
	}
	switch {
	case u != nil && !u.Started && !u.RollsBack():
		return w.refuse(fmt.Sprintf("%s has not changed the cluster, so there is nothing to roll back", u.Title()), Advise("Close it", AbortRequest{}))
	case w.Abandoned == nil:
		return w.refuse(fmt.Sprintf("the record knows no upgrade that has led to %s, as after a baseline", r.Applied), byHand...)
	case w.To.Version.IsZero() && u != nil:
		removed := Advise("Or, once you have removed what it has made, say so", AbortRequest{Restored: true, Reason: SomeRestore})
		return w.refuse(fmt.Sprintf("%s is a first installation, so there is no version to go back to", u.To), append(Next(r, Request{}), removed)...)
	case w.To.Version.IsZero():
		return w.refuse(fmt.Sprintf("%s was a first installation, so there is no version to go back to", r.Applied), byHand[0])
	case u == nil && r.Applied.RolledBack != nil && len(r.Applied.Kept) > 0:
		return w.refuse(fmt.Sprintf("migrations of %s are still in place, and nothing says that %s works with them", r.Applied.RolledBack.From, w.To), byHand...)
	case w.request.To.Version.IsZero() || w.request.To.Names(w.To):
		return nil
	}
	again := w.again()
	again.To = w.To
	return w.refuse(fmt.Sprintf("a rollback goes one upgrade back, which leads to %s and not to %s", w.To, w.request.To), Advise("To go there", again))
}

func (w *WayBack) checkOpening() error {
	r := w.record
	again := w.again()
	switch {
	case w.open() != nil || w.Abandoned == nil:
		return nil
	case r.Last != nil && r.AppliedUpgrade() == nil && w.request.To.Version.IsZero():
		again.To = w.To
		return w.refuse(fmt.Sprintf("%s was aborted, so the cluster is at %s already", r.Last.Title(), r.Applied),
			Advise(fmt.Sprintf("Only if you mean to go further back, to %s", w.To), again))
	case w.Earlier == nil && w.Previous == "":
		again.Previous = SomeTree
		refusal := w.refuse(fmt.Sprintf("the record cannot tell which steps and values %s was applied with", w.To),
			Advise(fmt.Sprintf("Give the tree as it was at %s, as a folder, a package or git:COMMIT, in place of %s", w.To, SomeTree), again))
		refusal.Cause = OtherTree
		return refusal
	}
	return nil
}

// addKept checks the ids of --keep.
func (w *WayBack) addKept(typed []steps.ID) error {
	var known []steps.ID
	for _, s := range w.Abandoned.Steps {
		if isMigration(s.ID) {
			known = append(known, s.ID)
		}
	}
	for _, one := range typed {
		if release, own, qualified := splitID(one); qualified && release == w.Abandoned.To.Version.Release() {
			one = own
		}
		id, err := findStep(one, known)
		if err != nil {
			return Usagef("--keep takes a migration of %s, and %v", w.Abandoned.To, err)
		}
		if !slices.Contains(w.keep, id) {
			w.keep = append(w.keep, id)
		}
	}
	return nil
}

// Trust takes a person's word that a release is the one that was applied, where the record cannot tell.
func (w *WayBack) Trust(earlier *steps.Release) {
	w.Earlier = w.record.Trusted(w.Abandoned, earlier)
}

// RestoredAfterwards lists the kept migrations whose work a person has taken back by restoring the data, once the rollback had ended.
// Each id has its release before it.
func RestoredAfterwards(r *checkpoint.Record, request Request) (ids []steps.ID) {
	if !request.Restored || r.Phase() != checkpoint.Current || (!request.To.Version.IsZero() && !request.To.Names(r.Applied.Target)) {
		return nil
	}
	back := r.Applied.RolledBack
	for _, kept := range r.Applied.Kept {
		if (back == nil && r.WayBack().Abandoned != nil) || (back != nil && back.From.Version.Release() != kept.By.Release()) {
			continue
		}
		for _, s := range kept.Steps {
			id := s.ID.In(kept.By.Release())
			if !slices.ContainsFunc(request.Keep, func(typed steps.ID) bool { return strings.HasSuffix("/"+string(id), "/"+string(typed)) }) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
