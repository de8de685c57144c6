package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file cuts a request with --through into ordinary upgrades.

// Hops lists the upgrades that a request still has to make. It has a target, and the tree is outlined up to that.
// Where there is no route, the one hop is the request itself, which is then refused as usual.
func Hops(tree *steps.Tree, r *checkpoint.Record, request Request) ([]Request, error) {
	if !request.Through {
		return []Request{request}, nil
	}
	if err := refuseJump(tree, r, request); err != nil {
		return nil, err
	}
	var targets []version.Target
	var from version.Version
	goal := request.To.Version
	switch u := r.Upgrade; {
	case u != nil && u.To.Version.Release().Compare(goal.Release()) < 0:
		targets = append(targets, u.To)
		from = u.To.Version
	case u == nil && r.Applied != nil:
		from = r.Applied.Version
	}
	if !from.IsZero() {
		stops, found := everyStop(tree, from, goal)
		if !found {
			targets = nil
		}
		for _, stop := range stops {
			targets = append(targets, version.Target{Version: stop})
		}
	}
	targets = append(targets, request.To)
	if r.Upgrade == nil && r.Applied != nil {
		if revision, needed := catchUp(tree, r, request, targets[0].Version.Release()); needed {
			targets = slices.Insert(targets, 0, revision)
		}
	}
	var hops []Request
	for _, to := range targets {
		hop := request
		hop.To = to
		hop.Skip = nil
		hop.StopAfter = ""
		hop.Through = false
		hop.Whole = &request
		hops = append(hops, hop)
	}
	return hops, assignToHops(request, hops)
}

// everyStop lists the versions between two that lead through each of the tree's releases that can be entered and left again.
func everyStop(tree *steps.Tree, from, to version.Version) (stops []version.Version, found bool) {
	if tree.Folder(to.Release()) == nil {
		return nil, false
	}
	leading := leadingTo(tree, from, to.Release())
	at := from
	for _, folder := range tree.Between(from.Release(), to.Release()) {
		first := folder.Version.First()
		if _, leads := slices.BinarySearchFunc(leading, first, version.Version.Compare); !leads {
			continue
		}
		if there := shortestRoute(tree, at, first, true); there != nil {
			stops = append(stops, there...)
			at = first
		}
	}
	last := shortestRoute(tree, at, to, true)
	if last == nil {
		return nil, false
	}
	stops = append(stops, last...)
	// Where the next release asks for a patch, that is entered at once.
	var merged []version.Version
	for i, stop := range stops[:len(stops)-1] {
		if stop.Release() != stops[i+1].Release() {
			merged = append(merged, stop)
		}
	}
	return merged, true
}

// splitID takes the release off an id such as v1.3/migrate/10-x.sh.
func splitID(id steps.ID) (release version.Release, own steps.ID, qualified bool) {
	name, rest, _ := strings.Cut(strings.TrimSpace(string(id)), "/")
	v, err := version.Parse(name)
	if err != nil {
		return release, id, false
	}
	return v.Release(), steps.ID(rest), true
}

// overRoute is a request for one upgrade, with --through. The steps that it names stay those of its own release.
func (r Request) overRoute() Request {
	r.Through = true
	return r.qualified(r.To.Version.Release())
}

// qualified puts a release before those of the request's steps that have none.
func (r Request) qualified(release version.Release) Request {
	withRelease := func(id steps.ID) steps.ID {
		if _, _, qualified := splitID(id); qualified || id == "" {
			return id
		}
		return id.In(release)
	}
	r.StopAfter = withRelease(r.StopAfter)
	r.Skip = slices.Clone(r.Skip)
	for i, id := range r.Skip {
		r.Skip[i] = withRelease(id)
	}
	return r
}

