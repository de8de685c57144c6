package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// checkPath judges a move from the applied version.
func (p *planner) checkPath() error {
	tree := p.Tree
	r := p.Record
	to := p.Request.To
	from := r.Applied.Version
	evidence := append(Standing(r), Fact{Label: "asked", Text: to.String()})
	if to.Version.Compare(from) < 0 {
		return downgrade(r, to, evidence)
	}
	goal := to.Version.Release()
	if Enters(tree, from, goal) {
		return nil
	}
	if release := tree.Folder(goal); release != nil && !release.From.IsZero() {
		evidence = append(evidence, Fact{Label: "entered", Text: "only from " + release.From.String()})
	}
	refusal := &Refusal{Cause: NoPath, Headline: fmt.Sprintf("%s cannot be reached from %s in one upgrade", to, from), Evidence: evidence}
	stops := route(tree, from, to.Version)
	if stops == nil {
		refusal.Offers = []Offer{Advise("No release in this tree leads there. To list its releases", Words{"validate"})}
		return refusal
	}
	visits, hasEveryStop := everyStop(tree, from, to.Version)
	if hasEveryStop && jumpsOverMigrations(tree, from, stops) {
		stops = slices.Concat(visits, []version.Version{to.Version})
	}
	var commands []Command
	for _, stop := range stops[:len(stops)-1] {
		commands = append(commands, Request{Verb: Upgrade, To: version.Target{Version: stop}})
	}
	refusal.Offers = []Offer{Advise("Take this route", append(commands, p.then(Upgrade))...)}
	if hasEveryStop {
		refusal.Offers = append(refusal.Offers, Advise("Or every release on the way, in one command", p.then(Upgrade).overRoute()))
	}
	for _, stop := range stops {
		if tree.Folder(stop.Release()) == nil {
			text := fmt.Sprintf("%s has no folder for %s", tree.Dir, stop.Release())
			refusal.Evidence = append(refusal.Evidence, Fact{Label: "missing", Text: text})
			refusal.Offers[0].Advice = "With a tree that has the missing folders, take this route"
		}
	}
	lacksFolders := len(refusal.Evidence) > len(evidence)
	hasBothEnds := tree.Folder(goal) != nil && tree.Folder(from.Release()) != nil
	if lacksFolders && hasBothEnds && tree.Settings.Follow != steps.FollowTree {
		const advice = `If there are no such releases, add "follow: tree" to step.yaml, so that each release follows the one before it in the tree`
		refusal.Offers = append(refusal.Offers, Advise(advice))
	}
	return refusal
}

// downgrade offers the rollback first only if that leads where the request does.
func downgrade(r *checkpoint.Record, to version.Target, evidence []Fact) *Refusal {
	offers := []Offer{Advise("To see how the cluster got here", Words{"history"})}
	switch last := r.WayBack().Abandoned; {
	case last == nil || last.From.Version.IsZero():
	case to.Names(last.From):
		offers = append(rollbackOffer(r, to, "To take the last upgrade back"), offers...)
	case r.Applied.RolledBack == nil:
		offers = append(offers, rollbackOffer(r, last.From, fmt.Sprintf("To take the last upgrade back, which leads only to %s", last.From))...)
	}
	return &Refusal{
		Cause:    Downgrade,
		Headline: fmt.Sprintf("%s is older than the applied version, and an upgrade never goes back", to),
		Evidence: evidence,
		Offers: append(offers, Advise("Only if the record is wrong, with the version that really runs in place of "+SomeVersion,
			BaselineRequest{Replace: true, Reason: "replace the record"})),
	}
}

// Enters reports whether one upgrade leads from a version into a release.
func Enters(tree *steps.Tree, from version.Version, to version.Release) bool {
	at := from.Release()
	folder := tree.Folder(to)
	switch {
	case at == to:
		return true
	case folder != nil && !folder.From.IsZero():
		return folder.From.Contains(from)
	case to == version.Release{Major: at.Major, Minor: at.Minor + 1}:
		return true
	case to.Compare(at) < 0 || len(tree.Between(at, to)) > 0:
		return false
	case tree.Settings.Follow == steps.FollowTree && folder != nil && tree.Folder(at) != nil:
		return true
	case at.Minor == december && to == version.Release{Major: at.Major + 1, Minor: 1}:
		// With a short year, only the month's leading zero tells 25.01 from a plain v25.1.
		return at.IsYear() || (folder != nil && strings.Contains(folder.Name, ".01"))
	}
	return to == version.Release{Major: at.Major + 1}
}