// assignToHops gives each step of --skip and --stop-after to its hop. A step of a release that no hop leads to goes to the first hop past that.
func assignToHops(request Request, hops []Request) error {
	find := func(flag string, id steps.ID) (*Request, steps.ID, error) {
		release, own, qualified := splitID(id)
		if !qualified {
			return nil, "", Usagef("with --through, %s takes a step with its release, such as %s/%s", flag, request.To.Version.Release(), id)
		}
		i := slices.IndexFunc(hops, func(hop Request) bool { return hop.To.Version.Release().Compare(release) >= 0 })
		switch {
		case i >= 0 && hops[i].To.Version.Release() == release:
			return &hops[i], own, nil
		case i >= 0 && flag == "--skip":
			return &hops[i], id, nil
		}
		return nil, "", Usagef("%s %s: no upgrade that is left leads to %s", flag, id, release)
	}
	for _, id := range request.Skip {
		hop, own, err := find("--skip", id)
		if err != nil {
			return err
		}
		hop.Skip = append(hop.Skip, own)
	}
	if request.StopAfter == "" {
		return nil
	}
	hop, own, err := find("--stop-after", request.StopAfter)
	if err != nil {
		return err
	}
	hop.StopAfter = own
	return nil
}

// findOwnStep finds a step of the target's release, whose name may stand before it.
func (p *planner) findOwnStep(typed steps.ID) (steps.ID, error) {
	if release, own, qualified := splitID(typed); qualified && release == p.Release.Version {
		typed = own
	}
	return findStep(typed, p.Release.IDs())
}

// goal is where the route ends of which the upgrade is a hop. It is zero if that is the last one, or there is none.
func (p *planner) goal() version.Target {
	switch whole := p.Request.Whole; {
	case whole != nil && whole.To != p.Request.To && whole.To.Version.Release() != p.Request.To.Version.Release():
		return whole.To
	case whole == nil && p.Upgrade != nil:
		return p.Upgrade.Through
	}
	return version.Target{}
}

// noteRoute records what status has to know to offer the same command.
func (p *planner) noteRoute() {
	whole := p.Request.Whole
	if whole == nil {
		return
	}
	var limits checkpoint.RouteLimits
	if !p.goal().Version.IsZero() {
		limits.Skip = whole.Skip
		if len(whole.Skip) > 0 {
			limits.Reason = whole.Reason
		}
		if p.Request.StopAfter == "" {
			limits.StopAfter = whole.StopAfter
		}
	}
	p.Upgrade.NoteRoute(p.goal(), limits)
}

func recordedRoute(u *checkpoint.Upgrade) Request {
	return Request{Verb: Upgrade, To: u.Through, Through: true, Skip: u.Limits.Skip, Reason: u.Limits.Reason, StopAfter: u.Limits.StopAfter}
}

// refuseJump keeps --through from finishing an open upgrade that passes releases by.
func refuseJump(tree *steps.Tree, r *checkpoint.Record, request Request) error {
	u := r.Upgrade
	if u == nil || u.From.Version.IsZero() {
		return nil
	}
	stops, _ := everyStop(tree, u.From.Version, u.To.Version)
	if len(stops) == 0 {
		return nil
	}
	refusal := &Refusal{
		Cause:    NoPath,
		Headline: fmt.Sprintf("the open upgrade to %s jumps over %s, which --through would visit", u.To, stops[0].Release()),
		Evidence: Standing(r),
		Offers:   []Offer{Advise("To finish it without those migrations", Request{Verb: Upgrade, To: u.To})},
	}
	if !u.Started {
		refusal.Offers = append([]Offer{Advise("Close it, and take the whole route", AbortRequest{}, request)}, refusal.Offers...)
	}
	return refusal
}

// GoesOn reports whether another hop follows the plan.
func (p *Plan) GoesOn() bool {
	return p.Request.Whole != nil && Has[Finish](p) && p.Request.To.Version.Release() != p.Request.Whole.To.Version.Release()
}

// UnfinishedRoute is where a route leads that has stopped between two of its upgrades, or is zero.
func UnfinishedRoute(r *checkpoint.Record) version.Target {
	if u := r.AppliedUpgrade(); u != nil && r.Upgrade == nil {
		return u.Through
	}
	return version.Target{}
}

// AsIfApplied is a record as it will stand once a plan has been carried out, as far as the next hop's plan depends on it.
func AsIfApplied(r *checkpoint.Record, p *Plan) *checkpoint.Record {
	after := r.Clone()
	after.Baseline(checkpoint.NewBaseline(nil, p.Request.To, p.Release), "", checkpoint.Stamp{})
	return after
}