// Origins lists, for each release of the tree before a version's, the first of its versions from which one upgrade leads there.
// The version's own release has been read, and the earlier ones outlined. A jump over migrations would be refused, so it counts only if nothing else leads there.
func Origins(tree *steps.Tree, to version.Version) (origins []version.Version) {
	for _, folder := range tree.Folders {
		for _, v := range append([]version.Version{folder.Version.First()}, tree.Folder(to.Release()).From.Floors()...) {
			if v.Release() == folder.Version && folder.Version.Compare(to.Release()) < 0 && Enters(tree, v, to.Release()) {
				origins = append(origins, v)
				break
			}
		}
	}
	sound := slices.DeleteFunc(slices.Clone(origins), func(v version.Version) bool { return jumpsOverMigrations(tree, v, []version.Version{to}) })
	if len(sound) > 0 {
		return sound
	}
	return origins
}

// OriginOutside is the minor version before a version's, if one upgrade leads from there. Else it is zero.
func OriginOutside(tree *steps.Tree, to version.Version) version.Version {
	goal := to.Release()
	before := version.Release{Major: goal.Major, Minor: goal.Minor - 1}
	for _, v := range append([]version.Version{before.First()}, tree.Folder(goal).From.Floors()...) {
		if goal.Minor > 0 && v.Release() == before && Enters(tree, v, goal) {
			return v
		}
	}
	return version.Version{}
}

const december = 12

// route finds the fewest upgrades that lead to a version, or nil. It keeps to the tree's
// releases if it can, and else names the minor versions that the tree lacks.
func route(tree *steps.Tree, from, to version.Version) []version.Version {
	if stops := shortestRoute(tree, from, to, true); stops != nil {
		return stops
	}
	return shortestRoute(tree, from, to, false)
}

// shortestRoute is nil if there is none. With inTree, it stops only at the tree's releases on its way.
func shortestRoute(tree *steps.Tree, from, to version.Version, inTree bool) []version.Version {
	const most = 5000 // versions to look at
	visited := map[version.Version]bool{from: true}
	queue := [][]version.Version{{from}}
	for len(queue) > 0 && len(visited) < most {
		path := queue[0]
		queue = queue[1:]
		at := path[len(path)-1]
		if Enters(tree, at, to.Release()) {
			return append(path[1:], to)
		}
		for _, next := range onward(tree, at, to.Release(), inTree) {
			if !visited[next] && Enters(tree, at, next.Release()) {
				visited[next] = true
				queue = append(queue, append(slices.Clone(path), next))
			}
		}
	}
	return nil
}

// leadingTo lists, oldest first, the stops after a version from which the tree's releases lead to a goal.
// It works back from the goal, so that it looks at each stop once.
func leadingTo(tree *steps.Tree, from version.Version, goal version.Release) (leading []version.Version) {
	stops := onward(tree, from, goal, true)
	slices.SortFunc(stops, version.Version.Compare)
	for _, stop := range slices.Backward(stops) {
		enters := func(later version.Version) bool { return Enters(tree, stop, later.Release()) }
		if Enters(tree, stop, goal) || slices.ContainsFunc(leading, enters) {
			leading = slices.Insert(leading, 0, stop)
		}
	}
	return leading
}

// onward lists the versions worth a stop between at and goal: each release's first, and
// the patches that a later release's range names.
func onward(tree *steps.Tree, at version.Version, goal version.Release, inTree bool) []version.Version {
	here := at.Release()
	var releases []version.Release
	for _, folder := range tree.Between(here, goal) {
		releases = append(releases, folder.Version)
	}
	switch {
	case inTree:
	case here.IsYear() && here.Minor == december:
		releases = append(releases, version.Release{Major: here.Major + 1, Minor: 1})
	case here.IsYear() && goal.Minor > 0 && here.Minor < december:
		releases = append(releases, version.Release{Major: here.Major, Minor: here.Minor + 1})
	default:
		releases = append(releases, version.Release{Major: here.Major + 1}, version.Release{Major: here.Major, Minor: here.Minor + 1})
	}
	var stops []version.Version
	for _, release := range releases {
		stops = append(stops, release.First())
	}
	for _, release := range tree.Folders {
		stops = append(stops, release.From.Floors()...)
	}
	return slices.DeleteFunc(stops, func(v version.Version) bool {
		return v.Compare(at) <= 0 || v.Release().Compare(goal) >= 0 || (inTree && tree.Folder(v.Release()) == nil)
	})
}
